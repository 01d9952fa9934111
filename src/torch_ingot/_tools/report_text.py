"""The report, as a person reads it."""

import os
from collections.abc import Iterator
from typing import Any

from torch_ingot._tools.report import saw_work
from torch_ingot._tools.text import (
    counted,
    duration,
    place,
    places,
    printable,
    size,
    table,
    wrapped,
)

_MOST_ROWS = 6
_WIDTH_OF_A_FILE, _NARROWEST, _WIDEST = 100, 60, 140


def render(summary: dict[str, Any]) -> str:
    width = _width()
    title = _cut(f"ingot report for process {summary['pid']}: {summary['command']}", width)
    if not saw_work(summary):
        return f"{title}\n  Nothing ran on ingot: no op was given a tensor on the device."
    lines = ["", title, *wrapped(_totals(summary), width, "  ", "  ")]
    for section in (_time, _kernels, _fallback, _lines):
        rows = section(summary)
        if len(rows) > 1:
            lines += ["", *(_cut(row, width) for row in rows)]
    if summary["advice"]:
        lines += ["", "Advice"]
    for sentence in summary["advice"]:
        lines += wrapped(sentence, width, "  - ", "    ")
    return "\n".join(lines)


def _width() -> int:
    try:
        return min(max(os.get_terminal_size(2).columns or _WIDTH_OF_A_FILE, _NARROWEST), _WIDEST)
    except OSError:
        return _WIDTH_OF_A_FILE


def _cut(line: str, width: int) -> str:
    return printable(line if len(line) <= width else f"{line[: width - 3]}...")


def _totals(summary: dict[str, Any]) -> str:
    launches = sum(engine["launches"] for engine in summary["engines"].values())
    return (
        f"{counted(summary['ops_recorded'], 'op')} ran as {counted(launches, 'kernel')} in "
        f"{counted(summary['flushes'], 'flush')}. Peak memory was "
        f"{size(summary['peak_memory_bytes'])} of {size(summary['memory_limit_bytes'])}."
    )


def _section(heading: list[str], rows: list[list[str]], alignment: str) -> list[str]:
    shown = [[f"  {row[0]}", *row[1:]] for row in rows[:_MOST_ROWS]]
    more = [f"  and {len(rows) - len(shown):,} more"] if len(rows) > len(shown) else []
    return [*table([heading, *shown], alignment), *more]


def _time(summary: dict[str, Any]) -> list[str]:
    def parts() -> Iterator[tuple[str, float]]:
        for name, engine in summary["engines"].items():
            yield f"{name} engine", engine["seconds"]
        yield "planning", summary["planning_seconds"]
        yield "fallback", sum(row["seconds"] for row in summary["fallback"])

    total = summary["seconds"]
    rest = max(total - sum(seconds for _, seconds in parts()), 0)
    rows = [
        [name, duration(seconds), f"{seconds / total:.0%}"]
        for name, seconds in (*parts(), ("Python, PyTorch and the rest", rest))
        if seconds
    ]
    return _section(["Time", duration(total), ""], rows, "<>>")


def _kernels(summary: dict[str, Any]) -> list[str]:
    rows = [
        [
            duration(row["seconds"]).rjust(8),
            f"{row['launches']:,}",
            row["engine"],
            "x".join(map(str, row["sizes"])),
            " ".join(op.partition(".")[0] for op in row["ops"]),
        ]
        for row in summary["kernels"]
    ]
    return _section(["Kernels", "launches", "engine", "sizes", "ops"], rows, "<><<<")


def _fallback(summary: dict[str, Any]) -> list[str]:
    """A row for each op and line, with the arguments of its slowest call under it."""
    calls = [(row["op"], line) for row in summary["fallback"] for line in row["lines"]]
    calls.sort(key=lambda call: -call[1]["seconds"])
    rows = [
        [duration(line["seconds"]).rjust(8), f"{line['calls']:,}", f"{op}, at {places(line)}"]
        for op, line in calls
    ]
    titles = ["Fallback", "calls".rjust(8), "op, run by PyTorch's CPU kernel"]
    heading, *shown = _section(titles, rows, "<><")
    indent = " " * (heading.index(titles[-1]) + 2)
    lines = [heading]
    for row, (_, line) in zip(shown, calls[:_MOST_ROWS], strict=False):
        lines += [row, *wrapped(line["arguments"], _width(), indent, indent)]
    return lines + shown[_MOST_ROWS:]


def _lines(summary: dict[str, Any]) -> list[str]:
    rows = [
        [place(row), f"{row['flushes']:,}", f"{row['element_reads']:,}", row["source"]]
        for row in summary["lines"]
    ]
    return _section(["Lines", "flushes", "elements", ""], rows, "<>><")
