"""Time general kernels and small training loops on ingot and on its baselines, in one run.

Each case runs in a process of its own for each contender, so that neither memory nor threads carry
over. A time is the median of the calls made after warm-up. Results must agree with the baselines'.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from unittest import mock

import torch

from common import peak_rss_mb
from results import BASELINES, KEEP_PAGES, Row, add_result_options, record_row

# Imported as by the command, the package registers nothing, so a baseline's PyTorch stays stock.
with mock.patch.object(sys, "argv", ["ingot"]):
    import torch_ingot
    from torch_ingot._tools.bench_cases import CASES, CHECKED_CALLS, SIZE, Side, time_calls

# The cases, each with the arguments with which limits.c does the same work.
LIMITS = {
    "adam": f"update {SIZE**2} 4 3",
    "chain": f"stream {SIZE**2} 2 1",
    "activations": f"stream {SIZE**2} 2 1",
    "row-sums": f"stream {SIZE**2} 1 0",
    "column-sums": f"stream {SIZE**2} 1 0",
    "softmax": f"stream {SIZE**2} 1 1",
    "distances": "distances 32 14336 64",
    **dict.fromkeys(("tiny-ops", "reads", "mlp", "transformer", "convolutions"), ""),
}
TOLERANCE = 1e-3  # on a sum of magnitudes, after several optimizer steps
TIMEOUT_S = 600


@dataclass(frozen=True)
class Measurement:
    seconds: float
    growth_mb: float
    checksum: float


def measure(name: str, contender: str, seconds: float) -> Measurement:
    if contender == "ingot":
        torch_ingot.register()
    device = torch.device("ingot" if contender == "ingot" else "cpu")
    synchronize = torch.get_device_module(device).synchronize
    torch.manual_seed(0)
    call = CASES[name].set_up(Side(device, fused=contender == "tuned" or None))
    if contender == "compile":
        call = torch.compile(call, options={"fallback_random": True})
    synchronize()
    resident = peak_rss_mb()
    checksum = sum(call().detach().abs().sum().item() for _ in range(CHECKED_CALLS))
    time_calls(call, synchronize, seconds, at_least=3)  # warm-up
    times = time_calls(call, synchronize, seconds, at_least=3)
    return Measurement(statistics.median(times), peak_rss_mb() - resident, checksum)


def measure_apart(name: str, contender: str, seconds: float, **settings: str) -> Measurement | None:
    command = [sys.executable, __file__, name, f"--only={contender}", f"--seconds={seconds}"]
    env = os.environ | settings | (KEEP_PAGES if contender == "tuned" else {})
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, check=True, env=env, timeout=TIMEOUT_S
        )
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(f"{name} failed on {contender}: {error}\n{error.stderr!s:.2000}", file=sys.stderr)
        return None
    return Measurement(**json.loads(done.stdout))


def limit_seconds(program: Path, name: str) -> float:
    command = [str(program), str(torch.get_num_threads()), *LIMITS[name].split()]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def report(name: str, args: argparse.Namespace) -> bool:
    """Return whether ingot ran, and agreed with the first baseline."""
    measure_apart(name, "ingot", 0, INGOT_TIER="compiled")  # fills the kernel cache
    baselines = {side: measure_apart(name, side, args.seconds) for side in args.baseline}
    first, ingot = baselines[args.baseline[0]], measure_apart(name, "ingot", args.seconds)
    if not (first and ingot and math.isclose(first.checksum, ingot.checksum, rel_tol=TOLERANCE)):
        print(f"{name}: WRONG: ingot gave {ingot}, and {args.baseline[0]} {first}")
        return False
    speedups = {side: got.seconds / ingot.seconds for side, got in baselines.items() if got}
    remark = ""
    if args.limits and LIMITS[name]:
        peer = "hand-tuned C" if LIMITS[name].startswith("distances") else "memory bandwidth"
        remark = f"{limit_seconds(args.limits, name) / ingot.seconds:.0%} of {peer}"
    record_row(args.record, Row(name, "call", speedups, remark))
    figures = [
        f"{ingot.seconds * 1e3:.3f} ms",
        *(f"{speedup:.2f}x {side}" for side, speedup in speedups.items()),
        f"grows {ingot.growth_mb:.0f} MiB against {first.growth_mb:.0f}",
        remark,
    ]
    print(f"{name} ({CASES[name].description}): {'; '.join(filter(None, figures))}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(LIMITS)}")
    parser.add_argument("--seconds", type=float, default=1.5, help="of warm-up, and of timing")
    parser.add_argument("--limits", type=Path, help="the program built from limits.c")
    parser.add_argument("--only", choices=[*BASELINES, "ingot"], help="measure one side, as JSON")
    add_result_options(parser)
    args = parser.parse_args()
    if unknown := set(args.cases) - LIMITS.keys():
        parser.error(f"unknown cases: {', '.join(sorted(unknown))}")
    names = args.cases or list(LIMITS)
    if args.only:
        for name in names:
            print(json.dumps(asdict(measure(name, args.only, args.seconds))))
        return 0
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    agreements = [report(name, args) for name in names]
    return not all(agreements)


if __name__ == "__main__":
    sys.exit(main())
