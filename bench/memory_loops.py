"""The loops of peak_memory.py. Each sets up its data, yields, and then does the measured work."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import nn

Loop = Callable[[str], Iterator[None]]
LOOPS: dict[str, Loop] = {}


def loop(function: Loop) -> Loop:
    LOOPS[function.__name__] = function
    return function


def data(device: str, *shape: int) -> torch.Tensor:
    return torch.randn(*shape).to(device)


def mlp(width: int, depth: int) -> nn.Module:
    return nn.Sequential(*[m for _ in range(depth) for m in (nn.Linear(width, width), nn.GELU())])


@loop
def growing_cat(device: str) -> Iterator[None]:
    rows = data(device, 400, 8192)
    yield
    out = rows[:1]
    for t in range(1, len(rows)):
        out = torch.cat([out, rows[t : t + 1]])
    out.sum().item()


@loop
def rounds_over_one_input(device: str) -> Iterator[None]:
    x, w = data(device, 8192, 512), data(device, 512, 8)
    yield
    torch.stack([((x * i) @ w).mean() for i in range(40)]).cpu()


@loop
def rounds_beside_a_large_model(device: str) -> Iterator[None]:
    weights, x, w = data(device, 1 << 28), data(device, 4096, 512), data(device, 512, 8)
    yield
    torch.stack([((x[: 2000 + 20 * i] * weights[i]).tanh() @ w).mean() for i in range(100)]).cpu()


@loop
def gradient_accumulation(device: str) -> Iterator[None]:
    model, x = mlp(32, 12).to(device), data(device, 16, 8192, 32)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    yield
    for batch in x:
        model(batch).square().mean().backward()
    optimizer.step()
    model(x[0]).sum().item()


@loop
def training_with_changing_batches(device: str) -> Iterator[None]:
    model, x = mlp(256, 4).to(device), data(device, 16384, 256)
    optimizer = torch.optim.Adam(model.parameters())
    yield
    losses = []
    for size in torch.randint(1000, len(x), (20,)).tolist():
        loss = model(x[:size]).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    torch.stack(losses).cpu()


@loop
def decoding_with_a_growing_cache(device: str) -> Iterator[None]:
    caches = [data(device, 2, 8, 8, 64, 64) for _ in range(4)]
    x = data(device, 8, 8, 1, 64)
    yield
    for _ in range(200):
        for i, cache in enumerate(caches):
            caches[i] = torch.cat([cache, x.expand(2, -1, -1, -1, -1)], 3)
            keys, values = caches[i]
            x = (x @ keys.mT / 8).softmax(-1) @ values
    x.sum().item()


@loop
def evaluation_of_batches_from_the_host(device: str) -> Iterator[None]:
    model = mlp(512, 2).to(device)
    yield
    with torch.no_grad():
        correct = torch.zeros((), device=device)
        for _ in range(60):
            correct += (model(data(device, 2048, 512)).argmax(1) == 0).sum()
    correct.item()


@loop
def k_means(device: str) -> Iterator[None]:
    x = data(device, 50_000, 64)
    yield
    centres = x[:128].clone()
    for _ in range(15):
        distances = x.square().sum(1, keepdim=True) - 2 * x @ centres.T + centres.square().sum(1)
        members = F.one_hot(distances.argmin(1), len(centres)).float()
        centres = members.T @ x / members.sum(0)[:, None].clamp_min(1)
    centres.cpu()


@loop
def stencil(device: str) -> Iterator[None]:
    u = data(device, 2000, 2000)
    yield
    residuals = []
    for _ in range(60):
        near = u.roll(1, 0) + u.roll(-1, 0) + u.roll(1, 1) + u.roll(-1, 1)
        residuals.append((near / 4 - u).abs().max())
        u = near / 4
    torch.stack(residuals).cpu()


@loop
def unread_metrics(device: str) -> Iterator[None]:
    x, w = data(device, 8192, 512), data(device, 512, 512) / 23
    yield
    metrics = []
    for _ in range(30):
        y = x @ w
        metrics.append((y @ w).std())
        x = y.tanh()
        x[0, 0].item()
    torch.stack(metrics).cpu()


@loop
def a_large_temporary_before_new_data(device: str) -> Iterator[None]:
    x = data(device, 8192, 64)
    yield
    first = (x @ x.T).amax()
    parts = [data(device, 1 << 20) for _ in range(64)]
    (first + sum(part.sum() for part in parts)).item()


@loop
def recurrence(device: str) -> Iterator[None]:
    cell, x = nn.GRUCell(256, 256).to(device), data(device, 100, 256, 256)
    yield
    for _ in range(2):
        state, outputs = None, []
        for step in x:
            state = cell(step, state)
            outputs.append(state)
        torch.stack(outputs).square().mean().backward()
    torch.as_tensor(cell.weight_hh.grad).sum().item()


@loop
def convolutional_training(device: str) -> Iterator[None]:
    layers = [
        m
        for _ in range(4)
        for m in (nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU())
    ]
    model, x = nn.Sequential(*layers).to(device), data(device, 32, 32, 64, 64)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    yield
    for _ in range(4):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    model(x[:1]).sum().item()


@loop
def large_convolutions(device: str) -> Iterator[None]:
    x = data(device, 8, 640, 640, 16).permute(0, 3, 1, 2)
    weight = data(device, 16, 16, 1, 1) / 4
    yield
    y = x
    for _ in range(4):
        y = F.conv2d(y, weight)
    y.sum().item()


@loop
def half_precision_attention(device: str) -> Iterator[None]:
    x = torch.randn(4096, 8, 16, 64, dtype=torch.bfloat16).to(device)
    yield
    for _ in range(2):
        F.scaled_dot_product_attention(x, x, x).amax().item()


@loop
def transformer_training(device: str) -> Iterator[None]:
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model, x = nn.TransformerEncoder(layer, 2).to(device), data(device, 16, 256, 256)
    optimizer = torch.optim.AdamW(model.parameters())
    yield
    for _ in range(3):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    model(x[:1]).sum().item()


@loop
def sorting_between_products(device: str) -> Iterator[None]:
    x = data(device, 4096, 64)
    yield
    total = torch.zeros((), device=device)
    for i in range(4):
        total = total + ((x + i) @ x.T).sort(1).values.cumsum(1).mean()
    total.item()


@loop
def embeddings(device: str) -> Iterator[None]:
    table = nn.Embedding(100_000, 64).to(device)
    optimizer = torch.optim.Adam(table.parameters())
    yield
    for _ in range(6):
        optimizer.zero_grad()
        for _ in range(4):
            heads, tails = torch.randint(100_000, (2, 20_000)).to(device)
            F.softplus((table(heads) * table(tails)).sum(1)).mean().backward()
        optimizer.step()
    table.weight.sum().item()


@loop
def results_that_go_to_the_host(device: str) -> Iterator[None]:
    x = data(device, 8192, 64)
    yield
    (x @ x.T).amax().item()
    kept = [(x[:128] * i @ x.T).cpu() for i in range(64)]
    torch.stack([part.sum() for part in kept]).sum().item()


@loop
def tensors_on_the_host_afterwards(device: str) -> Iterator[None]:
    x = data(device, 8192, 64)
    yield
    (x @ x.T).amax().item()
    torch.ones(1 << 26).sum().item()


@loop
def many_tiny_ops(device: str) -> Iterator[None]:
    x = data(device, 2000)
    yield
    total = x[0]
    for i in range(30_000):
        total = total + (x[: 1 + i % 1999] * 0.5).sin().mean()
    total.item()


@loop
def timed_inference(device: str) -> Iterator[None]:
    model, x = mlp(256, 3).to(device), data(device, 8192, 256)
    yield
    torch.get_device_module(device).synchronize()
    with torch.no_grad():
        for _ in range(30):
            model(x)
    torch.get_device_module(device).synchronize()
