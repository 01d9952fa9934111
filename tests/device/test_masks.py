"""Masks that libingot draws itself must be stock's, and leave the generator where stock does."""

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_matches_cpu, noise, put


@pytest.mark.parametrize("drawn_before", [0, 1, 623, 624])
@pytest.mark.parametrize("count", [511, 512, 624, 937, 20_001])
@pytest.mark.parametrize("p", [0, 1e-3, 0.7, 1])
def test_the_stream_goes_on_as_on_the_cpu(device, drawn_before, count, p):
    def run(device):
        torch.manual_seed(3)
        torch.rand(drawn_before)
        mask = torch.empty(count, dtype=torch.bool, device=device).bernoulli_(p)
        return mask, put(torch.get_rng_state(), device), torch.rand(700, device=device)

    assert_matches_cpu(run, device, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64, torch.int64])
@pytest.mark.parametrize(
    "view",
    [lambda x: x, lambda x: x.permute(2, 0, 1), lambda x: x[1:], lambda x: x[:, ::2]],
)
def test_any_layout_with_a_generator_of_its_own(device, dtype, view):
    def run(device):
        x = torch.full((9, 20, 31), 7, dtype=dtype, device=device)
        view(x).bernoulli_(0.4, generator=torch.Generator(device).manual_seed(5))
        return x

    assert_matches_cpu(run, device, rtol=0, atol=0)


def test_dropout_and_its_gradient(device):
    def run(device):
        torch.manual_seed(1)
        x = put(noise(40, 50), device).requires_grad_()
        y = F.dropout(x.t(), 0.3)
        y.square().sum().backward()
        return y, x.grad

    assert_matches_cpu(run, device)


def test_a_bad_probability_is_refused(device):
    with pytest.raises(RuntimeError, match="expects p to be in"):
        torch.empty(1000, device=device).bernoulli_(1.5)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.t(), lambda x: x[1:], lambda x: x[::2]])
def test_drawing_again_into_a_tensor_that_pending_work_reads(device, view):
    def run(device):
        torch.manual_seed(2)
        x = torch.zeros(9, 20, device=device)
        doubles = [view(x).normal_() * 2 for _ in range(2)]
        return [x, *doubles]

    assert_matches_cpu(run, device, rtol=0, atol=0)
