"""Bad input gets an error that names the cause, and the device goes on working."""

import os

import pytest
import torch

from helpers import assert_same, noise, put, run_python

MIXED = (RuntimeError, "same device.*ingot:0 and cpu")


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda x: x + noise(3, 4), *MIXED),
        (lambda x: noise(2, 3) @ x, *MIXED),
        (lambda x: torch.cat([x, noise(3, 4)]), *MIXED),
        (lambda x: torch.tensor(1.0).add_(x[0, 0]), *MIXED),
        (lambda x: torch.exp(x, out=noise(3, 4)), *MIXED),
        (lambda x: x.index_select(0, torch.tensor([0])), *MIXED),
        (torch.nn.LSTM(4, 2), *MIXED),
        (lambda x: x + x.t(), RuntimeError, r"size of tensor a \(4\) must match"),
        (lambda x: x @ x, RuntimeError, "3x4 and 3x4"),
        (lambda x: x.copy_(noise(4, 3)), RuntimeError, "must match"),
        (lambda x: x[1:].add_(x[:2]), RuntimeError, "single memory location"),
        (lambda x: x.long().add_(0.5), RuntimeError, "can't be cast"),
        (lambda x: x[torch.tensor([3])].cpu(), IndexError, "index 3 is out of bounds"),
        (lambda x: x.item(), RuntimeError, "12 elements"),
        (lambda x: x.to("ingot:1"), RuntimeError, "one ingot device"),
        (lambda x: x.resize_(-2), RuntimeError, "negative"),
        (lambda x: x.resize_(2**55), torch.OutOfMemoryError, "out of memory"),
        (lambda x: x.new_empty(2**43).cpu(), RuntimeError, "memory"),
        (
            lambda x: torch.quantize_per_tensor(x, 1, 0, torch.qint8),
            NotImplementedError,
            "quantized",
        ),
    ],
)
def test_mistake_is_named_and_loses_nothing(device, mistake, kind, message):
    x = put(noise(3, 4), device) * 2
    with pytest.raises(kind, match=message):
        mistake(x)
    assert_same((x + 1).cpu(), noise(3, 4) * 2 + 1)


def test_tensor_whose_storage_was_freed(device):
    x = torch.ones(5, device=device)
    x.untyped_storage().resize_(0)
    for use in (torch.Tensor.cpu, torch.exp, torch.sort):
        with pytest.raises(RuntimeError, match="resized to 0"):
            use(x)


def test_running_out_of_memory_is_survived():
    program = """
import torch, torch_ingot
kept = torch.arange(5, device="ingot") * 2
for make in (lambda n: torch.ones(n, device="ingot"), lambda n: torch.ones(n).to("ingot")):
    try:
        make(30_000_000)[7].item()
    except torch.OutOfMemoryError:
        print(make(1000).sum().item(), kept.tolist())
"""
    run = run_python(program, env={**os.environ, "INGOT_MEMORY_LIMIT": "64MB"})
    assert run.stdout == "1000.0 [0, 2, 4, 6, 8]\n" * 2, run.stderr


@pytest.mark.parametrize("size", [9, 1000])
def test_dropout_refuses_integers(device, size):
    with pytest.raises(RuntimeError, match="can't be cast"):
        torch.dropout(torch.ones(size, dtype=torch.long, device=device), 0.3, True)
