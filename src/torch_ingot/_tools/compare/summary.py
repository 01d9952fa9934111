"""The comparison, as a person reads it."""

import signal
from collections.abc import Iterator

from torch_ingot import _tools
from torch_ingot._tools.compare import lines, notes
from torch_ingot._tools.compare.run import MOST_KEPT_BYTES, STREAMS, Run
from torch_ingot._tools.text import counted, duration, printable, size, table, wrapped

_WIDTH = 100
_ROOM, _CONTEXT = 160, 30  # characters of a long line, and of those before its first difference
_BUILDING = b"ingot: compiling the binding"  # from _build.py


def render(stock: Run, ingot: Run) -> Iterator[str]:
    objection = _why_no_speed_up(stock, ingot)
    rows = [
        ["", f"stock ({stock.side.device})", "ingot"],
        ["wall time", duration(stock.seconds), duration(ingot.seconds)],
        ["peak memory", size(stock.peak_bytes), size(ingot.peak_bytes)],
    ]
    if gpu_bytes := sum(notes.read(stock.side, "gpu_bytes")):
        rows.append(["and on the GPU", size(gpu_bytes), ""])
    if stock.status or ingot.status:
        rows.append(["exit status", _ending(stock), _ending(ingot)])
    rows.append(["speed-up", "", "none" if objection else f"{stock.seconds / ingot.seconds:.2f}x"])
    yield "The program ran twice. Its wall time includes starting Python and loading libraries."
    yield ""
    yield from table(rows, "<>>")
    for remark in filter(None, (objection, *_remarks(stock, ingot))):
        yield ""
        yield from wrapped(remark, _WIDTH, "", "")
    found = {name: lines.compare(stock.output(name), ingot.output(name)) for name in STREAMS}
    printed = {name: one for name, one in found.items() if one.same or one.count}
    for name, differences in printed.items():
        yield ""
        yield from _differences(name, differences)
    if not printed:
        yield ""
        yield "Neither run printed anything, so no results were compared."


def _ending(run: Run) -> str:
    return str(run.status if run.status >= 0 else signal.strsignal(-run.status))


def _why_no_speed_up(stock: Run, ingot: Run) -> str:
    if failed := [name for name, run in (("stock PyTorch", stock), ("ingot", ingot)) if run.status]:
        return f"The program failed on {' and on '.join(failed)}, so the times do not compare."
    started, worked = notes.read(ingot.side, "started"), notes.read(ingot.side, "worked")
    if not started:
        return "Nothing ran on ingot: the program never imported PyTorch."
    if len(worked) >= len(started) and not any(worked):
        return (
            "Nothing ran on ingot: the program kept its tensors on the CPU. Give it the option "
            'that makes it use "cuda" or "mps".'
        )
    if _BUILDING in ingot.output(STREAMS[1]).read_bytes():
        return "ingot compiled its binding for this program's PyTorch, once. Compare again."
    return ""


def _remarks(stock: Run, ingot: Run) -> Iterator[str]:
    if compiles := sum(notes.read(ingot.side, "compiles")):
        yield (
            f"ingot met {counted(compiles, 'kernel')} that it had to compile. It keeps them, so "
            "its next run may take less time and memory."
        )
    if _tools.requested():
        yield "ingot's figures include the cost of the other tools, which ran on its side alone."
    if stock.side.device != "cpu":
        yield f"Random numbers drawn on {stock.side.device} are not those that ingot draws."
    if stock.was_cut or ingot.was_cut:
        yield f"Only the first {size(MOST_KEPT_BYTES)} of each output were compared."


def _differences(name: str, found: lines.Differences) -> Iterator[str]:
    clocks = ", apart from clock times and rates" if found.clocks else ""
    if not found.count:
        yield f"The {name} is the same ({counted(found.same, 'line')}{clocks})."
        return
    yield f"The {name} differs in {found.count:,} of {counted(found.count + found.same, 'line')}:"
    for pair in found.first:
        yield from _pair(*pair)
    if hidden := found.count - len(found.first) - len(found.last):
        yield f"  ... and {hidden:,} more, before the last:"
    for pair in found.last:
        yield from _pair(*pair)


def _pair(stock: bytes | None, ingot: bytes | None) -> Iterator[str]:
    texts = [(line or b"").decode(errors="backslashreplace") for line in (stock, ingot)]
    alike = next((i for i, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), None)
    alike = min(map(len, texts)) if alike is None else alike
    start = alike - _CONTEXT if alike > _ROOM - _CONTEXT else 0
    gap = stock and ingot and lines.relative_difference(stock, ingot)
    if stock:
        yield f"  stock: {_excerpt(texts[0], start)}"
    if ingot:
        remark = f"    (relative difference {gap:.1g})" if gap else ""
        yield f"  ingot: {_excerpt(texts[1], start)}{remark}"


def _excerpt(line: str, start: int) -> str:
    before, after = "..." if start else "", "..." if len(line) > start + _ROOM else ""
    return f"{before}{printable(line[start : start + _ROOM])}{after}"
