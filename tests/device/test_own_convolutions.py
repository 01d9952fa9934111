"""The CPU engine's own convolutions, which serve where PyTorch's are slower."""

import random

import pytest
import torch

from helpers import noise, put

pytestmark = pytest.mark.usefixtures("without_onednn")


@pytest.fixture
def without_onednn():
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        yield


def host_calls():
    calls = torch.ingot.stats()["host_ops"]
    return calls.get("aten::convolution", 0) + calls.get("aten::convolution_backward", 0)


def whole_numbers(*shape):
    """Their sums of products are exact in any order, and so are halves and quarters of them."""
    return torch.randint(-4, 5, shape).float()


def with_gradients(x, weight, bias, settings, grad=None):
    leaves = [t.detach().requires_grad_() for t in (x, weight, bias)]
    out = torch.convolution(*leaves, *settings)
    grad = whole_numbers(*out.shape) if grad is None else grad
    return [out, *torch.autograd.grad(out, leaves, grad)], grad


def check(device, x, weight, bias, settings):
    wanted, grad = with_gradients(x, weight, bias, settings)
    there = [put(t, device) for t in (x, weight, bias)]
    earlier = host_calls()
    results, _ = with_gradients(*there, settings, put(grad, device))
    for result, want in zip(results, wanted, strict=True):
        torch.testing.assert_close(result.cpu(), want, rtol=0, atol=0, equal_nan=True)
    return host_calls() - earlier


def laid_out(tensor, pick):
    is_last = tensor.dim() == 4 and pick.random() < 0.5
    return tensor.contiguous(memory_format=torch.channels_last) if is_last else tensor


@pytest.mark.parametrize("seed", range(120))
def test_grouped_convolutions_are_ours_and_exact(device, seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    rank, transposed = pick.randint(1, 3), pick.random() < 0.4
    groups, inputs, outputs = pick.choice(
        [(2, 1, 5), (2, 7, 35), (3, 18, 2), (8, 1, 1), (83, 1, 1)]
    )
    taps, stride, dilation = ([pick.randint(1, top) for _ in range(rank)] for top in (4, 3, 2))
    padding = [pick.randint(0, 3) for _ in range(rank)]
    extra = [pick.randrange(step) * transposed for step in stride]
    sides = [pick.randint(7, 7 + 30 // rank**2) for _ in range(rank)]
    x = laid_out(whole_numbers(pick.randint(1, 3), groups * inputs, *sides), pick)
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    weight = laid_out(whole_numbers(*channels, *taps), pick)
    bias = whole_numbers(groups * outputs, 2)[:, 1]
    x = x[:, :, 1:] if rank == 2 and sides[0] > 7 and pick.random() < 0.2 else x
    settings = (stride, padding, dilation, transposed, extra, groups)
    assert check(device, x, weight, bias, settings) == 0


@pytest.mark.parametrize("seed", range(12))
def test_winograds_method_is_ours_and_exact(device, seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    inputs, outputs = pick.choice([(32, 32), (48, 32), (32, 80), (144, 96)])
    x = laid_out(whole_numbers(3, inputs, pick.randint(18, 23), pick.randint(18, 23)), pick)
    weight = laid_out(whole_numbers(outputs, inputs, 3, 3), pick)
    padding = [pick.randint(0, 3), pick.randint(0, 2)]
    settings = ([1, 1], padding, [1, 1], False, [0, 0], 1)
    assert check(device, x, weight, whole_numbers(outputs), settings) == 0


@pytest.mark.parametrize("odd", [float("inf"), float("nan"), 2.0**127])
def test_winograds_method_keeps_what_is_not_finite(device, odd):
    x = torch.zeros(2, 32, 20, 20)
    x[1, 3, 7:9, 4] = odd
    weight = torch.full((32, 32, 3, 3), 0.25)
    result = torch.conv2d(put(x, device), put(weight, device)).cpu()
    wanted = torch.conv2d(x.double(), weight.double()).float()
    torch.testing.assert_close(result, wanted, rtol=0, atol=0, equal_nan=True)


def test_winograds_method_rounds_no_worse_than_stock(device):
    torch.manual_seed(0)
    x, weight = torch.randn(4, 64, 20, 20).relu(), torch.randn(64, 64, 3, 3)
    x[:, :, 5:10, 6:11] = 0
    exact = torch.conv2d(x.double(), weight.double())
    result = torch.conv2d(put(x, device), put(weight, device)).cpu()
    assert (result - exact).norm() <= 1.5 * (torch.conv2d(x, weight) - exact).norm()
    assert torch.equal(result == 0, exact == 0)


@pytest.mark.parametrize("seed", range(12))
def test_pointwise_convolutions_are_ours_beside_onednn(device, seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    rank, inputs, outputs = pick.randint(1, 3), pick.randint(4, 70), pick.randint(1, 70)
    x = laid_out(whole_numbers(3, inputs, *(pick.randint(1, 12) for _ in range(rank))), pick)
    weight = laid_out(whole_numbers(outputs, inputs, *[1] * rank), pick)
    stride, padding = ([pick.randint(low, low + 1) for _ in range(rank)] for low in (1, 0))
    settings = (stride, padding, [1] * rank, False, [0] * rank, 1)
    with torch.backends.mkldnn.flags(enabled=True, allow_tf32=None):
        assert check(device, x, weight, whole_numbers(outputs), settings) == 0


@pytest.mark.parametrize("images", [1, 5, 12])
def test_winograds_bits_do_not_depend_on_the_threads(device, images):
    x, weight = put(noise(images, 64, 23, 24), device), put(noise(64, 64, 3, 3), device)
    threads, results = torch.get_num_threads(), []
    try:
        for count in (1, 2, 3):
            torch.set_num_threads(count)
            results.append(torch.conv2d(x, weight, padding=1).cpu())
    finally:
        torch.set_num_threads(threads)
    assert all(torch.equal(results[0], other) for other in results[1:])
    exact = torch.conv2d(x.cpu().double(), weight.cpu().double(), padding=1)
    torch.testing.assert_close(results[0].double(), exact, rtol=1e-4, atol=1e-4)
