"""Redirects data parallelism: every GPU index is the one device, and NCCL is gloo."""

from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DataParallel, DistributedDataParallel

from torch_ingot._internals import move_inputs
from torch_ingot._redirect.devices import INGOT, redirected
from torch_ingot._redirect.wrapping import caller_needs_hardware, convert_arguments, replace


def patch() -> None:
    convert_arguments(
        DataParallel, "__init__", device_ids=lambda _: [INGOT], output_device=redirected
    )
    replace(DataParallel, "scatter", _move_inputs)
    if not dist.is_available():
        return
    convert_arguments(
        DistributedDataParallel,
        "__init__",
        device_ids=lambda devices: devices and [redirected(device) for device in devices],
        output_device=redirected,
    )
    for name in ("init_process_group", "new_group"):
        convert_arguments(dist, name, backend=_backend, device_id=lambda _: None)
    convert_arguments(dist, "barrier", device_ids=lambda _: None)
    replace(dist, "is_nccl_available", _is_nccl_available)


def _move_inputs(_module: torch.nn.Module, inputs: Any, kwargs: Any, _devices: Any) -> Any:
    """PyTorch's own scatter needs CUDA, even for one device."""
    return move_inputs(inputs, kwargs, INGOT, use_side_stream_for_tensor_copies=False)


def _backend(name: str | None) -> str | None:
    return "gloo" if name is None or "nccl" in name.lower() else name


def _is_nccl_available() -> bool:
    return not caller_needs_hardware() and dist.is_gloo_available()
