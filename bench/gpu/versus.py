"""Time ingot's GPU kernels beside the best peer on the same device.

The peer is stock PyTorch on MPS or CUDA. Where OpenCL has only a CPU, it is CLBlast, for
products and convolution. Both sides wait for the device after every call, and their results
must agree.
"""

import argparse
import functools
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import clblast
import torch

NARROW = 256
ROUNDS = 5
ROUND_SECONDS = 0.03
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Timing:
    seconds: float
    checksum: float


class Inputs:
    """The same numbers as in kernels.c."""

    def __init__(self, edge: int, device: str) -> None:
        def residues(count: int, step: int, modulus: int) -> torch.Tensor:
            return torch.arange(count, device=device) * step % modulus

        self.x = (residues(edge * edge, 7919, 10007) / 10007 - 0.25).view(edge, edge)
        self.y = (residues(edge * edge, 4409, 9973) / 9973 - 0.25).view(edge, edge)
        self.vector = residues(edge, 37, 101) / 101 - 0.25
        self.indexes = residues(edge, 389, edge // 2 + 1)
        self.moments = [torch.zeros_like(self.x)], [torch.zeros_like(self.x)]
        self.step = torch.ones((), device=device)


def square(matrix: torch.Tensor, edge: int) -> torch.Tensor:
    return matrix.view(-1)[: edge * edge].view(edge, edge)


def fused_adam(t: Inputs) -> torch.Tensor:
    torch._fused_adam_(
        [t.y], [t.x], *t.moments, [], [t.step], lr=1e-3, beta1=0.9, beta2=0.999,
        weight_decay=0, eps=1e-8, amsgrad=False, maximize=False,
    )  # fmt: skip
    return t.y


FACTORS: dict[str, Callable[[Inputs], tuple[torch.Tensor, torch.Tensor]]] = {
    "matmul": lambda t: (square(t.x, len(t.x) // 2), square(t.y, len(t.x) // 2)),
    "weight_gradient": lambda t: (t.x.view(-1, NARROW).T, t.y.view(-1, NARROW)),
}


def images_and_weight(t: Inputs) -> tuple[torch.Tensor, torch.Tensor]:
    images = t.x.view(-1, 64, 32, 32)
    return images[: len(images) // 4], t.y.view(-1)[: 64 * 64 * 9].view(64, 64, 3, 3)


CASES: dict[str, Callable[[Inputs], torch.Tensor]] = {
    "add": lambda t: t.x + t.y,
    "chain": lambda t: torch.tanh(t.x * t.y + t.vector) * t.x,
    "adam": fused_adam,
    "transpose": lambda t: t.x.T.contiguous(),
    "sum_all": lambda t: t.x.sum(),
    "sum_rows": lambda t: t.x.sum(1),
    "sum_columns": lambda t: t.x.sum(0),
    "argmax": lambda t: t.x.argmax(1),
    "softmax": lambda t: t.x.view(-1, NARROW).softmax(1),
    "layer_norm": lambda t: torch.layer_norm(t.x, t.vector.shape, t.vector, t.vector),
    "gather": lambda t: t.x.index_select(0, t.indexes),
    "scatter_add": lambda t: t.y.index_add_(0, t.indexes, t.x),
    "matmul": lambda t: torch.mm(*FACTORS["matmul"](t)),
    "linear_relu": lambda t: torch.addmm(
        t.vector[:NARROW], t.x.view(-1, NARROW), square(t.y, NARROW).T
    ).relu_(),
    "weight_gradient": lambda t: torch.mm(*FACTORS["weight_gradient"](t)),
    "convolution": lambda t: torch.conv2d(*images_and_weight(t), padding=1),
}


def median_seconds(call: Callable[[], object]) -> float:
    def one_round() -> float:
        calls, start = 0, time.perf_counter()
        while not calls or time.perf_counter() - start < ROUND_SECONDS:
            call()
            calls += 1
        return (time.perf_counter() - start) / calls

    return statistics.median(one_round() for _ in range(ROUNDS))


def magnitude(result: torch.Tensor) -> float:
    return result.cpu().double().abs().sum().item()


def time_stock(device: str, name: str, edge: int) -> Timing:
    inputs = Inputs(edge, device)
    synchronize = torch.get_device_module(device).synchronize

    def call() -> None:
        CASES[name](inputs)
        synchronize()

    checksum = magnitude(CASES[name](inputs))
    return Timing(median_seconds(call), checksum)


def time_clblast(name: str, edge: int) -> Timing:
    inputs = Inputs(edge, "cpu")
    product = (
        clblast.Product(*FACTORS[name](inputs))
        if name in FACTORS
        else clblast.Convolution(*images_and_weight(inputs))
    )
    product.run()
    return Timing(median_seconds(product.run), magnitude(product.result()))


def time_ingot(program: str, engine: str, edge: int, names: list[str]) -> dict[str, Timing]:
    environment = {**os.environ, "INGOT_ENGINE": engine}
    command = [program, str(edge), *names]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"the {engine} engine could not be timed")
    rows = (line.split() for line in done.stdout.splitlines())
    return {name: Timing(float(seconds), float(checksum)) for name, seconds, checksum in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built kernels.c")
    parser.add_argument("--edge", type=int, help="of the square inputs")
    options = parser.parse_args()

    time_peer: Callable[[str, int], Timing]
    if torch.backends.mps.is_available():
        engine, peer, edge, names = "metal", "MPS", 4096, list(CASES)
        time_peer = functools.partial(time_stock, "mps")
    elif torch.cuda.is_available():
        engine, peer, edge, names = "opencl", "CUDA", 8192, list(CASES)
        time_peer = functools.partial(time_stock, "cuda")
    elif clblast.is_available():
        engine, peer, edge, names = "opencl", "CLBlast", 1024, [*FACTORS, "convolution"]
        time_peer = time_clblast
    else:
        print("SKIPPED: GPU kernels need a peer: PyTorch with MPS or CUDA, or OpenCL with CLBlast")
        return
    edge = options.edge or edge

    print(f"| {edge} x {edge} f32 | ingot {engine}, ms | {peer}, ms | time ratio |")
    print("|---|---:|---:|---:|")
    for name, ours in time_ingot(options.program, engine, edge, names).items():
        theirs = time_peer(name, edge)
        if not math.isclose(ours.checksum, theirs.checksum, rel_tol=TOLERANCE):
            sys.exit(f"{name}: ingot's checksum is {ours.checksum}, {peer}'s {theirs.checksum}")
        ratio = ours.seconds / theirs.seconds
        print(f"| {name} | {ours.seconds * 1e3:.3f} | {theirs.seconds * 1e3:.3f} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
