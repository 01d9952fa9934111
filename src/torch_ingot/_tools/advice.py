"""What a report's figures suggest that the user should change.

Nobody should have to edit an installed package, so a line in one gets other advice.
"""

from collections.abc import Iterator
from typing import Any

from torch_ingot import _settings, _tools
from torch_ingot._tools.text import counted, duration, package, places

# Below these, changing the program would gain too little to be worth a word.
_MANY = 200
_READS_PER_FLUSH = 8  # a loop over a computed tensor, as against one read of each step's loss
_FEW_OPS_PER_FLUSH = 8
_LARGE_SHARE = 0.2
_NOTICEABLE_SECONDS = 0.1
_NEARLY_FULL = 0.9
_MOST_LINES = 3

# What INGOT_RANDOM=device records: the ops of core/ops/random.c.
_DRAWS = {"bernoulli", "exponential", "normal", "random", "uniform"}


def advise(summary: dict[str, Any]) -> list[str]:
    rules = (
        _anomaly_mode,
        _element_loops,
        _short_flushes,
        _draws,
        _fallback,
        _memory,
        _slow_settings,
    )
    return [sentence for rule in rules for sentence in rule(summary)]


def _remedy(where: dict[str, Any], for_own_code: str, for_a_package: str) -> str:
    if not (name := package(where)):
        return for_own_code
    return f"that is inside {name}, so {for_a_package.format(name)}"


def _anomaly_mode(summary: dict[str, Any]) -> Iterator[str]:
    checks = sum(row["anomaly_checks"] for row in summary["lines"])
    where = summary["anomaly_mode"]
    if not (checks or where):
        return
    origin = f", from {places(where)}" if where else ""
    cost = f" It made {counted(checks, 'check')}." if checks else ""
    remedy = "Turn it off"
    if where and (name := package(where)):
        remedy += f" with {name}'s option for it, or with `torch.set_anomaly_enabled(False)` later"
    yield (
        f"anomaly mode is on{origin}: it reads every gradient as it is made, so the backward pass "
        f"cannot fuse.{cost} {remedy}; `ingot run --verify=nan` finds a NaN when there is one."
    )


def _reads_in_a_loop(row: dict[str, Any]) -> bool:
    return bool(row["element_reads"] >= max(_MANY, _READS_PER_FLUSH * row["flushes"]))


def _element_loops(summary: dict[str, Any]) -> Iterator[str]:
    for row in [row for row in summary["lines"] if _reads_in_a_loop(row)][:_MOST_LINES]:
        remedy = _remedy(
            row,
            "use `.tolist()` on the whole tensor, once, and loop over that",
            "give it a list, an array or a CPU tensor if it takes one, or call it less often",
        )
        yield f"{places(row)} read {row['element_reads']:,} single elements: {remedy}."


def _short_flushes(summary: dict[str, Any]) -> Iterator[str]:
    rows = [
        row
        for row in summary["lines"]
        if row["flushes"] >= _MANY and not row["anomaly_checks"] and not _reads_in_a_loop(row)
    ]
    if (
        not rows
        or sum(row["flushes"] for row in rows) * _FEW_OPS_PER_FLUSH < summary["ops_recorded"]
    ):
        return
    worst, *others = rows
    reads = (
        f"read {worst['element_reads']:,} single elements and " if worst["element_reads"] else ""
    )
    rest = sum(row["flushes"] for row in others)
    more = f", and {counted(len(others), 'other line')} forced {rest:,}" if others else ""
    remedy = (
        "compute on whole tensors, and read the result once with `.tolist()`"
        if worst["element_reads"]
        else "keep boolean masks, `nonzero`, `.cpu()` and fallback ops out of inner loops"
    )
    remedy = _remedy(
        worst, remedy, "use larger batches, and have {} log, evaluate or check values less often"
    )
    yield (
        f"{places(worst)} {reads}forced {worst['flushes']:,} flushes{more}, which leaves little to "
        f"fuse: {remedy}."
    )


def _is_large(seconds: float, whole: float) -> bool:
    return seconds >= max(_NOTICEABLE_SECONDS, _LARGE_SHARE * whole)


def _could_be_recorded(row: dict[str, Any]) -> bool:
    is_draw = row["op"].partition(".")[0].rstrip("_") in _DRAWS
    return is_draw and _settings.text("INGOT_RANDOM").lower() != "device"


def _draws(summary: dict[str, Any]) -> Iterator[str]:
    seconds = sum(row["seconds"] for row in summary["fallback"] if _could_be_recorded(row))
    engines = summary["engines"]
    # Start-up and loading would hide what the steps wait for.
    work = seconds + sum(engine["seconds"] for engine in engines.values())
    has_gpu = bool(engines.keys() - {"cpu"})
    if _is_large(seconds, work if has_gpu else summary["seconds"]):
        beside = f", beside {duration(work - seconds)} of kernels" if has_gpu else ""
        yield (
            f"drawing random numbers on the CPU took {duration(seconds)}{beside}: set "
            "INGOT_RANDOM=device to draw them inside the kernels. A seed then gives other numbers "
            "than on stock PyTorch."
        )


def _fallback(summary: dict[str, Any]) -> Iterator[str]:
    for row in summary["fallback"]:
        if not _is_large(row["seconds"], summary["seconds"]) or _could_be_recorded(row):
            continue
        worst = row["lines"][0]
        most = "most of it " if row["lines"][1:] else ""
        arguments = f", on {worst['arguments']}" if worst["arguments"] else ""
        yield (
            f"{row['op']} took {duration(row['seconds'])} in PyTorch's own CPU kernel, which "
            f"neither fuses nor uses a GPU, {most}at {places(worst)}{arguments}: "
            f"{_fallback_remedy(row['op'], worst)}."
        )


def _fallback_remedy(op: str, where: dict[str, Any]) -> str:
    if "sparse_" in where["arguments"]:
        remedy = "convert the sparse tensor once, with `.to_dense()` if it is not very sparse"
        if "sparse_coo" in where["arguments"] and op.partition(".")[0].endswith(("mm", "mv")):
            remedy += ", or else with `.to_sparse_csr()`, which suits products better"
        return _remedy(where, remedy, f"before you give it to {{}}, {remedy}")
    return _remedy(
        where,
        "call it less often or on less data, and outside the loop if its arguments do not change",
        "look for an option of {} that does this less often, or on less data",
    )


def _memory(summary: dict[str, Any]) -> Iterator[str]:
    if summary["peak_memory_bytes"] >= _NEARLY_FULL * summary["memory_limit_bytes"]:
        yield "memory came close to its limit: use smaller batches, or raise INGOT_MEMORY_LIMIT."


def _slow_settings(_summary: dict[str, Any]) -> Iterator[str]:
    if _settings.text("INGOT_SYNC") == "1":
        yield "INGOT_SYNC=1 runs each op at once, so nothing fuses: unset it."
    if _tools.setting(_tools.VERIFY):
        yield "these figures include the copies that --verify makes: measure without it."
