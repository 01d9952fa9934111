"""Python loops over the steps of a sequence: their bits, their traffic and their memory."""

import random

import pytest
import torch
from torch import nn

from helpers import CPU, assert_matches_cpu, integers, noise, put

SHAPE = (3, 6, 4)
BITS = {torch.float32: torch.int32, torch.bfloat16: torch.int16, torch.int32: torch.int32}


def pieces_and_totals(seed, dtype, device):
    """Sets slices, copies and sums, among many zeros of both signs."""
    chance = random.Random(seed)

    def values(shape):
        choices = torch.tensor([-0.0, -0.0, 0.0, 1.0, -1.0], dtype=torch.float32).to(dtype)
        return put(choices[integers(5, *shape, key=chance.randrange(1000))], device)

    def set_a_slice(tensor):
        dim = chance.choice([1, 1, 1, 0, 2])
        length = chance.choice([1, 1, 2])
        part = tensor.narrow(dim, chance.randrange(SHAPE[dim] - length + 1), length)
        chance.choice([part.copy_, part.copy_, part.copy_, part.sub_])(values(part.shape))
        return tensor

    def term():
        zeros = set_a_slice(torch.zeros(SHAPE, dtype=dtype, device=device))
        if chance.random() < 0.1:
            set_a_slice(zeros)
        if chance.random() < 0.15:
            kept.append(chance.choice([zeros, zeros * 2]))
        return zeros

    kept = []
    total = chance.choice([term, lambda: values(SHAPE)])()
    steps = [
        *[lambda: total.add_(term())] * 6,
        *[lambda: set_a_slice(total).clone()] * 2,
        lambda: term().add_(total),
        lambda: total + term(),
        lambda: total.clone(),  # noqa: PLW0108 (the total changes)
        lambda: total.neg_(),  # noqa: PLW0108
    ]
    for _ in range(12):
        total = chance.choice(steps)()
        if chance.random() < 0.1:
            kept.append(chance.choice([total, total + 1]))
    return [tensor.cpu().view(BITS[dtype]) for tensor in (total, *kept)]


@pytest.mark.parametrize("dtype", BITS, ids=str)
def test_sums_of_slices_have_stocks_bits(device, dtype):
    for seed in range(300):
        actual, expected = (pieces_and_totals(seed, dtype, where) for where in (device, CPU))
        assert all(map(torch.equal, actual, expected)), seed


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64, torch.bool])
@pytest.mark.parametrize("along", range(3))
@pytest.mark.parametrize("dim", range(3))
def test_many_slices_of_one_tensor_are_joined(device, dtype, along, dim):
    def join(where):
        data = put(noise(9, 10, 22).relu().to(dtype), where)[1:, :, ::2]
        starts = integers(7, 12).tolist()
        return [
            torch.stack([data.select(along, start) for start in starts], dim),
            torch.cat([data.narrow(along, start, 2) for start in starts], dim),
            torch.stack([data[start, 3, along] for start in starts]),
        ]

    assert_matches_cpu(join, device, rtol=0, atol=0)


def test_shuffled_batches_of_rows_share_one_plan(device):
    data = noise(500, 7)
    on_device = put(data, device)
    plans = []
    for rows in integers(500, 6, 20).tolist():
        batch = torch.stack([on_device[row] for row in rows]) * 2
        assert torch.equal(batch.cpu(), data[rows] * 2)
        plans.append(torch.ingot.stats()["plans_built"])
    assert plans[-1] == plans[0]


def scan(device, length):
    x = put(noise(8, length, 32), device).requires_grad_()
    state, out = torch.zeros(8, 32, device=device), torch.zeros_like(x)
    for t in range(length):
        out[:, t] = state = 0.9 * state + x[:, t].tanh()
    out.square().sum().backward()
    return x.grad


def test_the_gradient_of_a_loop_over_slices_moves_bytes_in_proportion(device):
    def bytes_moved(length):
        before = torch.ingot.stats()
        assert_matches_cpu(lambda where: scan(where, length), device, rtol=1e-4, atol=1e-4)
        after = torch.ingot.stats()
        return sum(after[name] - before[name] for name in ("bytes_read", "bytes_written"))

    assert bytes_moved(160) < 5 * bytes_moved(40)


def test_the_gradients_of_a_reused_weight_are_summed_as_they_come(device):
    def gradient(where):
        weight = put(noise(512, 512) / 23, where).requires_grad_()
        state = put(noise(8, 512, key=1), where)
        for _ in range(40):
            state = nn.functional.linear(state, weight).tanh()
        state.sum().backward()
        return weight.grad

    torch.ingot.empty_cache()
    torch.ingot.reset_peak_memory_stats()
    before = torch.ingot.memory_allocated()
    assert_matches_cpu(gradient, device, rtol=1e-3, atol=1e-4)
    assert torch.ingot.max_memory_allocated() - before < 10 * 512 * 512 * 4


@pytest.mark.parametrize("extra", [0, 1, 2, 3])
def test_a_long_loop_that_reads_nothing_is_planned_a_few_times(device, extra):
    def run(where):
        now, before = (put(integers(50, 6, 5, key=key), where) for key in range(2))
        kept = []
        for _ in range(3000):
            after = (now.roll(1, 0) * 3 - before) % 101
            for _ in range(extra):
                after = after ^ now
            after[0] = after[-1]
            now, before = after, now
            kept.append(now)
        return [now, before, *kept[::250]]

    earlier = torch.ingot.stats()
    assert_matches_cpu(run, device)
    plans, flushes = (
        torch.ingot.stats()[name] - earlier[name] for name in ("plans_built", "flushes")
    )
    assert flushes >= 30
    assert plans <= 8
