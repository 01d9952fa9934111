"""Sizes at which the CPU engine changes its blocks, its code or its route."""

import os

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_matches_cpu, assert_same, integers, noise, put, run_python

PROGRAM = """
import sys, zlib
import torch, torch_ingot

def check(function, *shapes, dtype=torch.float32):
    inputs = [torch.randn(shape, dtype=dtype) for shape in shapes]
    result = function(*(x.to("ingot") for x in inputs)).cpu()
    torch.testing.assert_close(result, function(*inputs), rtol=1e-4, atol=1e-4)
    print(zlib.crc32(result.contiguous().view(torch.uint8).numpy().tobytes()))

def check_exactly(function, *dtypes):
    inputs = [torch.randint(-2**15, 2**15, (5, 333)).to(dtype) for dtype in dtypes]
    inputs = [x if x.dtype != torch.bool else torch.rand(x.shape) < 0.5 for x in inputs]
    assert torch.equal(function(*(x.to("ingot") for x in inputs)).cpu(), function(*inputs))

def narrow_chain(x, y):
    z = torch.where(x * y + 3 < y, (x - y).abs(), ~x).clamp(9, 100)
    return torch.maximum(z, -y[:, :1]) ^ (x >= y[0])

for dtype in (torch.uint8, torch.int8, torch.int16):
    check_exactly(narrow_chain, dtype, dtype)
check_exactly(lambda x, y, z: (x > y) & ~z | x.bool(), torch.uint8, torch.int8, torch.bool)
check_exactly(lambda x, y: (x > y[:, :1]) | (x == 7), torch.uint8, torch.int16)
check_exactly(lambda x, y: (x[:, :1] * 9 < y).int().bool(), torch.int32, torch.int8)
check_exactly(lambda x: x // -7 + x % 10 + (x * 2**40 + x) // 3, torch.int64)

torch.manual_seed(0)
for length in (64, 3, 45, 21, 64):  # more lengths than get code of their own
    check(lambda a, b: (a[:, None] - b).abs().sum(-1), (120, length), (1001, length))
check(lambda x: x.softmax(1), (20_000, 10))
check(lambda x, w: x @ w.t(), (3, 100), (2001, 100))
check(lambda x: x.sum(0), (70, 9001))
check(lambda x: x.softmax(0), (70, 9001))
check(lambda x: x - x.mean((0, 2), keepdim=True), (5, 3, 9, 2501))
check(lambda x, y: x.lerp(y, 0.3).add(y, alpha=0.7).prod(1), (2001, 21), (21,))
check(lambda x: torch.nn.functional.layer_norm(x, [45]) * (x * 1e30).std(0) / 1e30, (2001, 45))
check(lambda x, y: x * y + 1, (50_000, 7), (7,))
check(lambda x: x.t().contiguous(), (301, 1027))
check(lambda x, y: (x[:, None] < y) & (y > 0), (9,), (20_011,))
check(lambda x, y: x * y.conj(), (33, 1001), (1001,), dtype=torch.complex64)
check(lambda x: x.conj() + x.flip(0), (33, 101), dtype=torch.complex128)
check(lambda x, y: torch.stack([x, y], 1)[::2].T * 2, (1001,), (1001,), dtype=torch.float64)
check(lambda x: x.sin() * x.cos() + x.erf() * x.tanh(), (1001,), dtype=torch.float64)
check(lambda x: x.abs().log1p() ** x + x.expm1() % 0.3, (1001,), dtype=torch.float64)
check(lambda x: x.scatter_add(1, x.argsort(1) // 3, x).gather(1, x.argsort(1)), (30, 101))
check(lambda x: x.sum(0) * x.amax(0), (40_000, 21))
check(lambda x: x[:, :21] + x[:, 3:].lgamma(), (20_000, 24))
check(lambda x: x[:, :5] * x[:, 1:6], (70_000, 7))
check(lambda x: x * x[:, :1] - x.unfold(0, 9, 1).mean((0, 2)), (1001, 3))
check(lambda x: x[:, ::3].softmax(1) + x[:, 1::3].var(1, keepdim=True), (7, 3003))
check(lambda w, x, y: y @ (w @ x).outer(x), (301, 257), (257,), (301,), dtype=torch.float64)
check(lambda x: x * x.mT + x[:, :1], (20_001, 3, 3))  # from here on, dimensions are exchanged
check(lambda x: x[:, :2, 1:].exp(), (20_001, 3, 3), dtype=torch.float64)
check(lambda x: x @ x.mT[:, :, :2], (20_001, 3, 4))
check(lambda x: x.flip(2, 3) + 1, (40, 33, 3, 3))
check(lambda x: x.add_(x.flip(1).clone()), (30_001, 4))
check(lambda x, y: (x * y).softmax(2), (5001, 4, 16), (4, 16))
check(lambda x, y: (x * y).sum(2), (5001, 3, 4, 8), (3, 4, 1))
check(lambda x: x.scatter_add(2, x.argsort(2) // 2, x.transpose(1, 3)), (999, 5, 6, 5))
check(lambda x: torch.cat([-x[..., 7:], x[..., :7]], 2), (999, 4, 14), dtype=torch.bfloat16)
"""


