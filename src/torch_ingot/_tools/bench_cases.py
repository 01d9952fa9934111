"""The cases of `ingot bench`. Each sets up on a device, and returns the call to time."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Call = Callable[[], Tensor]

CHECKED_CALLS = 3  # so that a training step's result depends on its updates
SIZE = 4096  # squared, 64 MiB of floats: more than a last-level cache


@dataclass(frozen=True)
class Side:
    """Where a case runs, and what an expert would change there."""

    device: torch.device
    fused: bool | None = None  # for the optimizers
    draws: bool = True  # on the device. A stock GPU's random numbers are not the CPU's

    def randn(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device if self.draws else "cpu").to(self.device)

    def randint(self, high: int, *shape: int) -> Tensor:
        return torch.randint(high, shape).to(self.device)


SetUp = Callable[[Side], Call]


@dataclass(frozen=True)
class Case:
    set_up: SetUp
    description: str
    tolerance: float  # relative to an element, or to the mean magnitude if that is more


CASES: dict[str, Case] = {}


def case(tolerance: float = 1e-4) -> Callable[[SetUp], SetUp]:
    def register(set_up: SetUp) -> SetUp:
        CASES[set_up.__name__.replace("_", "-")] = Case(set_up, set_up.__doc__ or "", tolerance)
        return set_up

    return register


def time_calls(
    call: Call, synchronize: Callable[[], None], seconds: float, at_least: int
) -> list[float]:
    times: list[float] = []
    while sum(times) < seconds or len(times) < at_least:
        start = time.perf_counter()
        result = call()
        synchronize()  # while the result is alive, or ingot would skip the work
        del result
        times.append(time.perf_counter() - start)
    return times


def square(side: Side) -> Tensor:
    return side.randn(SIZE, SIZE)


def training_step(side: Side, model: nn.Module, inputs: Tensor, labels: Tensor) -> Call:
    optimizer = torch.optim.AdamW(model.to(side.device).parameters(), fused=side.fused)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = F.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        torch.autograd.backward(loss)
        optimizer.step()
        return loss

    return step


@case()
def adam(side: Side) -> Call:
    """One Adam step over 8 tensors of 512 x 4,096"""
    parameters = [nn.Parameter(rows.clone()) for rows in square(side).chunk(8)]
    for parameter in parameters:
        parameter.grad = side.randn(*parameter.shape)
    optimizer = torch.optim.Adam(parameters, fused=side.fused)

    def step() -> Tensor:
        optimizer.step()
        return parameters[0]

    return step


@case()
def chain(side: Side) -> Call:
    """Six arithmetic ops on 4,096 x 4,096"""
    x, y = square(side), square(side)
    return lambda: (x * y + 1).relu() * x - y.abs()


@case()
def activations(side: Side) -> Call:
    """tanh(x * y) * sigmoid(x) on 4,096 x 4,096"""
    x, y = square(side), square(side)
    return lambda: (x * y).tanh() * torch.sigmoid(x)


@case()
def row_sums(side: Side) -> Call:
    """sum(1) of 4,096 x 4,096"""
    x = square(side)
    return lambda: x.sum(1)


@case()
def column_sums(side: Side) -> Call:
    """sum(0) of 4,096 x 4,096"""
    x = square(side)
    return lambda: x.sum(0)


@case()
def softmax(side: Side) -> Call:
    """softmax(1) of 4,096 x 4,096"""
    x = square(side)
    return lambda: x.softmax(1)


@case()
def distances(side: Side) -> Call:
    """L1 distances of 32 x 64 to 14,336 x 64, by broadcasting"""
    a, b = (side.randn(rows, 64) for rows in (32, 14336))
    return lambda: (a[:, None] - b[None]).abs().sum(-1)


@case()
def matmul(side: Side) -> Call:
    """A product of 2,048 x 2,048 matrices"""
    a, b = side.randn(2048, 2048), side.randn(2048, 2048)
    return lambda: a @ b


@case(1e-2)
def half_linear(side: Side) -> Call:
    """A float16 linear layer of 4,096 x 4,096, on 8 rows"""
    x, weight, bias = (side.randn(*shape).half() for shape in ((8, SIZE), (SIZE, SIZE), (SIZE,)))
    return lambda: F.linear(x, weight, bias)


@case(1e-3)
def conv2d(side: Side) -> Call:
    """A 3 x 3 convolution of 64 channels, on 16 images of 56 x 56"""
    images, weight = side.randn(16, 64, 56, 56), side.randn(64, 64, 3, 3)
    return lambda: F.conv2d(images, weight, padding=1)


@case(1e-3)
def attention(side: Side) -> Call:
    """Causal attention: 12 heads of 64, on 1,024 tokens"""
    query, key, value = (side.randn(1, 12, 1024, 64) for _ in range(3))
    return lambda: F.scaled_dot_product_attention(query, key, value, is_causal=True)


@case()
def tiny_ops(side: Side) -> Call:
    """1,000 ops on 8 elements"""
    x = torch.rand(8).to(side.device)

    def run() -> Tensor:
        y = x
        for _ in range(500):
            y = y * x + x
        return y

    return run


@case()
def reads(side: Side) -> Call:
    """1,000 calls of x[i].item()"""
    x = side.randn(1000).exp()
    return lambda: torch.tensor(sum(x[i].item() for i in range(1000)))


@case(1e-3)
def mlp(side: Side) -> Call:
    """A training step: 784-512-512-10, batch 256"""
    model = nn.Sequential(
        nn.Linear(784, 512), nn.GELU(), nn.Linear(512, 512), nn.GELU(), nn.Linear(512, 10)
    )
    return training_step(side, model, side.randn(256, 784), side.randint(10, 256))


@case(1e-3)
def transformer(side: Side) -> Call:
    """A training step: 2 layers of width 128, 16 x 64 tokens"""
    dropout = 0.1 if side.draws else 0
    layers = [nn.TransformerEncoderLayer(128, 4, 512, dropout, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(1000, 128), *layers, nn.Linear(128, 1000))
    tokens = side.randint(1000, 16, 65)
    return training_step(side, model, tokens[:, :-1], tokens[:, 1:])


@case(1e-3)
def convolutions(side: Side) -> Call:
    """A training step: 3 convolutions with batch norm, on 32 images of 32 x 32"""
    layers: list[nn.Module] = []
    for fewer, more in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(fewer, more, 3, padding=1), nn.BatchNorm2d(more)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(1024, 10))
    return training_step(side, model, side.randn(32, 3, 32, 32), side.randint(10, 32))
