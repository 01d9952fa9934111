"""Redirects torch.distributed: every GPU index is the one device, and NCCL is gloo."""

from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch.distributed import device_mesh
from torch.nn.parallel import DistributedDataParallel

from torch_ingot._redirect.devices import redirected
from torch_ingot._redirect.wrapping import (
    caller_needs_hardware,
    convert_arguments,
    converting,
    replace,
    replace_in_package,
)


def patch() -> None:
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
    convert_arguments(dist, "is_backend_available", backend=_backend)
    convert_arguments(dist, "barrier", device_ids=lambda _: None)
    convert_arguments(DistributedDataParallel, "register_comm_hook", hook=_unchecked)
    convert_arguments(device_mesh.DeviceMesh, "__init__", device_type=redirected)
    make_mesh = converting(device_mesh.init_device_mesh, device_type=redirected)
    replace_in_package(dist, "init_device_mesh", make_mesh)
    replace(dist, "is_nccl_available", _is_nccl_available)


def _unchecked(hook: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch refuses the hooks of these names without NCCL, though gloo has bfloat16 too."""
    if getattr(hook, "__name__", "") not in {"bf16_compress_hook", "bf16_compress_wrapper_hook"}:
        return hook
    return lambda state, bucket: hook(state, bucket)  # noqa: PLW0108 (it is for the name)


def _backend(name: str | None) -> str | None:
    is_for_gpus = name is None or any(word in name.lower() for word in ("nccl", "cuda:", "mps:"))
    return "gloo" if is_for_gpus else name


def _is_nccl_available() -> bool:
    return not caller_needs_hardware() and dist.is_gloo_available()