def test_the_tiers_agree_with_stock_and_with_each_other():
    runs = [
        run_python(PROGRAM, env=os.environ | {"INGOT_ENGINE": "cpu", "INGOT_TIER": tier})
        for tier in ("interpreter", "compiled")
    ]
    assert [run.stderr for run in runs if run.returncode] == []
    assert runs[0].stdout == runs[1].stdout


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize(
    ("kernel", "stride", "padding"),
    [(1, 2, 0), (3, 2, 1), (4, 4, 0), (12, 1, 6), (13, 1, 0), (25, 7, 12), (101, 101, 0)],
)
def test_max_of_lines_picks_what_stock_picks(device, dtype, kernel, stride, padding):
    choices = torch.tensor([-torch.inf, -1, -0.0, 0, 2, torch.nan], dtype=dtype)
    x = choices[torch.stack([integers(count, 3, 101, key=count) for count in range(1, 7)])]

    def run(device):
        given = put(x, device).requires_grad_()
        values, places = F.max_pool1d(given, kernel, stride, padding, 1, True, True)
        (grad,) = torch.autograd.grad(values, given, torch.ones_like(values))
        return [values, values.nan_to_num().signbit(), places, grad]

    assert_matches_cpu(run, device, rtol=0, atol=0, equal_nan=True)


def test_indices_that_passed_are_checked_again_once_they_change(device):
    table, index = put(noise(10), device), put(integers(10, 101), device)
    index[0] = 9
    assert_same(table[index].cpu(), table.cpu()[index.cpu()])
    with pytest.raises(IndexError):
        table[:9][index].cpu()
    for place, stray in [(3, 10), (50, -11), (100, 2**63 - 1), (99, -(2**63))]:
        index[place] = stray
        with pytest.raises(IndexError):
            table[index].cpu()
        index[place] = 0
        assert_same(table[index].cpu(), table.cpu()[index.cpu()])


@pytest.mark.parametrize("threshold", [-9, 0, 2, 4, 9])
@pytest.mark.parametrize("shape", [(7, 301, 503), (200_003,), (50_001, 3), (90, 1, 700, 2, 1)])
def test_nonzero_in_several_pieces(device, threshold, shape):
    x = noise(*shape)
    assert_matches_cpu(lambda device: (put(x, device) > threshold).nonzero(), device)


