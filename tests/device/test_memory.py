"""The memory limit: what is refused and when, what survives, and the calls that describe it."""

import pytest
import torch

from helpers import assert_same, noise, put

MIB = 1 << 20
FLOATS = MIB // 4  # in a MiB


@pytest.mark.parametrize(
    "ask",
    [
        lambda x: x.new_empty(2**50, dtype=torch.uint8),
        lambda x: x.new_zeros(2**48),
        lambda x: torch.randn(2**48, device=x.device),
        lambda x: x.expand(2**48).contiguous(),
        lambda x: x.expand(2**24, 1) + x.expand(1, 2**24),
        lambda x: x.expand(2**24, 1) @ x.expand(1, 2**24),
        lambda x: torch.UntypedStorage(2**50, device=x.device),
        lambda x: torch.ones(1).expand(2**48).to(x.device),
        lambda x: torch.bincount(x.long(), minlength=2**47),
    ],
)
def test_an_absurd_size_is_refused_at_the_call(device, ask):
    x = torch.ones(1, device=device)
    with pytest.raises(torch.OutOfMemoryError, match=r"1\.00 PiB were asked.*in use.*limit is"):
        ask(x)
    assert (x + 1).item() == 2


def test_work_that_cannot_fit_is_refused_without_a_read(device, allow):
    x = put(noise(1024, 4), device)
    allow(10)
    held = [x @ x.T, x @ x.T]
    with pytest.raises(torch.OutOfMemoryError, match="set_per_process_memory_fraction"):
        held.append(x @ x.T)
    assert torch.ingot.memory_stats()["num_ooms"] > 0
    held.pop()
    assert_same(held[0][:9].cpu(), (x @ x.T)[:9].cpu())


def test_a_backward_pass_that_cannot_fit_is_refused_though_nobody_reads_it(device, allow):
    table = put(noise(4 * FLOATS), device).requires_grad_()
    loss = (table * table).sum()
    allow(3)
    with pytest.raises(torch.OutOfMemoryError):
        loss.backward()
    allow(20)
    (table * table).sum().backward()
    assert_same(table.grad.cpu(), 2 * noise(4 * FLOATS))


def test_pending_work_is_run_to_make_room(device, allow):
    allow(8)
    total = torch.zeros((), device=device)
    for _ in range(20):
        total = total + torch.ones(2 * FLOATS).to(device).amax()
    assert total.item() == 20


def test_growing_temporaries_need_no_more_than_on_stock(device, allow):
    x = torch.ones(2048, 2).to(device)
    allow(20)
    tops = [(x[:n] @ x[:n].T).amax() for n in range(1024, 2049, 64)]
    assert torch.stack(tops).tolist() == [2] * 17


def test_cheap_values_still_take_no_memory(device, allow):
    x = put(noise(256, 16), device)
    allow(5)
    distances = (x[:, None] - x[None]).abs().sum(-1)
    torch.testing.assert_close(distances.cpu(), torch.cdist(x.cpu(), x.cpu(), p=1))


def test_the_whole_limit_can_be_used(device, allow):
    allow(8.2)
    assert torch.ones(8 * FLOATS + 1).to(device).amin().item() == 1


def test_a_host_kernel_is_stopped_before_it_allocates(device, allow):
    x = torch.zeros(1, dtype=torch.int64, device=device)
    allow(8)
    with pytest.raises(torch.OutOfMemoryError, match=r"16\.00 MiB were asked"):
        torch.bincount(x, minlength=2 * MIB)
    assert torch.bincount(x.cpu(), minlength=2 * MIB).sum() == 1


def test_the_cache_can_be_emptied_while_too_much_is_held(device, allow):
    allow(8)
    held = [torch.full((3 * FLOATS,), n, dtype=torch.float32, device=device) for n in range(4)]
    with pytest.raises(torch.OutOfMemoryError):
        torch.ingot.synchronize()
    torch.ingot.empty_cache()
    del held[:2]
    torch.ingot.synchronize()
    assert [each[-1].item() for each in held] == [2, 3]


@pytest.mark.parametrize("is_exposed", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda total, wide: total.addmm_(wide, wide[:, :64]),
        lambda total, wide: torch.mm(wide, wide[:, :64], out=total),
        lambda total, wide: total.add_(wide @ wide[:, :64]),
    ],
)
def test_an_update_happens_once_or_is_refused_at_its_call(device, allow, update, is_exposed):
    ballast = torch.ones(6 * FLOATS).to(device)
    total = torch.ones(1024, 64).to(device) - 1
    if is_exposed:
        total.data_ptr()
    allow(2)
    wide = torch.ones(1024, 1024, device=device)
    with pytest.raises(torch.OutOfMemoryError):
        update(total, wide)
    assert not total.any()
    del ballast
    update(total, wide)
    assert total.cpu().unique().tolist() == [1024]


