"""With a GPU open, a bad index that is still pending gives stock's kind of error at the next read.

These run with the lowering tests of each GPU engine. On the CPU engine the error comes at the call.
"""

import os

import pytest
import torch
import torch.nn.functional as F

from helpers import CPU, assert_matches_cpu, noise, put

pytestmark = pytest.mark.representative

OPS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_select of columns": lambda x, i: x.index_select(1, i),
    "gather": lambda x, i: x.gather(0, i[None]),
    "index": lambda x, i: x[i],
    "index_put": lambda x, i: x.index_put((i,), x * 2),
    "scatter_add": lambda x, i: x.scatter_add(0, i[None], x * 2),
    "index_copy": lambda x, i: x.index_copy(0, i, x),
    "index_add": lambda x, i: x.index_add(0, i, x),
    "index_add with alpha": lambda x, i: x.index_add(0, i, x, alpha=2),
    "nll_loss": F.nll_loss,
    "binary_cross_entropy": lambda x, i: F.binary_cross_entropy(x[0].sigmoid(), i / 2),
}


def apply(name, device, last):
    return OPS[name](put(noise(3, 3), device), put(torch.tensor([0, -1, -last]), device).neg())


@pytest.mark.parametrize("name", OPS)
def test_the_kind_of_error_is_stocks(device, name):
    with pytest.raises((IndexError, RuntimeError)) as stock:
        apply(name, CPU, 3)
    with pytest.raises(stock.type) as ours:
        apply(name, device, 3).cpu()
    is_late = name.split()[0] in str(ours.value) and "after the call" in str(ours.value)
    assert is_late == (os.environ.get("INGOT_ENGINE") in ("opencl", "metal"))
    assert_matches_cpu(lambda device: apply(name, device, 2), device)


@pytest.mark.parametrize("row", [[0, -0.0], [1, -1], [1, torch.inf], [torch.nan, 1]], ids=str)
def test_bad_weights_for_multinomial(device, row):
    weights = put(-torch.tensor([[1.0, 0.0], row]), device).neg()
    with pytest.raises(RuntimeError) as error:
        weights.multinomial(2, replacement=True).cpu()
    is_late = "after the call" in str(error.value)
    assert is_late == (os.environ.get("INGOT_ENGINE") in ("opencl", "metal"))


@pytest.mark.parametrize(("count", "replacement"), [(1, True), (7, False), (300, True)])
def test_multinomial_gives_stocks_samples(device, count, replacement):
    def run(device):
        torch.manual_seed(count)
        weights = put(noise(3, 9000), device).relu()
        return weights.multinomial(count, replacement), torch.rand(2)

    for ours, stock in zip(run(device), run(CPU), strict=True):
        assert torch.equal(ours.cpu(), stock)


def test_a_bad_index_leaves_the_weights_as_they_were(device):
    table = torch.nn.Embedding(3, 4).to(device)
    before = table.weight.detach().cpu()
    optimizer = torch.optim.Adam(table.parameters())

    def step():
        table(put(torch.tensor([0, -3]), device).neg()).sum().backward()
        optimizer.step()

    with pytest.raises(IndexError):
        step()
    assert torch.equal(table.weight.detach().cpu(), before)


def test_the_integer_that_nan_becomes_is_a_bad_index(device):
    index = put(torch.tensor([torch.iinfo(torch.int64).max]), device).add(1)
    with pytest.raises(IndexError, match=str(-(2**63))):
        put(noise(3), device)[index].cpu()


def test_negative_and_ignored_indices_pass(device):
    def run(device):
        x, index = put(noise(3, 3), device), put(torch.tensor([0, 3, -2]), device).neg()
        return x[index, index], F.nll_loss(x, index, ignore_index=-3)

    assert_matches_cpu(run, device)
