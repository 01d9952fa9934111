"""Autocast follows CUDA's policy. PyTorch's fake tensors tell what that is, without a GPU."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

from helpers import noise, put

HALVES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)

# Each takes a half matrix and a float32 one.
CALLS = [
    lambda h, _: h.sum(),
    lambda h, _: h.sum(0, dtype=torch.float64),
    lambda h, _: h.pow(2),
    lambda h, _: h.exp(),
    lambda h, _: h.abs().log(),
    lambda h, _: h.softmax(0),
    lambda h, _: h.log_softmax(0),
    lambda h, _: h.cumsum(0),
    lambda h, _: h.prod(),
    lambda h, _: h.norm(),
    lambda h, _: h.mean(),
    lambda h, _: h.relu() + h,
    lambda h, _: F.layer_norm(h, (4,)),
    F.mse_loss,
    lambda h, _: F.softplus(h),
    lambda h, f: f @ h,
    lambda h, f: torch.mv(h, f.mean(0)),
    lambda h, f: torch.dot(h.mean(0), f.mean(0)),
    lambda h, f: torch.addcmul(f, h, h),
    lambda _, f: torch.einsum("ij,jk", f, f),
    lambda h, f: torch.linalg.multi_dot([f, h, f]),
    lambda _, f: F.linear(f, f, f.mean(0)),
    lambda h, f: F.prelu(h, f.mean(0)),
    lambda _, f: F.conv1d(f.unsqueeze(0), f.unsqueeze(2)),
    lambda _, f: f.double() @ f.double(),
]


@HALVES
@pytest.mark.parametrize("call", CALLS)
def test_results_have_cudas_dtype_and_the_right_value(device, call, dtype):
    full = noise(4, 4).to(dtype).float()
    with FakeTensorMode():
        fakes = [torch.empty(4, 4, dtype=kind, device="cuda") for kind in (dtype, torch.float32)]
        with torch.autocast("cpu", enabled=False):  # which restores the state of its cache
            before = torch.get_autocast_dtype("cuda")
            torch.set_autocast_dtype("cuda", dtype)
            torch.set_autocast_enabled("cuda", True)
            try:
                expected = call(*fakes).dtype
            finally:
                torch.set_autocast_enabled("cuda", False)
                torch.set_autocast_dtype("cuda", before)
    with torch.autocast(device.type, dtype):
        result = call(full.to(device, dtype), full.to(device))
    assert (result.device.type, result.dtype) == (device.type, expected)
    assert_close(result.cpu().double(), call(full.double(), full.double()), rtol=2e-2, atol=5e-2)


def test_sums_and_powers_do_not_overflow(device):
    x = torch.full((32, 3), 10.0, device=device)
    with torch.autocast(device.type):
        products = x @ x.T
        assert [products.sum().item(), products.pow(2).mean().item()] == [307200, 90000]


@HALVES
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM, nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_a_recurrent_layer_after_a_linear_one(device, kind, dtype):
    def run():
        model.zero_grad()
        result = model(x.to(model[0].weight.device))
        result = result[0] if isinstance(result, tuple) else result
        result.float().sum().backward()
        return result, model[0].weight.grad.to("cpu", copy=True)

    model, x = nn.Sequential(nn.Linear(4, 4), kind(4, 4)), noise(3, 4)
    expected = run()
    model.to(device)
    with torch.autocast(device.type, dtype):
        result, gradient = run()
    assert result.dtype == dtype
    assert_close((result.float().cpu(), gradient), expected, rtol=3e-2, atol=3e-2)


def test_an_encoder_in_evaluation_after_a_linear_layer(device):
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model, x = nn.Sequential(nn.Linear(8, 8), encoder).eval().requires_grad_(False), noise(2, 3, 8)
    expected = model(x)
    with torch.autocast(device.type), torch.no_grad():
        result = model.to(device)(x.to(device))
    assert_close(result.float().cpu(), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize("policy", ["cuda", "cpu"])
def test_a_librarys_own_rule_applies(device, policy):
    @torch.library.custom_op(f"ingot_test::square_{policy}", mutates_args=())
    def square(x: torch.Tensor) -> torch.Tensor:
        return x * x

    square.register_autocast(policy, torch.float32)
    x = torch.full((2,), 300.0, dtype=torch.float16, device=device)
    with torch.autocast(device.type):
        assert square(x).tolist() == [90000, 90000]
    assert square(x).dtype == torch.float16


def test_ops_that_only_cuda_has_in_half_still_work(device):
    x = put(noise(6), device).half()
    with torch.autocast(device.type):
        results = [torch.fft.rfft(x), F.binary_cross_entropy(x.sigmoid(), torch.ones_like(x))]
    assert_close(results[0].cpu(), torch.fft.rfft(x.cpu().float()))
    assert_close(results[1].cpu(), -x.sigmoid().cpu().float().log().mean())


def test_a_weight_is_cast_once_in_a_region(device):
    weight, x = put(noise(4, 4), device).requires_grad_(), put(noise(4, 4), device).half()
    with torch.autocast(device.type):
        casts = {(x @ weight).grad_fn.next_functions[1][0] for _ in range(3)}
    assert len(casts) == 1
