"""Huge, tiny, infinite and NaN inputs to reductions, norm layers, gradients and complex numbers."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from helpers import CPU, assert_matches_cpu, assert_same, fetch, integers, noise, put

WIDE = [torch.float32, torch.float64]
# Shorter than a vector, with a tail, and long enough to be cut into chunks.
LENGTHS = [6, 300, 40001]


@pytest.fixture(params=["rows", "columns"])
def lay(request):
    """Lays out a matrix so that its rows run along memory, or across it."""
    return lambda x: x if request.param == "rows" else x.T.contiguous().T


def rows_holding(groups, length, dtype, rest=None):
    """For each group of values, a row that starts with them, and one that has them anywhere."""
    rows = noise(2 * len(groups), length, dtype=torch.float64) if rest is None else rest
    rows = rows.double().expand(2 * len(groups), length).clone()
    for number, group in enumerate(groups):
        values = torch.tensor(group, dtype=torch.float64)
        rows[2 * number, : len(group)] = values
        rows[2 * number + 1, noise(length, key=number).argsort()[: len(group)]] = values
    return rows.to(dtype)


# Products


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_a_zero_factor_wins_over_overflow(device, dtype):
    assert torch.arange(60, dtype=dtype).to(device).prod().item() == 0


@pytest.mark.parametrize("length", [*LENGTHS, 40001])
@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_a_product_leaves_the_range_where_stocks_does(device, dtype, length, lay):
    greatest, tiny = torch.finfo(dtype).max, torch.finfo(dtype).tiny
    big = 2.0 ** (math.frexp(greatest)[1] * 3 // 4)
    factors = [
        (big, 1 / big, big, 1 / big, -3),
        (big, big, 7, 1 / big, 1 / big),
        (big, big, -1),
        (0, big, big),
        (1 / big, 1 / big),
        (4 * tiny, 0.25),
        (math.inf, 1 / big, 1 / big),
        (math.inf, 0),
    ]
    x = rows_holding(factors, length, dtype, rest=torch.ones(1))
    x = lay(torch.cat([x, torch.arange(length, dtype=dtype)[None]]))

    def run(device):
        y = x.to(device)
        out = torch.prod(y, 1, out=y.new_empty(len(y)))
        return [y.prod(1), y.prod(0, keepdim=True), y[-1].prod(), y.prod(1, dtype=dtype), out]

    assert_matches_cpu(run, device, rtol=0, atol=0, equal_nan=True)


def test_a_product_of_whole_numbers_is_exact(device, lay):
    x = lay(integers(9, 200, 10).float() - 4)
    assert_same(x.to(device).prod(1).cpu(), x.prod(1))


# Sums and statistics


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_huge_terms_of_alternating_signs_cancel(device, dtype):
    x = torch.tensor([1, -1, 1, -1], dtype=dtype) * torch.finfo(dtype).max
    assert x.to(device).sum().item() == x.to(device).mean().item() == 0


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_statistics_have_the_range_of_float64(device, dtype, length, lay):
    top = torch.finfo(dtype).max
    x = rows_holding([[-top], [top, top], [top, top, -top], [1e30], [1e19]], length, dtype)
    whole_rows = noise(length).sign() * top / 2 + top / 4, noise(length) * 1e-30 + 1e-29
    x = lay(torch.cat([x, torch.stack([*whole_rows, torch.full([length], -top)]).to(dtype)]))

    def run(x):
        return [*torch.std_mean(x, 1), *torch.var_mean(x, 1), x.std(1), x.var(1)]

    expected = [result.to(dtype) for result in run(x.double())]
    rtol = max(1e-5, torch.finfo(dtype).eps)
    assert_close(fetch(run(x.to(device)), device), expected, rtol=rtol, atol=1e-44)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [torch.float16, *WIDE], ids=str)
def test_statistics_of_rows_that_are_not_finite(device, dtype, length, lay):
    x = rows_holding(
        [[math.inf], [-math.inf] * 2, [math.inf, -math.inf], [math.nan]], length, dtype
    )
    x = lay(torch.cat([x, x.flip(1)]))

    def run(device):
        y = put(x, device)
        return [y.mean(1), y.var(1), *torch.std_mean(y, 1), y.norm(dim=1), y.logsumexp(1)]

    assert_matches_cpu(run, device, equal_nan=True)


# Norm layers. Each takes rows, and a weight and a bias for its features.

NORMS = {
    "layer": lambda x, weight: F.layer_norm(x, x.shape[1:], weight[0], weight[1]),
    "bare_layer": lambda x, _: F.layer_norm(x, x.shape[1:]),
    "rms": lambda x, weight: F.rms_norm(x, x.shape[1:], weight[0], eps=1e-6),
    "group": lambda x, weight: F.group_norm(x[..., None], 1, weight[0], weight[1])[..., 0],
    "instance": lambda x, _: F.instance_norm(x[None])[0],
    "batch": lambda x, _: F.batch_norm(x[None], None, None, training=True)[0],
    "batch_of_vectors": lambda x, _: F.batch_norm(x.T.contiguous(), None, None, training=True).T,
}


def with_gradients(layer, x, device, grad=None):
    inputs = [put(each, device).requires_grad_() for each in (x, noise(2, x.shape[1]).to(x.dtype))]
    y = layer(*inputs)
    grad = (noise(*y.shape, key=1) if grad is None else grad).to(x.dtype).to(device)
    return fetch([y, *torch.autograd.grad(y, inputs, grad, materialize_grads=True)], device)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, *WIDE], ids=str)
@pytest.mark.parametrize("layer", NORMS)
def test_a_norm_layer_with_huge_values(device, layer, dtype, length):
    top = torch.finfo(dtype).max
    x = rows_holding([[-top], [top**0.75], [-top, -top], [top, -top, -top], [1]], length, dtype)
    found, expected = (with_gradients(NORMS[layer], x, on) for on in (device, CPU))
    tolerance = 0.1 if dtype == torch.bfloat16 else 1e-4
    for mine, stock in zip(found, expected, strict=True):
        # Where stock overflows depends on the lane that a value falls in.
        known = stock.isfinite()
        assert_close(mine[known], stock[known], rtol=tolerance, atol=tolerance)
        assert layer == "rms" or mine.isfinite().all()  # rms_norm is made of other ops


@pytest.mark.parametrize("length", [6, 300])
@pytest.mark.parametrize("layer", NORMS)
def test_a_norm_layer_with_values_that_are_not_finite(device, layer, length):
    x = rows_holding([[math.inf], [-math.inf, math.inf], [math.nan], [1]], length, torch.float32)
    found, expected = (with_gradients(NORMS[layer], x, on) for on in (device, CPU))
    assert_close(found, expected, equal_nan=True, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("length", [6, 300])
@pytest.mark.parametrize("layer", NORMS)
def test_a_norm_layer_with_an_infinite_gradient(device, layer, length):
    """As when a loss is scaled too far."""
    groups = [[math.inf], [-math.inf], [math.inf] * 2, [math.inf, -math.inf], [1]]
    grad = rows_holding(groups * 2, length, torch.float32)
    x = noise(*grad.shape, key=2)
    found, expected = (with_gradients(NORMS[layer], x, on, grad) for on in (device, CPU))
    assert_close(found, expected, equal_nan=True, rtol=1e-4, atol=1e-4)


def extreme_channels():
    top = torch.finfo().max
    x = rows_holding([[-top], [top, top], [math.inf]], 300, torch.float32)
    return torch.cat([x, torch.full((1, 300), 1e30), torch.full((1, 300), -top)])


def with_running_statistics(channels):
    mean, variance = channels.new_zeros(len(channels)), channels.new_ones(len(channels))
    y = F.batch_norm(channels[None], mean, variance, training=True)
    return [y[0, :6], mean, variance]  # for equal elements, stock's y is its rounding error


def test_running_statistics_of_extreme_channels(device):
    x = extreme_channels()
    assert_matches_cpu(lambda on: with_running_statistics(put(x, on)), device, equal_nan=True)


def test_batch_norm_of_a_strided_input_has_the_range_of_float64(device):
    """So do the squares of stock's kernel for it."""
    x = extreme_channels().repeat_interleave(2, 1)
    found = fetch(with_running_statistics(x.to(device)[:, ::2]), device)
    expected = [result.float() for result in with_running_statistics(x.double()[:, ::2])]
    assert_close(found, expected, equal_nan=True)


