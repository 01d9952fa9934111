"""Ops that only move values keep every bit, and a zero has the sign that stock gives it."""

import itertools

import pytest
import torch
import torch.nn.functional as F

from helpers import CPU, integers, noise, put

INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def bits(tensor):
    tensor = tensor.cpu()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return tensor.view(INTEGER_OF_SIZE[tensor.element_size()])


def patterns(dtype):
    """Every 16-bit pattern. In a wider type it leads, so all kinds of NaN and denormal occur."""
    leading = torch.arange(-(2**15), 2**15).view(256, 256)
    shift = 8 * dtype.itemsize - 16
    whole = leading << shift | integers(2**shift, 256, 256)
    return whole.to(INTEGER_OF_SIZE[dtype.itemsize])


def order(x):
    return torch.randperm(len(x), generator=torch.Generator().manual_seed(0)).to(x.device)


def places(x):
    return order(x).repeat(len(x), 1)


def mask(x):
    return (noise(*x.shape) > 0).to(x.device)


def set_by_pieces(x):
    out = torch.zeros_like(x)
    out[:, 1::2] = x[:, ::2]
    out[3] = x[255]
    return out.clone()


MOVES = {
    "clone": lambda x: x.clone(),
    "ragged": lambda x: x[:, :251].clone(),
    "copy_": set_by_pieces,
    "transpose": lambda x: x.T.contiguous(),
    "broadcast": lambda x: x[:, 1:2].expand(256, 70).contiguous(),
    "cat": lambda x: torch.cat([x, x[:7]]),
    "stack": lambda x: torch.stack(x.unbind()[::-1]),
    "index": lambda x: x[order(x)],
    "gather": lambda x: x.gather(1, places(x)),
    "index_select": lambda x: x.index_select(1, order(x)),
    "embedding": lambda x: F.embedding(order(x), x),
    "index_put": lambda x: torch.zeros_like(x).index_put((order(x),), x),
    "scatter": lambda x: x.scatter(1, places(x)[:, :99], x),
    "index_copy": lambda x: x.index_copy(0, order(x)[:99], x[157:]),
    "where": lambda x: torch.where(mask(x), x, x.T),
    "where_nan": lambda x: torch.where(x.isnan(), x, 2),
    "beside_arithmetic": lambda x: torch.where(x.isfinite(), x.abs() + 2, x).clone(),
    "masked_fill": lambda x: x.masked_fill(mask(x), -1.5),
    "flip": lambda x: x.flip(0, 1),
    "roll": lambda x: x.roll(3, 1),
    "repeat": lambda x: x.repeat(2, 1),
    "pad": lambda x: F.pad(x, (1, 2), value=3),
    "tril": lambda x: x.tril(100),
    "slice_scatter": lambda x: x.slice_scatter(x[128:], end=128),
    "chain": lambda x: x[order(x)].T.clone().masked_fill(mask(x), 0).triu(-200).flip(1),
    "fill": lambda x: torch.stack([x.new_empty(3).fill_(nan) for nan in x[255, 128:136]]),
    "host_scalar": lambda x: torch.stack(
        [x[0].clone().copy_(nan) for nan in x[255, 128:136].cpu()]
    ),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_move_keeps_every_bit(device, dtype, move):
    found = MOVES[move](put(patterns(dtype), device).view(dtype))
    # Stock's own gather and scatter change a half's NaNs, so there they move integers.
    expected = MOVES[move](
        patterns(dtype) if move in ("gather", "scatter") else patterns(dtype).view(dtype)
    )
    assert torch.equal(bits(found), bits(expected))


def test_moves_of_halves_still_fuse_with_arithmetic(device):
    x = noise(64, 64).half().to(device)
    index, hidden = order(x), mask(x)
    torch.ingot.synchronize()
    before = sum(torch.ingot.stats()["kernels_launched"].values())
    result = (x[index] * 2).masked_fill(hidden, 0).clone() + 1
    torch.ingot.synchronize()
    assert sum(torch.ingot.stats()["kernels_launched"].values()) == before + 1
    assert torch.equal(result.cpu(), (x.cpu()[index.cpu()] * 2).masked_fill(hidden.cpu(), 0) + 1)


def assert_same_zeros(run, device, *inputs):
    found, expected = (run(*(put(x, on) for x in inputs)) for on in (device, CPU))
    for number, (mine, stock) in enumerate(zip(found, expected, strict=True)):
        assert torch.equal(bits(mine), bits(stock)), f"result {number}: {mine} is not {stock}"


@pytest.mark.parametrize("length", [1, 2, 70])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_sum_of_negative_zeros_is_positive(device, dtype, length):
    def run(x):
        ones = x.new_ones(length)
        classes = torch.zeros(length, dtype=torch.int64, device=x.device)
        return [
            *(x.sum(1), x.mean(1), x.nansum(1), x.T.contiguous().sum(0), x[0].sum(), x[0].mean()),
            *(x[0] @ ones, x @ ones, x[None] @ ones[None, :, None], torch.var_mean(x, 1, False)[1]),
            F.nll_loss(-x[0, :, None], classes, reduction="sum"),
            x.new_zeros(3, 1).index_add(1, classes, x),
            F.layer_norm(x, [length], -ones),
        ]

    assert_same_zeros(run, device, torch.full((3, length), -0.0, dtype=dtype))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.complex64], ids=str)
def test_arithmetic_gives_zeros_their_signs(device, dtype):
    def run(x, y):
        results = [x + y, x - y, 0 - x, x - 0.0, x * y, x / (y + 3)]
        for op, alpha in itertools.product([torch.add, torch.sub], [0, -0.0, -1, 2]):
            results.append(op(x, y, alpha=alpha))
        if not dtype.is_complex:
            results += [-x, x.relu(), x.clamp(0, 1), x.clamp(max=0), x % -1, x.fmod(1), x.round()]
            results += [x.addcmul(x, y, value=-1), x.lerp(y, 0.5), x.sign(), x.frac()]
        return results

    values = torch.tensor([0.0, -0.0, 1, -1])
    if dtype.is_complex:
        values = torch.view_as_complex(torch.cartesian_prod(values, values))
    x, y = values.repeat_interleave(len(values)), values.repeat(len(values))
    if dtype.is_complex:
        y = torch.complex(y.real, y.imag * 0)  # so that quotients are exact
    assert_same_zeros(run, device, x.to(dtype), y.to(dtype))


def test_a_range_may_start_from_negative_zero(device):
    assert_same_zeros(lambda x: [torch.arange(-0.0, -3, -1, device=x.device)], device, noise(1))


@pytest.mark.parametrize("length", [3, 40])
def test_an_extreme_along_a_dimension_is_the_first_zero(device, length):
    def run(x):
        return [x.max(1)[0], (-x).min(1)[0], x.T.contiguous().max(0)[0], *x.aminmax(dim=1)]

    choices = torch.tensor([0.0, -0.0, -1])
    assert_same_zeros(run, device, choices[integers(3, 50, length)])


def test_rewritten_sums_of_gradients_keep_the_signs_of_zeros(device):
    def run(x, grad):
        x.requires_grad_()
        rows = torch.tensor([1, 1, 4], device=x.device)
        slices = torch.autograd.grad([x[t] for t in range(5)], x, [grad] * 5)
        lookups = torch.autograd.grad([x[rows], x[rows + 1]], x, [grad.expand(3, 9)] * 2)
        return [*slices, *lookups]

    assert_same_zeros(run, device, noise(6, 9), torch.full((9,), -0.0))