def test_nonzero_takes_any_byte_for_true_and_its_positions_are_still_checked(device):
    mask = (integers(256, 3, 1000) * (noise(3, 1000) > 0)).to(torch.uint8)
    rows, columns = put(mask, device).view(torch.bool).nonzero().T
    assert_same(torch.stack([rows, columns], 1).cpu(), mask.nonzero())
    with pytest.raises(IndexError):
        put(noise(3), device)[columns].cpu()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (F.conv1d, [(2, 16, 600), (8, 16, 3), (8,)]),
        (F.scaled_dot_product_attention, [(2, 2, 130, 32)] * 3),
        (torch.matmul, [(130, 140), (140, 20)]),
    ],
)
def test_half_products_are_as_near_the_exact_result_as_stock(device, dtype, function, shapes):
    def results(device, dtype_there):
        inputs = [noise(*shape, key=i).to(dtype) for i, shape in enumerate(shapes)]
        inputs = [put(x.to(dtype_there), device).requires_grad_() for x in inputs]
        output = function(*inputs)
        assert output.dtype == dtype_there
        gradients = torch.autograd.grad(output, inputs, torch.ones_like(output))
        return [x.detach().cpu().double() for x in (output, *gradients)]

    sides = results(device, dtype), results("cpu", dtype), results("cpu", torch.float64)
    for own, stock, exact in zip(*sides, strict=True):
        assert (own - exact).norm() <= 1.5 * (stock - exact).norm()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "add",
    [
        lambda sums, rows, terms: sums.index_add_(0, rows, terms),
        lambda sums, rows, terms: sums.t().index_add(1, rows, terms.t()).t(),
        lambda sums, rows, terms: sums.scatter_add_(0, rows[:, None].expand_as(terms), terms),
    ],
)
def test_half_scatters_keep_growing(device, dtype, add):
    rows = integers(3, 20_000)
    sums, terms = (torch.ones(count, 5, dtype=dtype, device=device) for count in (3, len(rows)))
    wanted = (rows.bincount() + 1).to(dtype)[:, None].expand(3, 5)
    assert_same(add(sums, put(rows, device), terms).cpu(), wanted)


@pytest.mark.parametrize(
    "add",
    [
        lambda table, rows, terms: table.index_add_(0, rows, terms),
        lambda table, rows, terms: table.scatter_add_(0, rows[:, None].expand_as(terms), terms),
    ],
)
def test_adding_to_rows_of_a_half_table_does_not_copy_it(device, add):
    operands = noise(4096, 512).bfloat16(), integers(9, 20), noise(20, 512).bfloat16()
    table, rows, terms = (put(operand, device) for operand in operands)
    torch.ingot.synchronize()
    torch.ingot.reset_peak_memory_stats()
    found = add(table, rows, terms).cpu()
    assert torch.ingot.max_memory_allocated() - torch.ingot.memory_allocated() < table.nbytes // 8
    assert_same(found, add(*operands))


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_running_total_gets_the_sum_of_many_small_terms(device, size):
    bins = integers(10, 50_000)
    total = put(torch.full((size,), 1e7), device)
    terms = torch.full(bins.shape, 0.25, device=device)
    total += torch.zeros_like(total).index_add_(0, put(bins, device), terms)
    assert_same(total.cpu(), 1e7 + bins.bincount(minlength=size) / 4)


@pytest.mark.parametrize("size", [1e-30, 1e-18, 1e-9, 1e13, 1e18, 1e30])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_deviations_whose_squares_leave_float32(device, size, dim):
    x = (noise(5001, 40) + 3) * size

    def run(device):
        spreads = [*torch.std_mean(put(x, device), dim)]
        return [*spreads, put(x, device).var(dim)] if 1e-19 < size < 1e19 else spreads

    assert_matches_cpu(run, device, rtol=1e-5, atol=0)


@pytest.mark.parametrize("vectors", [1, 2, 3, 4, 5, 8, 9])
@pytest.mark.parametrize("by_columns", [False, True])
def test_a_few_vectors_times_a_large_matrix(device, vectors, by_columns):
    """Sums of products of small whole numbers are exact in any order."""

    def run(where):
        x, matrix, bias = (
            put(integers(9, *shape).float() - 4, where)
            for shape in ((vectors, 602), (301, 301), (300,))
        )
        x, matrix = x[:, ::2], (matrix.T if by_columns else matrix)[:, 1:]
        batch = matrix.expand(2, -1, -1)
        return [torch.addmm(bias, x, matrix), matrix.T @ x.T, x.expand(2, -1, -1) @ batch]

    assert_matches_cpu(run, device, rtol=0, atol=0)
