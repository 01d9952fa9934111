"""On random programs with loops and growing shapes, ingot holds about what eager execution does.

INGOT_TEST_PEAKS=N runs N times as many.
"""

import gc
import os
import random
import weakref

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers import noise

MIB = 1 << 20
WIDTH = 256
# The promise is for the whole process, which has 96 MiB to spare. This much is the tensors' share.
FACTOR, SLACK = 1.25, 64 * MIB
SEEDS = range(12 * int(os.environ.get("INGOT_TEST_PEAKS", "1")))


class EagerPeak(TorchDispatchMode):
    """Follows the bytes of the storages that ops make."""

    def __init__(self):
        super().__init__()
        self.seen = weakref.WeakSet()
        self.held = self.peak = 0

    def release(self, size):
        self.held -= size

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        def storages(tree):
            return [x.untyped_storage() for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]

        self.seen.update(storages([args, kwargs]))
        result = op(*args, **(kwargs or {}))
        for storage in storages(result):
            if storage not in self.seen:
                self.seen.add(storage)
                self.held += storage.nbytes()
                weakref.finalize(storage, self.release, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result


class Program:
    """Each statement is a method. A loop's body is a few of them, which pass on `self.value`."""

    def __init__(self, seed, device):
        self.chance, self.device = random.Random(seed), device
        self.on_host = noise(self.chance.choice([4096, 8192, 12288]), WIDTH, key=seed)
        self.input = self.on_host.to(device, copy=True)
        self.square = (noise(WIDTH, WIDTH, key=1) / 16).to(device).requires_grad_()
        self.narrow = noise(WIDTH, 8, key=2).to(device)
        self.value, self.grown, self.total = self.input, self.input[:1], self.input[0, 0]
        self.results = []

    def start_from_input(self, turn):
        self.value = self.input * (1 + turn / 64)

    def start_from_growing_part(self, turn):
        self.value = self.input[: 1000 + 97 * turn] + turn / 64

    def start_from_host(self, _):
        self.value = self.on_host.to(self.device, copy=True)

    def start_from_grown(self, turn):
        self.value = self.grown = torch.cat([self.grown, self.input[turn : turn + 200]])

    def start_from_broadcast(self, turn):
        self.value = self.input[:, turn, None] * self.input[turn]

    def elementwise(self, _):
        self.value = self.value.tanh() * 2 - 0.25

    def update_in_place(self, _):
        self.value = self.value.clone().mul_(0.5)

    def product(self, _):
        self.value = self.value @ self.square.detach()

    def normalise(self, _):
        self.value = self.value.softmax(1)

    def shift(self, _):
        self.value = self.value.roll(1, 0) - self.value / 2

    def fall_back(self, _):
        self.value = self.value.cumsum(1) / 16

    def keep_product(self, _):
        self.results.append((self.value @ self.narrow).square().mean())

    def keep_largest(self, _):
        self.results.append(self.value.amax())

    def add_to_total(self, _):
        self.total = self.total + self.value.abs().mean()

    def accumulate_gradient(self, _):
        (self.value @ self.square).tanh().square().mean().backward()

    def read_an_element(self, _):
        self.value[0, 0].item()

    STARTS = (
        start_from_input,
        start_from_growing_part,
        start_from_host,
        start_from_grown,
        start_from_broadcast,
    )
    CHANGES = (elementwise, update_in_place, product, normalise, shift, fall_back)
    ENDS = (keep_product, keep_largest, add_to_total, accumulate_gradient)

    def run(self):
        chance = self.chance
        for _ in range(chance.randint(1, 2)):
            body = [*chance.choices(self.CHANGES, k=chance.randint(0, 2)), chance.choice(self.ENDS)]
            body += chance.choices([*self.ENDS, Program.read_an_element], k=chance.randint(0, 1))
            chance.shuffle(body)
            body.insert(0, chance.choice(self.STARTS))
            for turn in range(chance.randint(20, 40)):
                for statement in body:
                    statement(self, turn)
        gradient = self.square if self.square.grad is None else self.square.grad
        return torch.stack([*self.results, self.total, gradient.detach().norm()]).cpu()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_peak_follows_eager_execution(device, seed):
    on_stock = Program(seed, "cpu")
    with EagerPeak() as eager:
        expected = on_stock.run()

    program = Program(seed, device)
    gc.collect()
    torch.ingot.empty_cache()
    torch.ingot.reset_peak_memory_stats()
    before = torch.ingot.memory_reserved()
    actual = program.run()
    assert torch.ingot.max_memory_reserved() - before <= FACTOR * eager.peak + SLACK
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
