"""One of the two ranks of test_distributed.py: `two_ranks.py RANK RENDEZVOUS_FILE`."""

import os
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn

import torch_ingot  # noqa: F401 (registers the device)
from helpers import assert_matches_cpu, integers, noise, put

RANK = int(sys.argv[1])
DEVICE = torch.device("ingot")


def collectives(dev):
    def mine():
        return put(noise(4, key=RANK), dev) * 2

    def empty(*shape):
        return torch.zeros(shape, device=dev)

    summed, largest, sent, reduced = mine(), mine(), mine(), mine()
    unread = summed + 1
    work = dist.all_reduce(summed, async_op=True)
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    work.wait()
    dist.broadcast(sent, 1)
    dist.reduce(reduced, 0)
    gathered, joined, share, dealt, mixed = (
        [empty(4), empty(4)],
        empty(8),
        empty(2),
        empty(2),
        empty(4),
    )
    dist.all_gather(gathered, mine())
    dist.all_gather_single(joined, mine())
    dist.reduce_scatter_single(share, mine())
    dist.scatter(dealt, list(mine().chunk(2)) if RANK == 0 else None, 0)
    dist.all_to_all_single(mixed, mine())
    collected = [empty(4), empty(4)]
    dist.gather(mine(), collected if RANK == 1 else None, 1)
    received = empty(4)
    for request in [dist.irecv(received, 1 - RANK), dist.isend(mine(), 1 - RANK)]:
        request.wait()
    dist.barrier()
    results = [unread, summed, largest, sent, gathered, joined, share, dealt, mixed, collected]
    return [*results, received + 1, reduced if RANK == 0 else empty(1)]


def overlapped(dev):
    """Rank 1 joins only after a message that rank 0 sends once its own call has returned."""
    whole, part = put(noise(4, key=RANK), dev) * 2, put(noise(6, key=RANK), dev) * 2
    if RANK == 1:
        dist.recv(torch.zeros(1), 0)
    works = [dist.all_reduce(tensor, async_op=True) for tensor in (whole, part[:3])]
    part[3:] += 1
    if RANK == 0:
        assert not any(work.is_completed() for work in works)
        dist.send(torch.zeros(1), 1)
    doubled = works[0].get_future().then(lambda done: done.value()[0] * 2)
    assert all(work.wait() and work.is_completed() for work in works)
    assert works[0].result()[0] is whole
    return [whole, part, doubled.wait()]


def overlapped_backward():
    """Rank 1 starts its backward pass only when rank 0 has passed its first buckets."""
    layers = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3))).to(DEVICE)
    model = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=1e-5)
    for step in range(3):  # the buckets are final from the second step on
        x = torch.ones(4, device=DEVICE, requires_grad=True)
        loss = model(x).sum()
        if step == 2 and RANK == 0:
            x.register_hook(lambda _: dist.isend(torch.zeros(1), 1).wait() and None)
        elif step == 2:
            dist.recv(torch.zeros(1), 0)
        loss.backward()


def objects(dev):
    gathered, sent = [None, None], [put(noise(2, key=RANK), dev)]
    dist.all_gather_object(gathered, sent[0] * 2)
    dist.broadcast_object_list(sent, 1)
    summed = functional.all_reduce(sent[0] + RANK, "sum", dist.new_group([0, 1]))
    return [gathered, sent, summed + 0]


def normalised(dev):
    """The ranks share a batch unevenly. On the CPU, one layer sees all of it."""
    layer = (nn.SyncBatchNorm if dev == DEVICE else nn.BatchNorm2d)(3).to(dev)
    layer.load_state_dict({"weight": noise(3), "bias": noise(3, key=1)}, strict=False)
    mine = slice(2) if RANK == 0 else slice(2, 5)
    seen = mine if dev == DEVICE else slice(5)
    x = put(noise(5, 3, 4, 2) * 2 + 1, dev).requires_grad_()
    out = layer(x[seen])
    out.backward(put(noise(5, 3, 4, 2, key=2), dev)[seen])
    affine = torch.cat([layer.weight.grad, layer.bias.grad])
    if dev == DEVICE:
        dist.all_reduce(affine)
    return [out if dev == DEVICE else out[mine], x.grad[mine], affine, *layer.buffers()]


def training(dev, **options):
    torch.manual_seed(RANK)
    layers = nn.Embedding(9, 4, sparse=not options), nn.Linear(4, 6), nn.BatchNorm1d(6)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(dev), **options)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(4):
        optimizer.zero_grad()
        model(put(integers(9, 8, key=2 * step + RANK), dev)).tanh().mean().backward()
        optimizer.step()
    return model.state_dict()


dist.init_process_group(init_method=f"file://{sys.argv[2]}", rank=RANK, world_size=2)
assert_matches_cpu(collectives, DEVICE, rtol=0, atol=0)
assert_matches_cpu(overlapped, DEVICE, rtol=0, atol=0)
overlapped_backward()
assert_matches_cpu(objects, DEVICE, rtol=0, atol=0)
assert_matches_cpu(normalised, DEVICE)
assert_matches_cpu(training, DEVICE)
assert_matches_cpu(
    lambda dev: training(dev, gradient_as_bucket_view=True, find_unused_parameters=True), DEVICE
)
model = nn.parallel.DistributedDataParallel(nn.Linear(3, 2).to(DEVICE))
loss = model(torch.ones(3, device=DEVICE)).sum()
dist.barrier()
if RANK == 0:
    with pytest.raises(RuntimeError, match=r"closed|reset"):
        loss.backward()
    with pytest.raises(RuntimeError, match=r"closed|reset"):
        dist.all_reduce(torch.ones(3, device=DEVICE), async_op=True).wait()
print("done", flush=True)
os._exit(0)  # rank 1 is lost without a word
