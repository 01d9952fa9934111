"""Look for cliffs: time many ops and short patterns on ingot and on stock, in one process.

The two sides take turns, and the best time of each counts. Results must agree.
"""

import argparse
import importlib
import math
import os
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from sweep_cases import Call, Case, patterns
from sweep_op_db import UnfitError, entries

CLIFF, LOSS = 0.7, 0.9
TURN_S = 2e-3  # a quicker call is repeated within a turn


def agrees(got: Any, expected: Any) -> bool:
    """Whether the error is small beside the whole result, since long sums cancel."""
    if not isinstance(expected, torch.Tensor):
        return bool(got == expected)
    got, expected = got.cpu().to_dense(), expected.to_dense()
    if got.shape != expected.shape or got.dtype != expected.dtype:
        return False
    if not (got.is_floating_point() or got.is_complex()):
        return torch.equal(got, expected)
    tolerance = torch.finfo(got.dtype).eps ** 0.5
    got, expected = got.cdouble(), expected.cdouble()
    sizes = expected.abs().nan_to_num(0, 0, 0)
    scale = sizes.mean().item() if sizes.numel() else 0
    return torch.allclose(got, expected, tolerance, tolerance * scale, equal_nan=True)


def is_right(case: Case, got: list[Any], expected: list[Any]) -> bool:
    if len(got) == len(expected) and all(map(agrees, got, expected)):
        return True
    if not case.exact or len(got) != len(expected):
        return False
    exact = zip(tree_leaves(case.exact()), expected, strict=True)
    return all(map(agrees, got, (result.to(model.dtype) for result, model in exact)))


def time_turn(call: Call, device: str, repeats: int, clock: Callable[[], float]) -> float:
    synchronize = torch.get_device_module(device).synchronize
    start = clock()
    for _ in range(repeats):
        result = call()
        synchronize()
        del result
    return (clock() - start) / repeats


def start(case: Case, device: str) -> tuple[Call, list[Any]]:
    torch.manual_seed(0)
    call = case.set_up(device)
    torch.manual_seed(0)
    return call, [leaf for leaf in tree_leaves(call()) if leaf is not None]


def measure(case: Case, args: argparse.Namespace) -> float | None:
    """Return the speed-up, NaN for a wrong result, or None for an entry that cannot be timed."""
    clock = time.thread_time if args.one_thread else time.perf_counter
    try:
        stock, expected = start(case, "cpu")
    except (UnfitError, RuntimeError):  # stock itself refuses some layouts
        if case.name.startswith("op_db"):
            return None
        raise
    ingot, got = start(case, "ingot")
    if not is_right(case, got, expected):
        print(f"WRONG  {case.name}", flush=True)
        return math.nan
    once = time_turn(stock, "cpu", 1, clock)
    repeats = math.ceil(TURN_S / once)
    turns = [
        (time_turn(stock, "cpu", repeats, clock), time_turn(ingot, "ingot", repeats, clock))
        for _ in range(args.turns)
    ]
    theirs, ours = (min(turn[side] for turn in turns) for side in range(2))
    if args.all or theirs / ours < LOSS:
        times = f"{ours * 1e6:7.0f} us against {theirs * 1e6:7.0f}"
        print(f"{theirs / ours:5.2f}x {times}  {case.name}", flush=True)
    return theirs / ours


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--variants", type=int, default=1, help="of each entry of op_db, or 0")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--all", action="store_true", help="print the gains too")
    parser.add_argument(
        "--one-thread", action="store_true", help="and its CPU time, for a busy machine"
    )
    args = parser.parse_args()
    os.environ.setdefault("INGOT_TIER", "compiled")  # where a hot kernel ends up
    warnings.simplefilter("ignore")
    importlib.import_module("torch_ingot")  # which reads that setting
    if args.one_thread:
        torch.set_num_threads(1)
    cases = [*patterns(), *(entries(args.variants) if args.variants else ())]
    results = [measure(case, args) for case in cases if re.search(args.filter, case.name)]
    wrong = sum(result is not None and math.isnan(result) for result in results)
    speedups = [result for result in results if result and not math.isnan(result)]
    if not speedups:
        parser.error("no case was timed")
    shares = [
        f"{sum(speedup < bound for speedup in speedups) / len(speedups):.1%} under {bound}x"
        for bound in (CLIFF, LOSS)
    ]
    mean = statistics.geometric_mean(speedups)
    print(f"{len(speedups)} cases: geometric mean {mean:.2f}x; {'; '.join(shares)}; {wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
