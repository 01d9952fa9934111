"""The program's own code sees the kind of GPU that it asked for. Libraries see ingot."""

import copy
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close

from helpers import noise
from torch_ingot._redirect.devices import INGOT

QUESTIONS = "x.device.type, x.is_cuda, x.is_mps, x.type()"
WAYS_TO_ASK = {
    "factory": lambda gpu: torch.ones(2, device=gpu),
    "index": lambda gpu: torch.ones(2).to(f"{gpu}:0"),
    "object": lambda gpu: torch.ones(2).to(torch.device(gpu)),
    "module": lambda gpu: nn.Linear(2, 2).to(gpu).weight,
    "layer": lambda gpu: nn.Linear(2, 2, device=torch.device(gpu, 0)).weight,
    "type": lambda gpu: torch.ones(2).type(f"torch.{gpu}.FloatTensor"),
}


def run_in(file, code, **names):
    return eval(compile(code, file, "eval"), {"torch": torch, **names})


def in_a_library(code, **names):
    return run_in("/env/lib/site-packages/library.py", code, **names)


@pytest.mark.parametrize("gpu", ["cuda", "mps"])
@pytest.mark.parametrize("way", WAYS_TO_ASK)
def test_the_program_sees_what_it_asked_for(way, gpu):
    x = WAYS_TO_ASK[way](gpu) * 2
    expected = (gpu, gpu == "cuda", gpu == "mps", f"torch.{gpu}.FloatTensor")
    assert run_in("train.py", QUESTIONS, x=x) == expected
    assert copy.deepcopy(x.device).type == gpu
    assert type(x.device.type) is str
    assert run_in("train.py", QUESTIONS, x=x.cpu()) == ("cpu", False, False, "torch.FloatTensor")
    assert (
        torch.ones(1).type(x.type()).device == torch.ones(1, device=x.device.type).device == INGOT
    )


@pytest.mark.parametrize(
    "file",
    [
        "/env/lib/python3/site-packages/whisper/timing.py",
        "/usr/lib/python3/dist-packages/kernels.py",
        "/home/me/.cache/huggingface/modules/model.py",
        torch.nn.functional.__file__,
        threading.__file__,
    ],
)
def test_libraries_see_the_truth(file):
    truth = ("ingot", False, False, "torch.ingot.FloatTensor")
    assert run_in(file, QUESTIONS, x=torch.ones(1).cuda()) == truth


def test_a_device_keeps_the_kind_that_it_was_made_as():
    x, other = torch.ones(1).cuda(), torch.device("mps")
    assert (other.type, torch.device(other).type, x.device.type) == ("mps", "mps", "cuda")


def test_only_the_program_changes_its_mind():
    x = torch.ones(1, device="mps")
    in_a_library("torch.ones(1, device='cuda').cuda().to(x.device.type)", x=x)
    torch.ones(1).to(str(x.device))
    with torch.autocast("cuda"):
        torch.cuda.synchronize("cuda")
    assert x.is_mps


def test_code_that_names_ingot_sees_it():
    assert run_in("train.py", "torch.ones(1).cuda().device.type in ('ingot', 'xpu')")
    x = run_in("train.py", "torch.ones(1).to('ingot')")
    assert run_in("train.py", QUESTIONS, x=x) == ("ingot", False, False, "torch.ingot.FloatTensor")


def test_other_things_that_are_on_cuda():
    class Tagged(torch.Tensor):
        pass

    x = torch.ones(2, 1).cuda()
    things = [x.untyped_storage(), pack_sequence([x]), x.as_subclass(Tagged), x.to_sparse()]
    things.append(nn.LazyLinear(2).cuda().weight)
    assert [thing.is_cuda for thing in things] == [True] * 5
    assert not in_a_library("any(thing.is_cuda for thing in things)", things=things)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.bool, torch.complex64])
@pytest.mark.parametrize(
    "view", [torch.t, lambda x: x[1, 2], lambda x: x[:0], lambda x: x[1:, ::2]]
)
def test_numpy_gives_the_values(view, dtype):
    x = torch.arange(12).view(3, 4).to(dtype)
    for convert in (torch.Tensor.numpy, np.asarray):
        np.testing.assert_array_equal(convert(view(x.cuda())), view(x).numpy(), strict=True)


def test_numpy_shares_memory_as_on_the_cpu():
    x = torch.zeros(3, device="cuda") + 1
    before, array = x * 1, x.numpy()
    array[0] = 5
    after = x * 1
    x[1:] += 1
    array[0] = 6
    with pytest.raises(RuntimeError, match="not resizable"):
        x.resize_(1000)
    del x
    torch.cuda.empty_cache()
    assert [before.tolist(), after.tolist(), array.tolist()] == [[1, 1, 1], [5, 1, 1], [6, 2, 2]]


def test_numpy_refuses_what_the_cpu_refuses():
    with pytest.raises(RuntimeError, match="requires grad"):
        torch.ones(1, device="cuda", requires_grad=True).numpy()
    with pytest.raises(TypeError, match="BFloat16"):
        torch.ones(1, device="cuda", dtype=torch.bfloat16).numpy()


MEETINGS = {
    "add": lambda a, b: a + b,
    "in place": lambda a, b: (a * 1).mul_(b),
    "constant": lambda a, b: (a * 1).mul_(b.detach()) + b,
    "out": lambda a, b: torch.add(a.detach(), b.detach(), out=torch.empty_like(a)) * a * b,
    "matmul": lambda a, b: a @ b,
    "cat": lambda a, b: torch.cat([a, b]),
    "where": lambda a, b: torch.where(a > 0, a, b),
    "index": lambda a, b: a[b.argmax(0)] * b,
    "setitem": lambda a, b: (a * 1).index_put_((b[0] > 0,), b[0]),
    "loss": lambda a, b: F.cross_entropy(a, b.argmax(1), weight=b[0].detach().abs()) * b,
    "convolution": lambda a, b: F.conv1d(a[None], b[:, :, None]),
    "attention": lambda a, b: F.scaled_dot_product_attention(*[a[None]] * 3, attn_mask=b),
    "host op": torch.linalg.solve,
    "used twice": lambda a, b: a * b + a.exp().sum() + b.exp().sum(),
}


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")], ids="-".join)
@pytest.mark.parametrize("meeting", MEETINGS)
def test_a_cpu_tensor_may_meet_one_on_the_device(meeting, devices):
    def run(*places):
        pair = [noise(3, 3, key=key).to(at).requires_grad_() for key, at in enumerate(places)]
        result = MEETINGS[meeting](*pair)
        for _ in range(2):
            result.square().sum().backward(retain_graph=True)
        assert [x.grad.device for x in pair] == [x.device for x in pair]
        return [x.detach().cpu() for x in (result, pair[0].grad, pair[1].grad)]

    assert_close(run(*devices), run("cpu", "cpu"))


def test_a_mixed_op_is_recorded_like_any_other():
    before = torch.ingot.stats()["host_ops"]
    total = torch.ones(4, device="cuda") * torch.arange(4.0)
    assert (total.device, torch.ingot.stats()["host_ops"]) == (INGOT, before)


def test_a_recurrent_layer_takes_a_state_from_the_cpu():
    layer, x, state = nn.GRU(2, 2), noise(3, 1, 2), noise(1, 1, 2)
    expected = layer(x, state)[0]
    assert_close(layer.cuda()(x.cuda(), state)[0].cpu(), expected)
