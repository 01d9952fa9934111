"""`ingot bench`: times the same cases on stock PyTorch and on each engine, within a time budget."""

import dataclasses
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from torch_ingot import __version__, _native, _settings
from torch_ingot._errors import SetupError
from torch_ingot._tools import bench_text, engine_checks
from torch_ingot._tools.bench_results import Result, Side, compare
from torch_ingot._tools.child import Child

_SELF_TEST_SHARE = 0.2  # of the budget, for each GPU
_KEPT_LINES = 5


def main(names: list[str], seconds: float, *, as_json: bool) -> int:
    machine = _describe_machine()
    cases = machine.pop("cases")
    if unknown := [name for name in names if name not in cases]:
        raise SetupError(f"there is no case '{unknown[0]}': choose from {', '.join(cases)}")
    cases = {name: cases[name] for name in names or cases}
    deadline = time.monotonic() + seconds
    sides = _find_sides(machine.pop("accelerator"), seconds * _SELF_TEST_SHARE)
    waiting = [side for side in sides if not side.problem]
    while waiting:
        # All are checked against the first, so it counts twice.
        weight = 2 if waiting[0] is sides[0] else 1
        share = (deadline - time.monotonic()) * weight / (len(waiting) + weight - 1)
        side = waiting.pop(0)
        print(f"ingot: timing {side.name}", file=sys.stderr, flush=True)
        _run_side(side, list(cases), time.monotonic() + share)
    for side in sides[1:]:
        compare(side, sides[0], {name: case["tolerance"] for name, case in cases.items()})
    passed = not any(side.has_failed() for side in sides)
    if as_json:
        rows = [dataclasses.asdict(side, dict_factory=_without_samples) for side in sides]
        report = {"passed": passed, "machine": machine, "cases": cases, "sides": rows}
        print(json.dumps(report, indent=1))
    else:
        print(*bench_text.lines(machine, list(cases), sides), sep="\n")
    return 0 if passed else 1


def _without_samples(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "samples"}


def _describe_machine() -> dict[str, Any]:
    """It also builds the binding, which no side should be charged for."""
    child = Child("torch_checks.prepare_bench")
    facts = dict(*child.run())
    if child.crash or "error" in facts:
        cause = facts.get("error", f"PyTorch ended early: {child.crash}")
        raise SetupError(f"{cause} (`ingot doctor` checks the installation)")
    system = f"macOS {platform.mac_ver()[0]}" if _native.ON_MACOS else platform.system()
    names = sorted(name for name in os.environ if name.startswith("INGOT_"))
    return {
        "ingot": __version__,
        "python": platform.python_version(),
        "system": f"{system} {platform.machine()}",
        "processor": _processor_name(),
        "cores": os.cpu_count(),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "settings": {
            name: value
            for name in names
            if name not in {"INGOT_ENGINE", "INGOT_CACHE_DIR"} and (value := _settings.text(name))
        },
        **facts,
    }


def _processor_name() -> str:
    try:
        if _native.ON_MACOS:
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except (OSError, subprocess.CalledProcessError):
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, "an unknown processor")


def _find_sides(accelerator: str | None, self_test_s: float) -> list[Side]:
    sides = [Side(f"stock {device}", device) for device in ("cpu", accelerator) if device]
    sides.append(Side("ingot cpu", "ingot", "cpu"))
    gpus = engine_checks.check_gpus(self_test_s)
    for engine, check in gpus.items():
        if check.status != "absent":
            problem = "" if check.status == "ok" else check.detail
            sides.append(Side(f"ingot {engine}", "ingot", engine, check.facts["device"], problem))
    if any(check.facts["automatic"] for check in gpus.values()):
        sides.append(Side("ingot auto", "ingot", "auto"))
    return sides


def _run_side(side: Side, names: list[str], deadline: float) -> None:
    """After a crash in one case, a new process takes those that have not run."""
    with tempfile.TemporaryFile() as output:
        while left := [name for name in names if name not in side.results]:
            if not _run_process(side, left, deadline, output.fileno()):
                break
        output.seek(0)
        side.output = output.read().decode(errors="replace").splitlines()[-_KEPT_LINES:]


def _run_process(side: Side, names: list[str], deadline: float, output: int) -> bool:
    """Return whether it crashed in a case."""
    child = Child("bench_side.measure", device=side.device, names=names, deadline=deadline)
    seconds = max(deadline - time.monotonic(), 0)
    running = None
    for message in child.run(seconds, {"INGOT_ENGINE": side.engine or "cpu"}, output):
        running = message.get("starts")
        side.processor = message.get("processor", side.processor)
        if "case" in message:
            side.results.setdefault(message["case"], Result()).update(message)
    if child.crash and running:
        side.results[running] = Result("crashed", detail=child.crash)
        return True
    if child.crash:
        side.problem = f"its process ended badly: {child.crash}"
    elif child.timed_out and (running or names[-1] not in side.results):
        side.note_timeout(running, seconds)
    return False
