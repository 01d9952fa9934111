"""Tensors that are copied to the host, or seen through their address."""

import ctypes

import pytest
import torch

from helpers import CPU, assert_matches_cpu, assert_same, fetch, noise, put


def test_non_blocking_copies_see_the_values_at_the_call(device):
    pinned = noise(70_000).pin_memory()
    uploaded = pinned.to(device, non_blocking=True)
    pinned.zero_()
    doubled = uploaded * 2
    downloaded = doubled.to(CPU, non_blocking=True)
    pinned.copy_(doubled, non_blocking=True)
    doubled.zero_()
    assert_same([downloaded, pinned], [noise(70_000) * 2] * 2)


def test_host_copies_share_nothing_with_the_device(device):
    array = noise(5).numpy()
    x = torch.as_tensor(array, device=device)
    array[:] = 0
    seen = x.cpu().numpy()
    seen[:] = 1
    x.mul_(2)
    assert_same([x.cpu(), torch.from_numpy(seen)], [noise(5) * 2, torch.ones(5)])
    with pytest.raises(TypeError, match=r"Tensor\.cpu\(\)"):
        x.numpy()


@pytest.mark.filterwarnings("ignore:TypedStorage is deprecated")
@pytest.mark.parametrize(
    "address_of",
    [
        lambda x: x.data_ptr(),
        lambda x: x.const_data_ptr(),
        lambda x: x[1:].const_data_ptr() - 4,
        lambda x: x.untyped_storage().data_ptr(),
        lambda x: x.untyped_storage()[4:].data_ptr() - 4,
        lambda x: x.storage().data_ptr(),
    ],
)
def test_address_shows_pending_and_later_writes(device, address_of):
    x = torch.arange(4.0, device=device) * 2
    earlier = x + 1
    memory = (ctypes.c_float * 4).from_address(address_of(x))
    assert list(memory) == [0, 2, 4, 6]
    x.add_(1)
    assert list(memory) == [1, 3, 5, 7]
    later = x * 10
    memory[0] = -1
    assert [t[0].item() for t in (earlier, later, x)] == [1, 10, -1]
    assert x[2:].data_ptr() == x.untyped_storage().data_ptr() + 8


def test_dlpack_shares_memory(device):
    x = put(noise(3, 4), device) * 2
    shared = torch.from_dlpack(x[1:].t())
    shared.add_(1)
    expected = noise(3, 4) * 2
    expected[1:] += 1
    assert_same(fetch([x, shared], device), [expected, expected[1:].t()])


def test_storage_methods(device):
    def run(dev):
        x = torch.arange(6, dtype=torch.int16, device=dev)
        storage = x.untyped_storage()
        storage.resize_(16)
        storage[12:].fill_(7)
        storage[0] = 9
        storage.byteswap(torch.int16)
        return [
            x.new_empty(0).set_(storage),
            x.new_empty(0).set_(storage[2:8]) + 1,
            x._lazy_clone(),
        ]

    assert_matches_cpu(run, device, rtol=0, atol=0)


def test_resizing_keeps_values_and_views(device):
    def run(dev):
        x = torch.arange(4.0, device=dev) + 1
        view, earlier = x[1:], x * 2
        x.resize_(3, 3)[0] = -1
        torch.sort(put(noise(20), dev), out=(x.resize_(0), torch.empty(0, device=dev).long()))
        return [x, view, earlier]

    assert_matches_cpu(run, device, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint16, torch.uint64, torch.float8_e4m3fn], ids=str)
def test_dtypes_that_the_core_lacks(device, dtype):
    x = torch.arange(5.0, device=device).to(dtype)
    assert x[3].item() == 3
    assert_same(x.clone().to(CPU).float(), torch.arange(5.0))
