"""Code that PyTorch captures or compiles may name a GPU, and gets the CPU's results."""

import io
import runpy
import zipfile

import pytest
import torch
from torch import nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops.map import map as map_over
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close

import torchscript
from helpers import noise, on_stock
from torch_ingot._redirect.devices import INGOT

pytestmark = pytest.mark.filterwarnings("ignore")


def with_cond(x, device):
    def double(v):
        return v.to(device, torch.float32) * torch.full((3,), 2.0, device=torch.device(device))

    return torch.cond(x.abs().sum() > 0, double, lambda v: v + torch.zeros_like(v), (x,)), x * 2


def with_while_loop(x, device):
    start = torch.tensor(0, device=device)
    return while_loop(lambda i, _: i < 2, lambda i, v: (i + 1, v * 3), (start, x))[1], x * 9


def with_scan(x, _device):
    return scan(lambda total, v: (total + v, total + v), x.new_zeros(3), x)[1], x.cumsum(0)


def with_map(x, _device):
    return map_over(lambda row: row.sin(), x), x.sin()


def with_associative_scan(x, device):
    mode = "generic" if device == "cpu" else "pointwise"  # as the CPU demands
    return associative_scan(lambda a, b: a + b, x, 0, combine_mode=mode), x.cumsum(0)


@pytest.mark.parametrize(
    ("run", "device"),
    [
        (with_cond, "cpu"),
        *((run, "cuda") for run in (with_cond, with_while_loop, with_scan, with_map)),
        (with_associative_scan, "cuda"),
    ],
)
def test_higher_order_ops(run, device):
    x = noise(4, 3).to(device).requires_grad_()
    got, expected = torch.compile(run)(x, device)
    assert_close(got, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (got, expected)))


def test_flex_attention_with_a_mask_and_gradients():
    q = noise(1, 2, 16, 16).cuda().requires_grad_()
    causal = create_block_mask(lambda _b, _h, i, j: i >= j, None, None, 16, 16, device="cuda")
    got = torch.compile(flex_attention)(q, q, q, lambda s, *_: s * 2, causal)
    expected = nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True, scale=0.5)
    assert_close(got, expected)
    gradients = (torch.autograd.grad(y.square().sum(), q) for y in (got, expected))
    assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_compile_captures_nothing_else():
    graphs = []
    torch.compile(lambda x: x + 1, backend=lambda graph, _: graphs.append(graph))(torch.ones(1))
    assert graphs == []


class Shifted(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("shift", torch.tensor([1.0, 2.0]))

    def forward(self, x):
        return x.to("cuda") + self.shift + torch.ones(2, device="cuda:0")


@pytest.mark.parametrize("strict", [False, True])
def test_export(strict):
    x = torch.ones(2).cuda()
    assert torch.export.export(Shifted().cuda(), (x,), strict=strict).module()(x).tolist() == [3, 4]


def ones_on_mps(count: int):
    return torch.ones(count, device=torch.device("mps"))


class Scripted(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Shifted()
        self.kind = "cuda"

    def forward(self, x):
        results = [self.inner(x), x.to(self.kind), ones_on_mps(2)]
        if x.numel() > 0:
            results.append(x.cuda())
        return results


def assert_runs_on_ingot(module):
    results = module(torch.ones(2))
    assert [result.device for result in results] == [INGOT] * 4
    assert [result.tolist() for result in results] == [[3, 4], [1, 1], [1, 1], [1, 1]]


def test_torchscript_code_that_names_a_gpu():
    assert_runs_on_ingot(torchscript.script(Scripted().cuda()))
    assert torchscript.script(ones_on_mps)(1).device == INGOT


def questions(x):
    return x.is_cuda, x.is_mps, x.device.type, torch.ones(1, device=x.device.type).is_cpu


def is_on_ingot(x):
    return x.device.type == "ingot"


class Asking(nn.Module):
    def forward(self, x):
        return torch.tensor([x.is_cuda, x.device.type == "cpu"])


def test_torchscript_code_gets_the_answers_of_eager_code():
    x = torch.ones(1).cuda()
    scripted = torchscript.script(questions)
    assert scripted(x) == questions(x) == (True, False, "cuda", False)
    assert scripted(x.cpu()) == (False, False, "cpu", True)
    assert torchscript.script(is_on_ingot)(x)
    torchscript.save(torchscript.script(Asking()), "asking.pt")
    assert torchscript.load("asking.pt")(x).tolist() == [True, False]
    there = "import torch; result = torch.jit._serialization.load('asking.pt')(torch.ones(1))"
    assert on_stock(there).tolist() == [False, True]


def test_a_librarys_torchscript_code_sees_the_truth(tmp_path):
    file = tmp_path / "site-packages" / "library.py"
    file.parent.mkdir()
    file.write_text("def scale(x):\n    return x * 2 if x.is_cuda else x * 3\n")
    assert torchscript.script(runpy.run_path(str(file))["scale"])(torch.ones(1).cuda()).item() == 3


def as_if_from_cuda(saved):
    """The archive that a CUDA machine would have written, from one that ingot wrote."""
    changes = {
        b"\x07\0\0\0ingot:0": b"\x06\0\0\0cuda:1",
        b'device("ingot:0")': b'device("cuda:1") ',
        b'device("ingot")': b'device("cuda") ',
        b'"type": "ingot"': b'"type": "cuda"',
    }
    result = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(result, "w") as target:
        for path in source.namelist():
            if "/ingot/" not in path:
                original = path.replace("/", "/ingot/", 1)
                record = source.read(original if original in source.namelist() else path)
                for old, new in changes.items():
                    record = record.replace(old, new)
                target.writestr(path, record)
    assert b"cuda" in result.getvalue()
    result.seek(0)
    return result


def test_a_torchscript_file_from_a_gpu():
    torchscript.save(torchscript.script(Scripted().cuda()), "model.pt")
    loaded = torchscript.load(as_if_from_cuda("model.pt"))
    assert (loaded.inner.shift.device, loaded.kind) == (INGOT, "cuda")
    assert_runs_on_ingot(loaded)
    assert torchscript.load(as_if_from_cuda("model.pt"), map_location="cpu").inner.shift.is_cpu


def test_an_exported_file_from_a_gpu():
    x = torch.ones(2).cuda()
    torch.export.save(torch.export.export(Shifted().cuda(), (x,)), "model.pt2")
    result = torch.export.load(as_if_from_cuda("model.pt2")).module()(x)
    assert (result.device, result.tolist()) == (INGOT, [3, 4])
