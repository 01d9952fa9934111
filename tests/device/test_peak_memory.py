"""On random programs with loops and growing shapes, ingot holds about what eager execution does.

INGOT_TEST_PEAKS=N runs N times as many.
"""

import gc
import os
import random
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers import assert_matches_cpu, noise, put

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
        self.on_host = noise(self.chance.choice([4096, 8192, 16384]), WIDTH, key=seed)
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
        self.value = self.value.erfc()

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


def with_growth(work):
    gc.collect()
    torch.ingot.empty_cache()
    torch.ingot.reset_peak_memory_stats()
    before = torch.ingot.memory_reserved()
    result = work()
    torch.ingot.empty_cache()
    return result, torch.ingot.max_memory_reserved() - before


@pytest.mark.parametrize("seed", SEEDS)
def test_the_peak_follows_eager_execution(device, seed):
    on_stock = Program(seed, "cpu")
    with EagerPeak() as eager:
        expected = on_stock.run()

    program = Program(seed, device)
    actual, growth = with_growth(program.run)
    assert growth <= FACTOR * eager.peak + SLACK
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_linear_layer_does_not_store_its_product_beside_its_result(device, dtype):
    inputs = [noise(*shape, dtype=dtype) for shape in [(1 << 17, 8), (256, 8), (256,)]]
    on_device = [put(x, device) for x in inputs]
    result, growth = with_growth(lambda: F.linear(*on_device))
    assert growth <= result.nbytes + SLACK
    torch.testing.assert_close(result.cpu(), F.linear(*(x.float() for x in inputs)).to(dtype))


@pytest.mark.parametrize(
    ("batch", "rows", "columns"), [(1, 40_001, 301), (1, 301, 40_001), (3, 2001, 2001)]
)
def test_half_products_in_blocks(device, batch, rows, columns):
    """Small whole numbers make every product exact."""

    def run(device):
        shapes = [(columns,), (batch, rows, 5), (batch, 5, columns)]
        term, x, y = (put(noise(*shape).round().half(), device) for shape in shapes)
        return x @ y, torch.baddbmm(term, x, y, beta=2)

    assert_matches_cpu(run, device, rtol=0, atol=0)


def convolve(x, weight, bias):
    return F.conv2d(x, weight, bias, stride=2)


def attend(query, key, value, mask):
    return F.scaled_dot_product_attention(query, key, value, mask.detach(), enable_gqa=True)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (convolve, [(7, 2, 1000, 1000), (7, 2, 1, 1), (7,)]),
        (attend, [(3001, 4, 8, 32), (3001, 2, 9, 32), (3001, 2, 9, 32), (3001, 1, 8, 9)]),
        (attend, [(3001, 4, 8, 32), (3001, 2, 9, 32), (3001, 2, 9, 32), (8, 9)]),
    ],
)
def test_half_convolution_and_attention_in_parts(device, function, shapes):
    def run(device, dtype):
        inputs = [noise(*shape, key=key).bfloat16() for key, shape in enumerate(shapes)]
        inputs = [x.to(device, dtype).requires_grad_() for x in inputs]
        result = function(*inputs)
        return result, *torch.autograd.grad(
            result, inputs[:3], result.detach().bfloat16().to(dtype)
        )

    for actual, wide in zip(run(device, torch.bfloat16), run("cpu", torch.float32), strict=True):
        error = (actual.cpu().float() - wide).abs().max()
        assert error <= 2**-6 * wide.abs().max()


def test_pending_work_runs_before_the_host_takes_its_memory(device):
    x, part = put(noise(4096, 32), device), noise(MIB)

    def work():
        largest = (x @ x.T.repeat(1, 2)).amax()  # 128 MiB for a moment
        return largest, [part.to(device) for _ in range(32)]

    assert with_growth(work)[1] <= 128 * MIB + SLACK


def test_the_pool_makes_way_for_tensors_on_the_host(device):
    x = put(noise(4096, 32), device)
    torch.ingot.empty_cache()
    (x @ x.T.repeat(1, 2)).amax().item()
    before = torch.ingot.memory_reserved()
    torch.empty(32 * MIB)
    assert before - torch.ingot.memory_reserved() >= 100 * MIB


def test_a_large_result_of_a_host_kernel_is_taken_over(device):
    def run(device):
        x, weight = put(noise(2, 2, 512, 1024), device), put(noise(8, 2, 1, 1), device)
        y = F.conv2d(x, weight)  # 32 MiB
        return y.sum(1), y.mul_(2)

    assert_matches_cpu(run, device)


def test_stacking_more_tensors_than_an_op_may_have_nodes(device):
    assert_matches_cpu(lambda device: torch.stack(put(noise(9000, 2), device).unbind()), device)
