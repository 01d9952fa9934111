"""After a synchronisation a program may be timing its work, which then runs even if unread."""

import pytest
import torch

from helpers import noise, put

ROUNDS = 50
SYNCHRONISATIONS = [
    lambda: torch.ingot.synchronize(),  # noqa: PLW0108 (there is no torch.ingot yet)
    torch.accelerator.synchronize,
    lambda: torch.ingot.current_stream().synchronize(),
    lambda: torch.ingot.Event(enable_timing=True).record(),
]


def backward(x, _out):
    torch.autograd.grad((x.requires_grad_() @ x).sum(), x)


@pytest.mark.parametrize("synchronise", SYNCHRONISATIONS)
@pytest.mark.parametrize(
    "work",
    [
        lambda x, _out: x @ x,
        lambda x, _out: x.sin().cos(),
        lambda x, _out: x.softmax(0).t(),
        lambda x, _out: torch.ones_like(x),
        lambda x, out: torch.mm(x, x, out=out),
        lambda x, out: torch.sin(x, out=out),
        lambda x, out: out.copy_(x),
        lambda x, out: torch.sin(x, out=out).relu_(),
        lambda x, out: out.zero_().add_(x.sin()),
        lambda x, out: torch.cos(x, out=torch.sin(x, out=out)),
        lambda x, out: (out[:256].copy_(x[:256].sin()), out[256:].copy_(x[256:].cos())),
        lambda _x, out: out.zero_(),
        backward,
    ],
)
def test_every_round_runs(device, work, synchronise):
    x, out = put(noise(2, 512, 512), device).unbind()
    x, out = x.clone(), out.clone()
    synchronise()
    before = torch.ingot.stats()
    for _ in range(ROUNDS):
        work(x, out)
    synchronise()
    after = torch.ingot.stats()
    assert after["bytes_written"] - before["bytes_written"] >= ROUNDS * x.nbytes
    launches = [sum(stats["kernels_launched"].values()) for stats in (before, after)]
    assert launches[1] - launches[0] >= ROUNDS


def test_positions_that_pooling_drops_are_not_being_timed(device):
    x = put(noise(4, 8, 1000), device)
    torch.ingot.synchronize()
    written = torch.ingot.stats()["bytes_written"]
    pooled = torch.nn.functional.max_pool1d(x, 2)
    torch.ingot.synchronize()
    assert torch.ingot.stats()["bytes_written"] - written == pooled.nbytes


def test_timed_work_still_fuses_and_takes_little_memory(device):
    x = put(noise(1 << 20), device)
    torch.ingot.synchronize()
    torch.ingot.reset_peak_memory_stats()
    written, in_use = torch.ingot.stats()["bytes_written"], torch.ingot.memory_allocated()
    for _ in range(ROUNDS):
        (x * 2 + 1).tanh()
    torch.ingot.synchronize()
    assert torch.ingot.stats()["bytes_written"] - written == ROUNDS * x.nbytes
    assert torch.ingot.max_memory_allocated() - in_use == x.nbytes
    assert torch.ingot.memory_allocated() == in_use


def test_dropped_work_does_not_run_in_a_program_that_never_synchronises(device):
    x = put(noise(64, 64), device)
    before = torch.ingot.stats()
    for _ in range(ROUNDS):
        x @ x
    after = torch.ingot.stats()
    assert [after[key] - before[key] for key in ("bytes_written", "pending_nodes")] == [0, 0]
