"""Points torch.cuda at torch.ingot, and answers the questions that only a CUDA device is asked."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import torch

from torch_ingot import device as ingot
from torch_ingot._random import default_generator
from torch_ingot._redirect.devices import cuda_is_visible, redirected
from torch_ingot._redirect.wrapping import (
    caller_needs_hardware,
    convert_arguments,
    converting,
    do_nothing,
    replace,
    stand_in_class,
)

# Libraries reach for kernels of their own, such as FlashAttention, from 8.0 on.
_CAPABILITY = (7, 0)

_WITHOUT_EFFECT = {
    torch.cuda: "init ipc_collect set_sync_debug_mode",
    torch.cuda.nvtx: "mark range_pop range_push",
    torch.cuda.profiler: "start stop",
    torch.backends.cuda: "preferred_blas_library preferred_linalg_library",
}


@dataclasses.dataclass(frozen=True)
class _Properties(ingot.DeviceProperties):
    major: int = _CAPABILITY[0]
    minor: int = _CAPABILITY[1]


def patch() -> None:
    for name, replacement in (counterparts(torch.cuda) | _answers()).items():
        for module in (torch.cuda, torch.cuda.memory, torch.cuda.random):
            if name in module.__all__:
                replace(module, name, replacement)
    for module, names in _WITHOUT_EFFECT.items():
        for name in names.split():
            replace(module, name, do_nothing)
    replace(torch.backends.cuda, "is_built", lambda: not caller_needs_hardware())
    convert_arguments(torch.accelerator, "set_device_index", device=redirected)


def counterparts(module: Any) -> dict[str, Any]:
    """Return what torch.ingot has under the names that `module` exports, taking any GPU's name."""
    shared = set(module.__all__) & set(ingot.__all__)
    return {name: _taking_any_gpu(getattr(ingot, name)) for name in shared}


def _taking_any_gpu(original: Callable[..., Any]) -> Callable[..., Any]:
    parameters = inspect.signature(original).parameters
    if "device_index" in parameters:  # positional-only, where torch.cuda's takes `device=`
        return lambda device=None: original(redirected(device))
    if "device" not in parameters:
        return original
    call = converting(original, device=redirected)
    return stand_in_class(original, call) if isinstance(original, type) else call


def _answers() -> dict[str, Any]:
    return {
        "is_available": _is_available,
        "is_initialized": _is_available,
        "device_count": lambda: int(cuda_is_visible() and not caller_needs_hardware()),
        "is_current_stream_capturing": lambda: False,
        "default_generators": (default_generator(),),
        "get_arch_list": lambda: [],  # noqa: PIE807 (it must be a function)
        "get_gencode_flags": lambda: "",
        "get_device_capability": _taking_any_gpu(_capability),
        "get_device_properties": _taking_any_gpu(_properties),
        "utilization": lambda *_, **__: 0,
    }


def _is_available() -> bool:
    return cuda_is_visible() and not caller_needs_hardware()


def _properties(device: Any = None) -> _Properties:
    return _Properties(**vars(ingot.get_device_properties(device)))


def _capability(device: Any = None) -> tuple[int, int]:
    properties = _properties(device)
    return properties.major, properties.minor