def test_batch_norm_of_a_huge_value_by_running_statistics(device):
    def run(device):
        x = torch.tensor([[torch.finfo().min] * 2, [1, 2]], device=device)
        weight = torch.tensor([0.01, 0], device=device, requires_grad=True)
        y = F.batch_norm(x, torch.zeros(2, device=device), torch.full_like(x[0], 0.01), weight)
        return [y, *torch.autograd.grad(y[1].sum(), weight)]

    assert_matches_cpu(run, device)


# Element by element. Stock's vector loops are the oracle, so the lengths leave it no tail.

ACTIVATIONS = [
    F.relu, F.relu6, F.hardtanh, F.hardshrink, F.softshrink, F.hardsigmoid, F.leaky_relu,
    F.softplus, F.silu, F.mish, F.logsigmoid, torch.sigmoid, torch.tanh, torch.abs,
]  # fmt: skip


@pytest.mark.parametrize("dtype", [torch.bfloat16, *WIDE], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS, ids=lambda function: function.__name__)
def test_activations_and_gradients_of_special_values(device, activation, dtype):
    top = torch.finfo(dtype).max
    x = torch.tensor([math.nan, math.inf, -math.inf, top, -top, 0, 6, -0.5], dtype=dtype)

    def run(device):
        inputs = put(x.repeat(16), device).requires_grad_()
        y = activation(inputs)
        return [y, *torch.autograd.grad(y, inputs, torch.ones_like(y))]

    assert_matches_cpu(run, device, equal_nan=True)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="no multiply-add")
@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_a_product_that_is_added_does_not_overflow_first(device, dtype):
    def run(device):
        x = torch.full((128,), torch.finfo(dtype).max, dtype=dtype, device=device)
        two = torch.full_like(x, 2)
        return [x.sub(x, alpha=2), x.addcmul(x, -two), (x * 0).lerp(x, -1.0)]

    assert_matches_cpu(run, device)


@pytest.mark.parametrize("dtype", WIDE, ids=str)
def test_complex_arithmetic_with_parts_that_are_not_finite(device, dtype):
    parts = torch.tensor(
        [math.nan, math.inf, -math.inf, torch.finfo(dtype).max, 0, -2], dtype=dtype
    )
    values = torch.view_as_complex(torch.cartesian_prod(parts, parts))

    def run(device):
        x, y = put(values.repeat_interleave(36), device), put(values.repeat(36), device)
        results = [x + y, x - y, 1 - x, x.add(y, alpha=1j), x * 2, x / 2, x.sgn()]
        results += [torch.stack([x, y]).sum(0), torch.stack([x, y]).mean(0)]
        return [x.abs(), *map(torch.view_as_real, results)]

    assert_matches_cpu(run, device, equal_nan=True)
