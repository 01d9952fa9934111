"""Calls that a GPU has a kernel for, and the CPU has not."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from helpers import assert_same, noise
from torch_ingot._redirect.devices import INGOT


@pytest.mark.parametrize("gpu", ["cuda", "mps"])
def test_a_custom_op_runs_its_gpu_kernel_unless_it_has_one_for_the_cpu(gpu):
    @torch.library.custom_op(f"only_{gpu}::scale", mutates_args=(), device_types=gpu)
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * torch.full((), 2, device=gpu)

    x = torch.ones(1, device=gpu)
    assert (scale(x).device, scale(x).item()) == (INGOT, 2)
    with pytest.raises(NotImplementedError):
        scale(x.cpu())
    scale.register_kernel("cpu", lambda x: x * 3)
    assert (scale(x).device, scale(x).item()) == (INGOT, 3)


def test_a_compiled_gpu_kernel_never_gets_the_devices_memory():
    library = torch.library.Library("compiled", "DEF")
    library.define("scale(Tensor x) -> Tensor")
    library.m.impl("scale", "CUDA", lambda x: x * 2)  # as an extension does, in C++
    with pytest.raises(NotImplementedError, match="compiled::scale"):
        torch.ops.compiled.scale(torch.ones(1).cuda())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "run",
    [
        lambda x: F.avg_pool3d(x, 2),
        lambda x: F.interpolate(x, (3, 3), mode="bilinear", antialias=True),
        lambda x: F.multi_margin_loss(x[0, 0], torch.arange(4, device=x.device), reduction="none"),
    ],
)
def test_half_types_are_computed_in_float32(run, dtype):
    def results(x):
        y = run(x.requires_grad_())
        return [y, *torch.autograd.grad(y.sum(), x)]

    x = noise(1, 2, 4, 4).to(dtype)
    expected = [result.to(dtype) for result in results(x.float())]
    assert_same([result.cpu() for result in results(x.cuda())], expected)


def test_half_types_are_written_in_place():
    x = noise(1, 2, 2, 2).half()
    out = torch.empty(0, dtype=torch.float16, device="cuda")
    assert torch.ops.aten.avg_pool3d.out(x.cuda(), [2] * 3, out=out) is out
    assert_same(out.cpu(), F.avg_pool3d(x.float(), 2).half())


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int32, torch.int64])
def test_a_histogram_of_integers(dtype):
    """transformers counts the tokens of each expert in this way, off the CPU."""
    counts = torch.histc(torch.tensor([0, 2, 2, 3, 9], dtype=dtype).cuda(), bins=4, min=0, max=3)
    assert_same(counts.cpu(), torch.tensor([1, 0, 2, 1], dtype=dtype))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_fourier_filter_in_half_precision():
    def filtered(x):
        spectrum = torch.fft.fftshift(torch.fft.fftn(x, dim=(0, 1))) * torch.eye(4).to(x)
        return torch.fft.ifftn(torch.fft.ifftshift(spectrum)).real + torch.fft.irfft(
            torch.fft.rfft(x)
        )

    x = noise(4, 4).half()
    assert_close(filtered(x.cuda()).cpu(), filtered(x.float()).half(), rtol=2e-3, atol=2e-3)
    assert torch.fft.rfft2(x.cuda()).dtype == torch.complex32
    with pytest.raises(RuntimeError, match="Unsupported dtype"):
        torch.fft.rfft(x)


def test_a_product_with_a_wider_result():
    a, bias = torch.full((1, 2, 2), 300.0).half().cuda(), torch.ones(2, 2).cuda()
    wide = {"out_dtype": torch.float32}
    products = [
        torch.mm(a[0], a[0], **wide),
        torch.bmm(a, a, **wide, out=torch.empty(0).cuda())[0],
        torch.addmm(bias, a[0], a[0], beta=2, **wide) - 2,
        torch.baddbmm(bias.half(), a, a, alpha=2, **wide)[0] // 2,
    ]
    assert_same([product.cpu() for product in products], [torch.full((2, 2), 180000.0)] * 4)
    with pytest.raises(RuntimeError, match="out_dtype must be"):
        torch.mm(bias, bias, out_dtype=torch.float16)


def test_a_driver_for_the_svd_is_a_hint():
    x = noise(3, 2)
    expected = torch.linalg.svdvals(x)
    assert_close(torch.linalg.svd(x.cuda(), driver="gesvd").S.cpu(), expected)
    assert_close(torch.linalg.svdvals(x.cuda(), driver="gesvdj").cpu(), expected)
