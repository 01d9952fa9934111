"""A script for torchrun that knows nothing of ingot: `data_parallel.py FOLDER BACKEND DEVICE`."""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn

folder, backend, kind = sys.argv[1:]
rank = int(os.environ["LOCAL_RANK"])
if kind == "cuda":
    torch.cuda.set_device(rank)
device = torch.device(kind, rank if kind == "cuda" else None)
dist.init_process_group(backend)

torch.manual_seed(rank)
layers = nn.Sequential(
    nn.Linear(6, 16), nn.LayerNorm(16), nn.GELU(), nn.Dropout(), nn.Linear(16, 3)
)
model = nn.parallel.DistributedDataParallel(layers.to(device), [rank] if kind == "cuda" else None)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)


def accumulate():
    x, labels = torch.randn(8, 6).to(device), torch.randint(3, (8,)).to(device)
    nn.functional.cross_entropy(model(x), labels).backward()


for _ in range(10):
    optimizer.zero_grad()
    with model.no_sync():
        accumulate()
    accumulate()
    optimizer.step()
result = {"weights": layers.state_dict(), "device": str(layers[0].weight.device)}
torch.save(result, f"{folder}/{rank}.pt")
dist.destroy_process_group()
