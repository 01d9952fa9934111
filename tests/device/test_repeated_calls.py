"""A call that is repeated is not lowered again. What differs between two calls must still count."""

import pytest
import torch

from helpers import assert_same, integers, noise, put

ROUNDS = 4  # a call is remembered at its second sight
ALIKE = {
    "numbers": [lambda x, _, n=n: x * n for n in (2, 2.5, -0.0, 0.0, True, 2j)],
    "offsets": [lambda x, y, i=i: x[i] + y[0] for i in range(3)],
    "strides": [lambda x, y: x + y, lambda x, y: x.T + y, lambda x, y: x + y.T],
    "aliases": [lambda x, y: x - y, lambda x, _: x - x, lambda x, y: y - x],
    "overlaps": [lambda x, y: x.add_(y), lambda x, _: x.add_(x), lambda x, y: y.add_(x)],
    "wholes": [
        lambda x, _: x.view(-1)[:16].zero_(),
        lambda x, _: x.repeat(2, 1).view(-1)[:16].zero_(),
    ],
    "dims": [lambda x, _, d=d: x.amax(d) for d in (0, 1, (0, 1))],
    "dtypes": [lambda x, _, t=t: x.to(t) for t in (torch.half, torch.bfloat16, torch.int32)],
    "strings": [lambda x, y, m=m: x.div(y, rounding_mode=m) for m in ("floor", "trunc", None)],
    "zero-dimensional": [
        lambda x, _, t=t: x.int() * torch.tensor(2, dtype=t) for t in (torch.half, torch.double)
    ],
}


@pytest.mark.parametrize("name", ALIKE)
def test_calls_that_are_nearly_alike_keep_their_own_results(device, name):
    x, y = noise(2, 4, 4).unbind()
    for function in ALIKE[name] * 2:
        for _ in range(ROUNDS):
            result = function(x.to(device), y.to(device))
            assert_same(result.cpu(), function(x.clone(), y.clone()))


def test_the_default_dtype_counts(device):
    x = put(integers(5, 8), device)
    try:
        for dtype in (torch.float32, torch.float64):
            torch.set_default_dtype(dtype)
            assert [(x / 2).dtype for _ in range(ROUNDS)] == [dtype] * ROUNDS
    finally:
        torch.set_default_dtype(torch.float32)


def test_indices_are_checked_at_every_call(device):
    table = put(noise(6, 6), device)
    good = table.argmax(1)
    for _ in range(ROUNDS):
        table.index_select(0, good).cpu()
    with pytest.raises(IndexError):
        table.index_select(0, put(torch.full((6,), 6), device)).cpu()
