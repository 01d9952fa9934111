"""Where a kernel of PyTorch's runs in the place of a loop, and where it builds its results."""

import pytest
import torch

from helpers import assert_matches_cpu, assert_same, integers, noise, put

COLUMNS = integers(600, 600)
OFFERS = {
    "flip": (torch.uint8, lambda x, _: x[1:].flip(1)),
    "aminmax": (torch.uint8, lambda x, _: x.aminmax().min),
    "index_select": (torch.float32, lambda x, columns: x.index_select(1, columns)),
    "max": (torch.int8, lambda x, _: x.max()),
    "amin": (torch.int16, lambda x, _: x.amin(1, keepdim=True)),
}


def host_calls(name):
    return torch.ingot.stats()["host_ops"].get(f"aten::{name}", 0)


def sample(dtype, rows=120):
    return (noise(rows, 600) * 30).to(torch.int32).to(dtype)


@pytest.mark.parametrize("name", OFFERS)
@pytest.mark.parametrize(("rows", "calls"), [(120, 1), (121, 1), (20, 0)])
def test_a_long_loop_that_is_alone_runs_on_the_host(device, name, rows, calls):
    dtype, function = OFFERS[name]
    x, earlier = sample(dtype, rows), host_calls(name)
    result = function(put(x, device), put(COLUMNS, device)).cpu()
    assert_same(result, function(x, COLUMNS))
    assert torch.ingot.stats()["kernels_launched"].keys() != {"cpu"} or (
        host_calls(name) - earlier == calls
    )


def test_a_loop_that_fuses_stays_a_loop(device):
    x = sample(torch.uint8)
    there = put(x, device)
    earlier = host_calls("flip"), host_calls("max")
    results = [(there.flip(1) + 1).cpu(), (there + 1).max().cpu()]
    assert_same(results, [x.flip(1) + 1, (x + 1).max()])
    assert (host_calls("flip"), host_calls("max")) == earlier


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.complex64])
def test_a_stand_in_reads_its_input_as_it_was(device, dtype):
    def run(device):
        x = put(sample(dtype), device)
        flipped = x.t().flip(0)
        x.zero_()
        return [flipped, x]

    assert_matches_cpu(run, device, rtol=0, atol=0)


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
def test_results_of_one_size_reach_their_own_memory(device, dtype, dim):
    def run(device):
        x = put(integers(10**6, 40, 50).argsort(dim).to(dtype), device)
        return [*x.sort(dim), *x.t().sort(1 - dim), *x.topk(7, dim), *x.kthvalue(3, dim), x]

    assert_matches_cpu(run, device, rtol=0, atol=0)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_many_small_pieces_are_joined_as_they_were(device, dim):
    def run(device):
        shapes = [[3 if d != dim else length for d in range(3)] for length in range(12)]
        pieces = [put(noise(*shape, key=i), device) for i, shape in enumerate(shapes)]
        joined = torch.cat([*pieces, torch.empty(0, device=device)], dim)
        pieces[5].add_(1)
        return [joined, torch.cat(pieces, dim), torch.stack([x[:1, :1, :1] for x in pieces[1:]])]

    assert_matches_cpu(run, device, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_large_half_addmm_rounds_once_wherever_it_runs(device, dtype):
    """The sums are whole numbers that the type cannot hold, until the term cancels most of them."""
    x, y = (integers(3, 130, 130, key=key).to(dtype) + 7 for key in range(2))
    term = torch.full((130,), -8192.0, dtype=dtype)
    result = torch.addmm(*(put(t, device) for t in (term, x, y.T))).cpu()
    assert_same(result, torch.addmm(term.double(), x.double(), y.T.double()).to(dtype))
