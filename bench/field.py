"""Time everyday programs on stock PyTorch and under `ingot run`, on an idle machine.

Each runs in the first Python that has its package. The exit status is 1 if a result differs.
"""

import argparse
import importlib.util
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import add_data_option, describe_missing, wait_for_kernels
from results import Row, record_row

TOLERANCE = 0.01
MARK = "field "
Timings = dict[str, dict[str, Any]]


def measure(args: argparse.Namespace) -> None:
    """Run the programs in this process, on the GPU if it sees one."""
    import torch

    from field_cases import CASES

    device = "cuda" if args.child == "ingot" else "cpu"
    torch.backends.mkldnn.enabled = not args.without_onednn  # type: ignore[assignment]
    for name in args.names:
        case = CASES[name]
        if importlib.util.find_spec(case.package):
            torch.manual_seed(0)
            job = case.set_up(device, args.data)
            start = time.perf_counter()
            timing = {"result": job(), "seconds": time.perf_counter() - start}
            print(f"\n{MARK}{json.dumps({name: timing})}", flush=True)


def run(python: Path, side: str, names: list[str], args: argparse.Namespace) -> Timings:
    launcher = ["-m", "torch_ingot", "run"] if side == "ingot" else []
    options = [
        f"--child={side}",
        f"--data={args.data}",
        *["--without-onednn"] * args.without_onednn,
    ]
    command = [str(python), *launcher, str(Path(__file__).resolve()), *options, *names]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        env = os.environ | ({"INGOT_CACHE_DIR": scratch} if args.cold else {})
        done = subprocess.run(
            command, check=False, cwd=scratch, env=env, capture_output=True, text=True
        )
    wait_for_kernels()
    if done.returncode:
        sys.exit(f"{done.stderr[-3000:]}\n{' '.join(command)} failed")
    timings: Timings = {}
    for line in done.stdout.splitlines():
        if line.startswith(MARK):
            timings |= json.loads(line.removeprefix(MARK))
    return timings


def compare(python: Path, names: list[str], args: argparse.Namespace) -> dict[str, float]:
    """Return the speed-up of each program that this Python can run, or NaN for a wrong result."""
    if not args.cold:
        run(python, "ingot", names, args)  # fills the kernel cache
    pairs = [
        (run(python, "stock", names, args), run(python, "ingot", names, args))
        for _ in range(args.pairs)
    ]
    speedups = {}
    for name in pairs[0][0]:
        ratios = [stock[name]["seconds"] / ingot[name]["seconds"] for stock, ingot in pairs]
        speedups[name] = statistics.median(ratios)
        spread = f"{min(ratios):.2f}x to {max(ratios):.2f}x"
        print(f"{name:16} {speedups[name]:5.2f}x  ({spread})", flush=True)
        record_row(args.record, Row(name, "call", {"stock": speedups[name]}))
        for stock, ingot in pairs:
            if not math.isclose(stock[name]["result"], ingot[name]["result"], rel_tol=TOLERANCE):
                print(f"{name} gave {ingot[name]['result']}, not {stock[name]['result']}")
                speedups[name] = math.nan
    return speedups


def runnable(args: argparse.Namespace, parser: argparse.ArgumentParser) -> list[str]:
    from field_cases import CASES

    names = []
    for name in args.names or CASES:
        if name not in CASES:
            parser.error(f"{name} is not one of {', '.join(CASES)}")
        data = CASES[name].data
        if data and not (args.data / data).is_file():
            print(f"{name} is skipped: {describe_missing(args.data, data)}")
        else:
            names.append(name)
    return names


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--python", type=lambda path: Path(path).absolute(), action="append")
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="start from an empty kernel cache")
    parser.add_argument("--without-onednn", action="store_true", help="as on macOS")
    parser.add_argument("--record", type=Path, help="a file to add the rows to, for summary.py")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    add_data_option(parser)
    args = parser.parse_args()
    if args.child:
        measure(args)
        return 0
    names = runnable(args, parser)
    speedups: dict[str, float] = {}
    for python in args.python or [Path(sys.executable)]:
        left = [name for name in names if name not in speedups]
        if left and python.is_file():
            speedups |= compare(python, left, args)
    for name in sorted(set(names) - set(speedups)):
        print(f"{name} is skipped: `make apps` installs its package")
    if any(map(math.isnan, speedups.values())):
        return 1
    if speedups:
        print(f"geometric mean {statistics.geometric_mean(speedups.values()):.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
