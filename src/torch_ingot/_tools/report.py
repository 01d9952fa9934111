"""Turns a recording into the report, which is plain data."""

import linecache
import os
from typing import Any

from torch_ingot import _native
from torch_ingot._tools import advice
from torch_ingot._tools.recording import Event, Key, Place, Recording, Total

_LINE_COUNTS: dict[int, str] = {
    Event.FORCED_FLUSH: "flushes",
    Event.ELEMENT_READ: "element_reads",
    Event.ANOMALY_CHECK: "anomaly_checks",
}

_Totals = list[tuple[Key, Total]]


def gather(recording: Recording) -> dict[str, Any]:
    """Stops the recording."""
    recording.stop()
    totals = sorted(recording.totals.items(), key=lambda item: -item[1].seconds)
    counters, before = _native.counters(), recording.counters
    kernels = [_kernel(key, total) for key, total in totals if key.event == Event.KERNEL]
    flushes = next((total for key, total in totals if key.event == Event.FLUSH), Total())
    summary = {
        "pid": os.getpid(),
        "command": recording.title,
        "seconds": recording.seconds,
        "ops_recorded": counters["ops_recorded"] - before["ops_recorded"],
        "compiles": counters["compiles"] - before["compiles"],
        "flushes": flushes.count,
        "planning_seconds": max(flushes.seconds - sum(row["seconds"] for row in kernels), 0),
        "peak_memory_bytes": flushes.bytes,
        "memory_limit_bytes": _native.memory_limit(),
        "engines": _engines(kernels),
        "kernels": kernels,
        "fallback": _fallback(totals),
        "lines": _lines(totals),
        "anomaly_mode": recording.anomaly_mode and _line(recording.anomaly_mode),
    }
    return {**summary, "advice": advice.advise(summary)}


def saw_work(summary: dict[str, Any]) -> bool:
    return any(summary[part] for part in ("ops_recorded", "kernels", "fallback", "lines"))


def _kernel(key: Key, total: Total) -> dict[str, Any]:
    return {
        "ops": key.name.split("+"),
        "engine": _native.engine_names()[key.engine],
        "launches": total.count,
        "seconds": total.seconds,
        "bytes": total.bytes,
        "sizes": total.sizes,
    }


def _engines(kernels: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    engines: dict[str, dict[str, float]] = {}
    for kernel in kernels:
        totals = engines.setdefault(kernel["engine"], {"launches": 0, "seconds": 0})
        for key in totals:
            totals[key] += kernel[key]
    return engines


def _fallback(totals: _Totals) -> list[dict[str, Any]]:
    ops: dict[str, dict[str, Any]] = {}
    for key, total in totals:
        if key.event == Event.FALLBACK:
            row = ops.setdefault(key.name, {"op": key.name, "calls": 0, "seconds": 0, "lines": []})
            row["calls"] += total.count
            row["seconds"] += total.seconds
            figures = {"calls": total.count, "seconds": total.seconds, "arguments": total.arguments}
            row["lines"].append(_line(key.place) | figures)
    return sorted(ops.values(), key=lambda row: -row["seconds"])


def _lines(totals: _Totals) -> list[dict[str, Any]]:
    lines: dict[Place, dict[str, Any]] = {}
    nothing = {**dict.fromkeys(_LINE_COUNTS.values(), 0), "flush_seconds": 0.0}
    for key, total in totals:
        if key.event in _LINE_COUNTS:
            row = lines.setdefault(key.place, _line(key.place) | nothing)
            row[_LINE_COUNTS[key.event]] += total.count
            row["flush_seconds"] += total.seconds
    return sorted(lines.values(), key=lambda row: -max(row["flushes"], row["element_reads"]))


def _line(place: Place) -> dict[str, Any]:
    return {
        "file": place.file,
        "line": place.line,
        "source": linecache.getline(place.file, place.line).strip(),
        "called_from": {"file": place.own_file, "line": place.own_line} if place.own_file else None,
    }
