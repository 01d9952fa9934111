"""Redirects DataParallel and the functions behind it: every GPU index is the one device."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch.nn.parallel import DataParallel, comm

from torch_ingot._imports import after_import
from torch_ingot._internals import move_inputs
from torch_ingot._redirect.devices import INGOT, redirected
from torch_ingot._redirect.wrapping import convert_arguments, replace


def patch() -> None:
    convert_arguments(
        DataParallel, "__init__", device_ids=lambda _: [INGOT], output_device=redirected
    )
    replace(DataParallel, "scatter", _move_inputs)
    convert_arguments(torch.nn.parallel, "data_parallel", device_ids=lambda _: [0])
    functions = _broadcast, _broadcast_coalesced, _reduce_add, _reduce_add_coalesced, _scatter
    for function in (*functions, _gather):
        replace(comm, function.__name__.removeprefix("_"), function)
    after_import("torch.cuda.comm", lambda copy: vars(copy).update(_names_of(copy)))


def _names_of(module: Any) -> dict[str, Any]:
    return {name: getattr(comm, name) for name in module.__all__}


def _move_inputs(_module: torch.nn.Module, inputs: Any, kwargs: Any, _devices: Any) -> Any:
    """PyTorch's own scatter needs CUDA, even for one device."""
    return move_inputs(inputs, kwargs, INGOT, use_side_stream_for_tensor_copies=False)


def _fill(out: Iterable[torch.Tensor], values: Iterable[torch.Tensor]) -> tuple[torch.Tensor, ...]:
    return tuple(target.copy_(value) for target, value in zip(out, values, strict=True))


def _broadcast(tensor: torch.Tensor, devices: Any = None, *, out: Any = None) -> Any:
    if out is not None:
        return _fill(out, [tensor] * len(out))
    return tuple(tensor.to(INGOT, copy=place > 0) for place in range(len(devices)))


def _broadcast_coalesced(tensors: Sequence[torch.Tensor], devices: Any, *_: Any, **__: Any) -> Any:
    copies = [_broadcast(tensor, devices) for tensor in tensors]
    return [[each[place] for each in copies] for place in range(len(devices))]


def _reduce_add(inputs: Sequence[torch.Tensor], destination: Any = None) -> Any:  # noqa: ARG001
    return sum(inputs[1:], inputs[0].clone())


def _reduce_add_coalesced(inputs: Any, *_: Any, **__: Any) -> Any:
    return tuple(_reduce_add(group) for group in zip(*inputs, strict=True))


def _scatter(  # noqa: PLR0913 (PyTorch's signature)
    tensor: torch.Tensor,
    devices: Any = None,
    chunk_sizes: Any = None,
    dim: int = 0,
    streams: Any = None,  # noqa: ARG001
    *,
    out: Any = None,
) -> Any:
    if out is not None:
        return _fill(out, torch.split(tensor, [target.size(dim) for target in out], dim))
    moved = tensor.to(INGOT)
    return (
        torch.split(moved, list(chunk_sizes), dim)
        if chunk_sizes
        else moved.chunk(len(devices), dim)
    )


def _gather(tensors: Any, dim: int = 0, destination: Any = None, *, out: Any = None) -> Any:
    joined = torch.cat(list(tensors), dim)
    if out is not None:
        return out.copy_(joined)
    return joined.cpu() if str(destination) in {"cpu", "-1"} else joined
