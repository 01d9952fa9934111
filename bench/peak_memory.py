"""How much ordinary loops grow the process, on stock PyTorch and on ingot.

Each loop runs in a process of its own on each side. The bound for ingot is 1.25 times stock's
growth plus 96 MiB. It needs Linux, where a process can reset the record of its peak.
"""

import argparse
import importlib
import subprocess
import sys
from pathlib import Path

import torch

from memory_loops import LOOPS

FACTOR, SLACK_MIB = 1.25, 96


def status_mib(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(name: str, device: str) -> float:
    if device != "cpu":
        importlib.import_module("torch_ingot")
    torch.manual_seed(0)
    loop = LOOPS[name](device)
    next(loop)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_mib("VmRSS")
    next(loop, None)
    return status_mib("VmHWM") - before


def growth_mib(name: str, device: str) -> float:
    command = [sys.executable, __file__, name, "--device", device]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loops", nargs="*", default=list(LOOPS), help=", ".join(LOOPS))
    parser.add_argument("--device", help="measure on this device alone, in this process")
    options = parser.parse_args()
    if options.device:
        print(measure(options.loops[0], options.device))
        return 0
    print("| Loop | Stock, MiB | ingot, MiB | Bound, MiB |\n|---|---:|---:|---:|")
    misses = 0
    for name in options.loops:
        stock, ingot = growth_mib(name, "cpu"), growth_mib(name, "ingot")
        bound = FACTOR * stock + SLACK_MIB
        misses += ingot > bound
        verdict = " MISSED" if ingot > bound else ""
        print(f"| {name} | {stock:.0f} | {ingot:.0f}{verdict} | {bound:.0f} |", flush=True)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
