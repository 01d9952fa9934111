"""What must not make the device compute, or stop it from waiting."""

import copy
import io
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from helpers import assert_same, noise, put


def launches():
    return sum(torch.ingot.stats()["kernels_launched"].values())


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.view(-1)[3:].unfold(0, 2, 1).t(),
        lambda x: F.dropout(x, 0.3),
        torch.randn_like,
        torch.clone,
        lambda x: x.double(),
        lambda x: x * torch.tensor(2.0),
        lambda x: x[torch.tensor([1, 0])],
        lambda x: x[0].copy_(x[1]),
        lambda x: x.__setitem__((0, 0), 5.0),
        lambda x: torch.view_as_complex(x.view(-1, 2)).conj().resolve_conj(),
        lambda x: torch._foreach_add_([x], [x]),
        lambda x: torch.ones(3).to(x.device).kthvalue(1),
        copy.deepcopy,
    ],
)
def test_pending_input_stays_pending(device, use):
    x = put(noise(4, 6), device).exp()
    before = launches()
    use(x)
    assert launches() == before


@pytest.mark.parametrize(
    "keep",
    [
        lambda model: torch.save(model.state_dict(), io.BytesIO()),
        lambda model: torch.save(model, io.BytesIO(), _use_new_zipfile_serialization=False),
        pickle.dumps,
        copy.deepcopy,
        lambda model: model.load_state_dict(model.state_dict()),
        lambda model: repr(model.weight),
    ],
)
def test_saving_leaves_the_optimizer_lazy(device, keep):
    model = nn.Linear(3, 2).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    model(put(noise(4, 3), device)).sum().backward()
    keep(model)
    before, host_ops = launches(), torch.ingot.stats()["host_ops"]
    optimizer.step()
    assert launches() == before
    assert torch.ingot.stats()["host_ops"] == host_ops


def test_host_kernel_waits_for_readers_of_what_it_overwrites(device):
    x = put(noise(8), device)
    doubled = x * 2
    x.normal_()
    assert_same(doubled.cpu(), noise(8) * 2)


def test_batch_norm_on_the_host_waits_for_readers_of_its_statistics(device):
    mean, variance = torch.zeros(3, device=device), torch.ones(3, device=device)
    earlier = mean + 1
    torch.batch_norm_update_stats(put(noise(5, 3), device), mean, variance, 1.0)
    assert earlier.tolist() == [1, 1, 1]
    torch.testing.assert_close(mean.cpu(), noise(5, 3).mean(0))


def test_flushing_denormals_affects_only_the_ops_after_it(device):
    small = torch.full((8,), 1e-30).to(device)
    before = small * 1e-10
    assert torch.set_flush_denormal(True)
    try:
        during = small * 1e-10
    finally:
        torch.set_flush_denormal(False)
    assert [bool(x.view(torch.int32).any()) for x in (before, during)] == [True, False]


def test_lowering_the_precision_of_products_affects_only_those_after_it(device):
    x = put(noise(64, 64), device)
    product = x @ x
    torch.set_float32_matmul_precision("medium")
    pending = torch.ingot.stats()["pending_nodes"]
    torch.set_float32_matmul_precision("highest")
    assert pending == 0
    assert_same(product, x @ x)
