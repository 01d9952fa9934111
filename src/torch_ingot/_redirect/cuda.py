"""Points torch.cuda at torch.ingot, and answers the questions that only a CUDA device is asked."""

import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any
from uuid import UUID

import torch

from torch_ingot import _internals
from torch_ingot import device as ingot
from torch_ingot._random import default_generator
from torch_ingot._redirect.devices import INGOT, cuda_is_visible, redirected
from torch_ingot._redirect.wrapping import (
    caller_needs_hardware,
    convert_arguments,
    converting,
    replace,
    replace_in_package,
    stand_in_class,
)

# Libraries reach for kernels of their own, such as FlashAttention, from 8.0 on.
_CAPABILITY = (7, 0)
# Programs parse these and compare them with a minimum. Nothing of the kind is installed.
_CUDA_VERSION, _CUDNN_VERSION, _NCCL_VERSION = "12.6", 90500, (2, 21, 5)


@dataclasses.dataclass(frozen=True)
class _Properties(ingot.DeviceProperties):
    """The limits are those that go with the capability."""

    major: int = _CAPABILITY[0]
    minor: int = _CAPABILITY[1]
    gcnArchName: str = "ingot"  # noqa: N815 (PyTorch's name)
    uuid: UUID = dataclasses.field(default=UUID(int=0))
    is_integrated: int = 1
    is_multi_gpu_board: int = 0
    pci_bus_id: int = 0
    pci_device_id: int = 0
    pci_domain_id: int = 0
    clock_rate: int = 0
    memory_clock_rate: int = 0
    memory_bus_width: int = 0
    warp_size: int = 32
    max_threads_per_block: int = 1024
    max_threads_per_multi_processor: int = 2048
    regs_per_multiprocessor: int = 65536
    shared_memory_per_block: int = 48 << 10
    shared_memory_per_block_optin: int = 96 << 10
    shared_memory_per_multiprocessor: int = 96 << 10
    L2_cache_size: int = 6 << 20


def patch() -> None:
    for name, replacement in (counterparts(torch.cuda) | _answers()).items():
        replace_in_package(torch.cuda, name, replacement)
    replace(torch.backends.cuda, "is_built", lambda: not caller_needs_hardware())
    replace(torch.backends.cuda, "cufft_plan_cache", _PlanCache())
    replace(torch.cuda.nccl, "version", lambda: _NCCL_VERSION)
    _internals.cuda_device_index.replace(
        converting(_internals.cuda_device_index.stock, device=_as_index)
    )
    of_streams = {"cuda_stream": 0, "priority": 0, "priority_range": staticmethod(lambda: (0, 0))}
    for name, value in of_streams.items():
        setattr(ingot.Stream, name, value)
    _patch_versions()
    _patch_accelerator()
    _internals.deprecated_flags.update(has_cuda=lambda: True, has_cudnn=lambda: True)


def counterparts(module: Any) -> dict[str, Any]:
    """Return what torch.ingot has under the names that `module` exports, taking any GPU's name."""
    shared = set(module.__all__) & set(ingot.__all__)
    return {name: taking_any_gpu(getattr(ingot, name)) for name in shared}


def taking_any_gpu(original: Callable[..., Any]) -> Callable[..., Any]:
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
        "default_generators": (default_generator(),),
        "get_device_capability": taking_any_gpu(_capability),
        "get_device_properties": taking_any_gpu(_properties),
        "device_of": _DeviceOf,
        "StreamContext": _StreamContext,
        "make_graphed_callables": lambda callables, *_, **__: callables,
    }


class _DeviceOf(contextlib.nullcontext[None]):
    def __init__(self, obj: Any) -> None:  # noqa: ARG002 (PyTorch's name)
        super().__init__()


class _StreamContext(ingot.device):
    def __init__(self, stream: torch.Stream | None) -> None:
        super().__init__(None if stream is None else stream.device)


class _PlanCache:
    """Holds no plans, for any device."""

    size = max_size = 0

    def __getitem__(self, _device: Any) -> "_PlanCache":
        return self

    def clear(self) -> None:
        pass


def _is_available() -> bool:
    return cuda_is_visible() and not caller_needs_hardware()


def _properties(device: Any = None) -> _Properties:
    return _Properties(**vars(ingot.get_device_properties(device)))


def _capability(device: Any = None) -> tuple[int, int]:
    properties = _properties(device)
    return properties.major, properties.minor


def _as_index(device: Any) -> Any:
    return 0 if str(redirected(device)).startswith(INGOT.type) else device


def _patch_versions() -> None:
    class Version(types.ModuleType):
        @property
        def cuda(self) -> str | None:
            built_for: str | None = vars(self)["cuda"]
            return built_for or (None if caller_needs_hardware() else _CUDA_VERSION)

        @cuda.setter
        def cuda(self, version: str | None) -> None:
            vars(self)["cuda"] = version

    torch.version.__class__ = Version
    cudnn = torch.backends.cudnn
    replace(cudnn, "is_available", lambda: not caller_needs_hardware())
    replace(cudnn, "version", lambda: None if caller_needs_hardware() else _CUDNN_VERSION)


def _patch_accelerator() -> None:
    """It is ingot already, but knows only the index 0."""
    accelerator = torch.accelerator
    for name in accelerator.__all__:
        function = getattr(accelerator, name)
        if inspect.isfunction(function):
            for parameter in {"device", "device_index"} & set(
                inspect.signature(function).parameters
            ):
                replace_in_package(
                    accelerator, name, converting(function, **{parameter: _as_index})
                )
    convert_arguments(accelerator.device_index, "__init__", device=_as_index)
    for name in ("Stream", "Event"):
        original = getattr(torch, name)
        replace(torch, name, stand_in_class(original, functools.partial(_on_any_gpu, original)))


def _on_any_gpu(kind: type, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1:  # three numbers would name an existing stream
        args = (redirected(args[0]),)
    elif "device" in kwargs:
        kwargs["device"] = redirected(kwargs["device"])
    return kind(*args, **kwargs)
