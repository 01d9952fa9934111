"""The short everyday patterns that sweep.py times, and what a case is."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

Call = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    name: str
    set_up: Callable[[str], Call]  # for a device; the random seed is the same for each
    exact: Call | None = None  # stock's result in double precision, for where its own is far off


DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "u8": torch.uint8,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "bool": torch.bool,
    "c64": torch.complex64,
}
SIDE = 700


def values(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return torch.randn(shape, dtype=dtype)
    return torch.randint(0, 2 if dtype == torch.bool else 100, shape).to(dtype)


# The names that a pattern may use.
INPUTS: dict[str, Callable[[torch.dtype], Any]] = {
    "x": lambda dtype: values(dtype, SIDE, SIDE),
    "y": lambda dtype: values(dtype, SIDE, SIDE),
    "positive": lambda dtype: values(dtype, SIDE, SIDE).abs() + 1,
    "row": lambda dtype: values(dtype, SIDE),
    "flat": lambda dtype: values(dtype, SIDE * SIDE),
    "points": lambda dtype: values(dtype, 100_000, 3),
    "table": lambda dtype: values(dtype, 20_000, 32),
    "images": lambda dtype: values(dtype, 8, 32, 40, 40),
    "photos": lambda dtype: values(dtype, 4, 200, 200, 3),
    "signals": lambda dtype: values(dtype, 16, 32, 1000),
    "frames": lambda dtype: values(dtype, 30_000, 3, 3),
    "heads": lambda dtype: values(dtype, 10_000, 4, 16),
    "boxes": lambda dtype: values(dtype, 50_000, 4),
    "tokens": lambda dtype: values(dtype, 16, 128, 256),
    "wide": lambda dtype: values(dtype, 4, 50_000),
    "small": lambda dtype: values(dtype, 32, 64),
    "filters": lambda dtype: values(dtype, 32, 32, 3, 3),
    "pieces": lambda dtype: [values(dtype, 16) for _ in range(500)],
    "numbers": lambda dtype: [values(dtype) for _ in range(500)],
    "mask": lambda _: torch.rand(SIDE, SIDE) < 0.5,
    "rare": lambda _: torch.rand(SIDE, SIDE) < 0.01,
    "rows": lambda _: torch.randint(SIDE, (SIDE,)),
    "order": lambda _: torch.randperm(SIDE),
    "places": lambda _: torch.rand(SIDE, SIDE).argsort(1),
    "bins": lambda _: torch.randint(SIDE, (SIDE * SIDE,)),
    "ids": lambda _: torch.randint(20_000, (20_000,)),
    "owners": lambda _: torch.randint(1000, (100_000,)),
}
HOST_INPUTS = {"host": INPUTS["x"]}


def write_rows(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    for i in range(200):
        target[i] = source[i]
    return target


def gradient(function: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    x = x.detach().requires_grad_()
    result = function(x)
    return torch.autograd.grad(result, x, result.detach())[0]


HELPERS = {"torch": torch, "F": torch.nn.functional, "write_rows": write_rows, "gradient": gradient}

# Each expression, with the dtypes of its inputs.
PATTERNS = {
    "x + y": "f32 f64 bf16 u8 i16 i64 c64",
    "x * y": "f16 i8 c64",
    "x / y": "c64",
    "x + y.T": "f32 f64 u8",
    "x[:, ::2] * 2": "f32 f64 u8",
    "x.T.contiguous()": "f32 f64 bf16 u8 c64",
    "x.clone()": "f32 u8 bool c64",
    "x.flip(1)": "f32 u8",
    "x.roll(3, 1)": "f32",
    "x.tril()": "f32 bool",
    "x.abs()": "i8 c64",
    "x.exp()": "f32 f64 c64",
    "x.sin()": "f32 f64",
    "x.cos()": "f64",
    "x.tanh()": "f32 f64",
    "x.erf()": "f32 f64",
    "x.expm1()": "f64",
    "x.sigmoid()": "f64 bf16",
    "positive.log()": "f64",
    "positive.log1p()": "f64",
    "positive.sqrt()": "f32 f64",
    "positive.lgamma()": "f64",
    "positive ** 1.7": "f32 f64",
    "2 ** x": "f32",
    "x % 3": "f32 f64 i32 i64",
    "x // 7": "f32 f64 u8 i32 i64",
    "x // positive": "i16 i64",
    "F.gelu(x)": "f32 f64 bf16",
    "F.softplus(x)": "f64",
    "x & y": "bool u8",
    "~x": "bool",
    "x > y": "f32 f64 u8 i64",
    "x.clamp(10, 50)": "u8 i16",
    "torch.where(mask, x, y)": "f32 u8",
    "x.float()": "f64 bf16 u8 i64 bool",
    "x.long()": "f32",
    "x.bfloat16()": "f32",
    "torch.zeros_like(x)": "f32 u8",
    "x.sum()": "f64 bf16 u8 i64 bool c64",
    "x.sum(0)": "f32 f64 bool",
    "x.any()": "bool",
    "x.all(1)": "bool",
    "x.max()": "f32 f64 u8 i64",
    "x.amax(0)": "f32 u8",
    "x.max(1)": "f32 i64",
    "x.argmax(0)": "f32",
    "x.var(0)": "f32 f64",
    "x.softmax(0)": "f32 f64",
    "x.cumsum(1)": "f32",
    "points.sum(1)": "f32",
    "points.mean(0)": "f32",
    "points.norm(dim=1)": "f32 f64",
    "points.argmax(1)": "f32",
    "points.softmax(1)": "f32",
    "points - points[0]": "f32 f64",
    "points * points[:, :1]": "f32",
    "points[:, [2, 0]]": "f32",
    "torch.cat([points, points], 1)": "f32",
    "torch.stack([flat, flat], 1)": "f32",
    "photos.permute(0, 3, 1, 2).contiguous()": "f32 u8",
    "photos.flip(3)": "u8",
    "photos.float() / 255": "u8",
    "images.contiguous(memory_format=torch.channels_last)": "f32 bf16",
    "images.mean((2, 3))": "f32",
    "F.max_pool2d(images, 2)": "f32",
    "F.max_pool1d(signals, 2)": "f32",
    "F.max_pool1d(signals, 5, 1)": "f32",
    "F.max_pool1d(signals, 3, 2, 1)": "f32",
    "F.max_pool1d(signals, 4)": "f32",
    "F.max_pool1d(signals, 25)": "f32",
    "F.max_pool1d(signals, 25, 1, 12)": "f32",
    "F.max_pool1d(signals, 1000)": "f32",
    "signals.unfold(2, 9, 1).mean(3)": "f32",
    "gradient(lambda t: F.max_pool1d(t, 4), signals)": "f32",
    "F.avg_pool1d(signals, 4)": "f32",
    "row.repeat_interleave(500)": "f32",
    "x[rows]": "f32 u8",
    "x[:, rows]": "f32",
    "x.index_select(1, rows)": "f32",
    "x.gather(1, places)": "f32 i64",
    "row[bins]": "f32",
    "row.index_select(0, bins)": "f32",
    "table[ids]": "f32",
    "F.embedding(ids, table)": "f32 bf16",
    "F.one_hot(rows)": "i64",
    "x.scatter(1, places, y)": "f32",
    "x.scatter_add(1, places, y)": "f32",
    "x.scatter_add(0, places, y)": "f32",
    "row.scatter_add(0, bins, flat)": "f32 i64",
    "row.index_add(0, bins, flat)": "f32 f64",
    "row.index_put((bins,), flat, accumulate=True)": "f32",
    "table.index_add(0, ids, table)": "f32 bf16",
    "points[:1000].index_add(0, owners, points)": "f32",
    "x.index_add(1, rows, y)": "f32",
    "x.index_copy(0, order, y)": "f32",
    "gradient(lambda t: F.embedding(ids[:256], t), table)": "f32",
    "gradient(lambda t: t[ids], table)": "f32",
    "x[mask]": "f32",
    "x[rare]": "f32",
    "x.masked_fill(mask, 0)": "f32 u8",
    "mask.nonzero()": "bool",
    "(x > 2).nonzero()": "f32",
    "torch.where(flat == 5)": "i64",
    "torch.stack(pieces)": "f32",
    "torch.cat(pieces)": "f32",
    "torch.stack(numbers)": "f32",
    "torch.stack(x.unbind(1))": "f32",
    "torch.stack([piece.sum() for piece in pieces])": "f32",
    "(x + y).cpu()": "f32",
    "x.to('cpu', copy=True)": "f32",
    "[x[i].to('cpu', copy=True) for i in range(200)]": "f32",
    "[row[i].item() for i in range(200)]": "f32",
    "row.tolist()": "f32",
    "host.to(x.device, copy=True)": "f32",
    "write_rows(x, host)": "f32",
    "write_rows(x, y)": "f32",
    "x @ row": "f32 f64",
    "points @ points[:3]": "f32",
    "torch.outer(row, row)": "f32",
    "x.add_(y)": "f32 bf16 u8",
    "x.neg()": "f16",
    "x.relu()": "f32 bf16 f16",
    "x.half()": "f32 f64",
    "x.to(torch.uint8)": "i64 bool",
    "x.int()": "i64",
    "(x * 255).clamp(0, 255).to(torch.uint8)": "f32",
    "x[::2, ::2].contiguous()": "f32 u8",
    "x[1:] - x[:-1]": "f32 i16",
    "x.diagonal().sum()": "f32",
    "x.repeat(2, 2)": "f32 u8",
    "F.pad(x, (1, 1, 1, 1))": "f32 u8 bf16",
    "F.pad(images, (1, 1, 1, 1))": "f32",
    "F.silu(x)": "f32 bf16",
    "F.layer_norm(table, (32,))": "f32 f64 bf16",
    "F.group_norm(images, 8)": "f32 bf16",
    "F.batch_norm(images, None, None, training=True)": "f32 bf16",
    "F.batch_norm(table, None, None, training=True)": "f32 f64",
    "F.layer_norm(x.T, x.shape[1:])": "f32",
    "x[:, ::2].softmax(1)": "f32 bf16",
    "x.T.softmax(1)": "f32",
    "gradient(lambda t: F.max_pool2d(t, 2), images)": "f32 bf16 f16",
    "F.normalize(table)": "f32",
    "F.cross_entropy(x, rows)": "f32 f64",
    "F.mse_loss(x, y)": "f32 bf16",
    "F.dropout(x, 0.1)": "f32",
    "x.log_softmax(1)": "f32 bf16",
    "gradient(lambda t: t.softmax(1), x)": "f32 f16",
    "gradient(lambda t: t.gather(1, places), x)": "f32",
    "gradient(lambda t: t.max(1).values, x)": "f32",
    "gradient(lambda t: t[:, 3:9], x)": "f32",
    "gradient(F.gelu, x)": "f32 f64",
    "positive.digamma()": "f32 f64",
    "x.lgamma()": "f32",
    "x ** 4": "f32 f64",
    "x.sum(1)": "f32 i32 bf16",
    "x.mean()": "f32 f16",
    "x.min()": "i32 i16",
    "x.amin(1)": "f32 i32 u8",
    "x.argmax()": "f32 i64",
    "x.argmax(1)": "f32 u8",
    "x.norm()": "f32 f64",
    "x.count_nonzero()": "f32 bool",
    "x.isnan().any()": "f32",
    "torch.equal(x, x.clone())": "f32",
    "(x == y).float().mean()": "i64",
    "flat.dot(flat)": "f32 f64",
    "table.sum(1)": "f32",
    "table.sum(0)": "f32 bf16",
    "table[:, :8].sum(1)": "f32",
    "table[:, :5] * 2": "f32",
    "table[:, 0] + table[:, 1]": "f32",
    "points.max(0)": "f32",
    "points.T.contiguous()": "f32",
    "photos.float().mean(3)": "u8",
    "photos.mean((0, 1, 2))": "f32",
    "photos * photos[0, 0, 0]": "f32 u8",
    "images.permute(0, 2, 3, 1).reshape(-1, 32)": "f32",
    "images.flip(3)": "f32",
    "images[:, :, ::2, ::2].contiguous()": "f32",
    "images.repeat_interleave(2, 3)": "f32",
    "images.transpose(1, 2).contiguous()": "f32 bf16",
    "torch.cat([images, images], 1)": "f32 bf16",
    "torch.cat(table.split(8, 1), 0)": "f32",
    "points[owners]": "f32",
    "points.index_select(0, owners)": "f32",
    "x[rows, order]": "f32",
    "x.gather(0, places)": "f32 u8",
    "x.gather(1, places[:, :1])": "f32",
    "torch.zeros_like(x).scatter_(1, rows[:, None], 1)": "f32",
    "x.index_put_((order,), y)": "f32",
    "x.masked_fill_(rare, 0)": "f32",
    "torch.arange(x.numel(), device=x.device)": "f32",
    "x.sort(1)": "f32",
    "x.topk(5)": "f32",
    "x.angle() + x.real": "c64",
    "x.conj() * y": "c64",
    "frames + frames.mT": "f32 f64",
    "frames * frames[:, :1]": "f32",
    "frames * frames[:, :, :1]": "f32",
    "frames.sum(1)": "f32",
    "frames.sum(2)": "f32",
    "frames.mT.contiguous()": "f32",
    "frames @ frames": "f32 f64",
    "frames @ frames[:, :, :1]": "f32",
    "frames.diagonal(0, 1, 2).sum(1)": "f32",
    "frames.tril()": "f32",
    "frames[:, :2, :2].contiguous()": "f32",
    "heads * heads[:, :, :1]": "f32",
    "heads.softmax(1)": "f32",
    "heads.mean(1)": "f32",
    "heads.transpose(1, 2).contiguous()": "f32 bf16",
    "heads[:, :, :8] * heads[:, :, 8:]": "f32",
    "torch.cat([-heads[..., 8:], heads[..., :8]], -1)": "f32 bf16",
    "heads + heads[:, :1]": "f32",
    "heads.amax(1)": "f32",
    "boxes[:, 2:] - boxes[:, :2]": "f32",
    "(boxes[:, 2:] - boxes[:, :2]).prod(1)": "f32",
    "boxes.flip(1)": "f32",
    "boxes.cumsum(1)": "f32",
    "boxes.max(1)": "f32",
    "torch.stack(boxes.unbind(1), 1)": "f32",
    "tokens.mT.contiguous()": "f32 f16",
    "tokens.mean(1)": "f32 bf16",
    "tokens.cumsum(1)": "f32",
    "wide.softmax(1)": "f32 bf16",
    "wide.argmax(1)": "f32 bf16",
    "wide.topk(50)": "f32",
    "wide.softmax(1).multinomial(1)": "f32",
    "wide.sum(0)": "f32 i32",
    "wide.T.contiguous()": "f32 u8",
    "wide.max(0)": "f32",
    "wide.cumsum(0)": "f32",
    "small + 1": "f32 i64",
    "small.sum(1)": "f32",
    "small.softmax(1)": "f32",
    "small.T.contiguous()": "f32",
    "small @ small.T": "f32",
    "small.argmax(1)": "f32",
    "torch.cat([small, small])": "f32",
    "F.conv2d(images, filters, padding=1)": "f32 f64",
    "F.conv2d(images, filters[:, :1], padding=1, groups=32)": "f32",
    "F.conv1d(signals, filters[:, :, 0])": "f32",
    "images.amax((2, 3))": "f32",
    "filters.flip(2, 3)": "f32",
    "filters.transpose(0, 1).contiguous()": "f32",
    "photos[..., 0] * 0.3 + photos[..., 1] * 0.6": "f32 u8",
    "photos[:, ::2, ::2].contiguous()": "f32 u8",
    "photos.flip(2)": "f32 u8",
    "photos.transpose(1, 2).contiguous()": "f32 u8",
    "photos.amax(3)": "u8",
    "F.max_pool1d(signals, 8)": "f32 f64",
    "F.max_pool1d(signals, 16, 8)": "f32",
    "F.max_pool1d(signals, 9, 1, 4)": "f32",
    "x.aminmax()": "f32 u8",
    "x.mean(1)": "f64 c64 f16",
    "heads.index_add(0, ids[:10000] // 2, heads)": "f32",
    "row @ x": "f32 f64 bf16",
    "x[:4] @ x": "f32 f64",
    "table.T @ table[:, 0]": "f32",
    "x.T.cpu() + 1": "f32",
}
OPTIMIZERS = ("SGD", "Adam", "ASGD", "Adafactor")


def set_up_pattern(expression: str, dtype: torch.dtype, device: str) -> Call:
    code = compile(f"lambda: {expression}", expression, "eval")
    words = set("".join(c if c.isalnum() else " " for c in expression).split())
    names = {name: make(dtype) for name, make in INPUTS.items() if name in words}
    names = tree_map_only(torch.Tensor, lambda tensor: tensor.to(device), names)
    names |= {name: make(dtype) for name, make in HOST_INPUTS.items() if name in words}
    call: Call = eval(code, names | HELPERS)
    return call


def set_up_optimizer(name: str, device: str) -> Call:
    parameters = [torch.randn(shape).to(device) for shape in [(16, 16), (16,)] * 30]
    for parameter in parameters:
        parameter.grad = torch.randn(parameter.shape).to(device)
    optimizer = getattr(torch.optim, name)(parameters)
    return lambda: (optimizer.step(), parameters)[1]


def patterns() -> Iterator[Case]:
    for expression, dtypes in PATTERNS.items():
        for dtype in dtypes.split():
            yield Case(f"{expression} {dtype}", partial(set_up_pattern, expression, DTYPES[dtype]))
    for name in OPTIMIZERS:
        yield Case(f"{name} on small tensors f32", partial(set_up_optimizer, name))