def test_an_update_is_refused_if_a_reader_of_the_old_value_cannot_be_stored(device, allow):
    x = torch.arange(1024.0).to(device)
    ballast = torch.ones(4 * FLOATS).to(device)
    allow(2)
    differences = x[:, None] - x
    with pytest.raises(torch.OutOfMemoryError):
        x.add_(1)
    assert x[1].item() == 1
    del ballast
    assert differences[3, 1].item() == 2


@pytest.mark.parametrize(
    "update",
    [
        lambda x, rows, _: x.addmm_(x[:, :2].clone(), rows),
        lambda x, rows, _: x[None].baddbmm_(x[None, :, :2].clone(), rows[None]),
        lambda x, rows, _: x.addr_(x[:, 0].clone(), rows[0]),
        lambda x, rows, index: x.index_add_(0, index, rows),
        lambda x, rows, index: x.index_put_((index,), rows, accumulate=True),
        lambda x, rows, index: x.scatter_add_(0, index[:, None].expand_as(rows), rows),
        lambda x, rows, index: x.index_copy_(0, index, rows),
        lambda x, rows, _: x.lerp_(rows[0], 0.5).mul_(2).clamp_(max=3),
    ],
)
def test_an_update_needs_no_copy_of_its_tensor(device, allow, update):
    operands = torch.ones(2048, 2048), torch.full((2, 2048), 2.0), torch.tensor([1, 0])
    x, *others = (put(operand, device) for operand in operands)
    allow(3)
    update(x, *others)
    update(*operands)
    assert_same(x.cpu(), operands[0])


def test_adding_rows_to_a_half_table_does_not_widen_the_table(device):
    table = torch.ones(1 << 16, 64, dtype=torch.bfloat16).to(device)
    torch.ingot.empty_cache()
    torch.ingot.reset_peak_memory_stats()
    table.index_add_(0, torch.tensor([1], device=device), table[:1].clone())
    assert table[:2, 0].tolist() == [1, 2]
    assert torch.ingot.max_memory_allocated() - torch.ingot.memory_allocated() < MIB


def test_an_accepted_update_survives_a_lower_limit(device, allow):
    total, wide = torch.zeros(1024, 64).to(device), torch.ones(1024, 1024, device=device)
    total.addmm_(wide, wide[:, :64])
    del wide
    limit = torch.ingot.memory_allocated() + MIB
    torch.ingot.set_per_process_memory_fraction(limit / torch.ingot.recommended_max_memory())
    assert total[0, 0].item() == 1024
    allow(1)


def test_a_refused_copy_keeps_the_old_value(device, allow):
    ballast = torch.ones(4 * FLOATS).to(device)
    allow(1)
    target = torch.full((3 * FLOATS,), 7.0, device=device)
    with pytest.raises(torch.OutOfMemoryError):
        target.copy_(torch.zeros(3 * FLOATS))
    del ballast
    assert target[5].item() == 7


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("fraction", [-0.1, 1.5, float("nan")])
def test_a_bad_fraction_is_named(fraction):
    with pytest.raises(ValueError, match="between 0 and 1"):
        torch.ingot.set_per_process_memory_fraction(fraction)
    assert torch.ingot.get_per_process_memory_fraction() == 1


def test_totals_follow_allocations(device, allow):
    allow(8)
    torch.accelerator.reset_accumulated_memory_stats()
    free, limit = torch.accelerator.get_memory_info()
    kept = [torch.ones(FLOATS).to(device) for _ in range(3)].pop()
    stats = torch.accelerator.memory_stats()
    assert stats["allocated_bytes.all.allocated"] == 3 * kept.nbytes
    assert stats["allocated_bytes.all.freed"] == 2 * kept.nbytes
    assert torch.ingot.mem_get_info() == (free - kept.nbytes, limit)


@pytest.mark.filterwarnings("ignore:.*support is experimental")
def test_properties(device):
    properties = torch.ingot.get_device_properties(device)
    assert properties.total_memory == torch.ingot.mem_get_info()[1]
    assert properties.engines[0] == "cpu"
    assert properties.has_unified_memory or len(properties.engines) > 1
    assert properties.is_batch_size_search_safe
    assert {torch.float64, torch.complex128, torch.bfloat16} <= properties.supported_dtypes
    for dtype in properties.supported_dtypes:
        assert torch.empty(2, dtype=dtype, device=device).dtype == dtype
