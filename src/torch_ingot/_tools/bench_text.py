"""`ingot bench`'s table, fenced so that it keeps its shape in a bug report."""

from collections.abc import Iterator
from typing import Any

from torch_ingot._tools.bench_results import Result, Side
from torch_ingot._tools.text import counted, duration, printable, size, table

_LONGEST_NOTE = 300


def lines(machine: dict[str, Any], cases: list[str], sides: list[Side]) -> Iterator[str]:
    yield "```text"
    yield "ingot {ingot}, PyTorch {torch}, Python {python}, {system}".format(**machine)
    yield (
        f"{machine['processor']}: {counted(machine['cores'], 'core')}, "
        f"{counted(machine['threads'], 'thread')} in use, {size(machine['memory_bytes'])}"
    )
    yield from (f"{side.name}: {printable(side.processor)}" for side in sides if side.processor)
    yield from (f"{name}={printable(value)}" for name, value in machine["settings"].items())
    yield ""
    rows = [["case", *(side.name for side in sides)]]
    rows += [[case, *(_cell(side, case, sides[0]) for side in sides)] for case in cases]
    yield from table(rows, "<" + ">" * len(sides))
    yield ""
    yield "Each is the time of one call, and the speed-up over stock cpu."
    for side in sides:
        yield from (printable(f"{side.name}: {note}")[:_LONGEST_NOTE] for note in _notes(side))
    yield _verdict(sides)
    yield "```"


def _cell(side: Side, case: str, reference: Side) -> str:
    result = side.results.get(case)
    if result is None:
        return "not run"
    if result.seconds is None or result.status not in {"ok", "unchecked"}:
        return result.status if result.status == "timed out" else result.status.upper()
    if side is reference:
        return duration(result.seconds)
    stock = reference.results.get(case, Result()).seconds
    remark = "unchecked" if stock is None else f"{stock / result.seconds:6.2f}x"
    return f"{duration(result.seconds)} {remark}"


def _notes(side: Side) -> Iterator[str]:
    yield from filter(None, (side.problem, side.stopped))
    yield from (f"{case}: {found.detail}" for case, found in side.results.items() if found.detail)
    usual = {"cpu": 0, "auto": 0}.get(side.engine or "", 1)
    shares = [
        f"{case} {result.gpu_share:.0%}"
        for case, result in side.results.items()
        if result.gpu_share not in {None, usual}
    ]
    if shares:
        rest = "all" if usual else "none"
        yield f"launches on the GPU: {', '.join(shares)}; otherwise {rest}"
    yield from (f"printed: {line}" for line in side.output)


def _verdict(sides: list[Side]) -> str:
    statuses = [result.status for side in sides[1:] for result in side.results.values()]
    if "wrong" in statuses:
        return f"{counted(statuses.count('wrong'), 'result')} DIFFERED from stock cpu's."
    if "ok" not in statuses:
        return "No result could be checked against stock cpu's."
    return f"{counted(statuses.count('ok'), 'result')} agreed with stock cpu's, and none differed."
