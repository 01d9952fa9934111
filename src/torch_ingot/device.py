"""`torch.ingot`: the device's module, shaped like `torch.cuda` and `torch.mps`.

There is one device, and one stream. Its random numbers come from the CPU's default generator, until
it is seeded on its own.
"""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any

import torch
from torch.accelerator import (
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_accumulated_memory_stats,
    reset_peak_memory_stats,
)

from torch_ingot import _binding, _native
from torch_ingot._random import default_generator

__all__ = [
    "DeviceProperties",
    "Event",
    "Stream",
    "current_allocated_memory",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "driver_allocated_memory",
    "empty_cache",
    "get_amp_supported_dtype",
    "get_device_name",
    "get_device_properties",
    "get_per_process_memory_fraction",
    "get_rng_state",
    "get_rng_state_all",
    "initial_seed",
    "is_available",
    "is_bf16_supported",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "recommended_max_memory",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stats",
    "stream",
    "synchronize",
]

Device = torch.device | str | int | None

_initialized = True  # without this, torch.utils.checkpoint would not save the random state


def _check(device: Device) -> None:
    if device is None or (isinstance(device, int) and device <= 0):
        return
    named = torch.device("ingot", device) if isinstance(device, int) else torch.device(device)
    if named.type != "ingot" or named.index:
        raise ValueError(f"expected the device ingot:0, but got {named}")


def stats() -> dict[str, Any]:
    """The counters since the process started. Reading them runs nothing."""
    return {**_native.counters(), "host_ops": _binding.host_op_counts()}


def synchronize(device: Device = None) -> None:
    """Run all the work whose results are still held or that is being timed, and wait for it."""
    _check(device)
    torch.accelerator.synchronize(0)


# The device


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def _is_in_bad_fork() -> bool:
    return False


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    _check(device)


def get_device_name(device: Device = None) -> str:
    _check(device)
    return "ingot"


@dataclasses.dataclass(frozen=True)
class DeviceProperties:
    """What a library can ask, instead of going by the device's name."""

    name: str
    total_memory: int  # the memory limit, at a fraction of 1
    multi_processor_count: int  # the CPU engine's threads
    engines: tuple[str, ...]  # those open now: a GPU joins once there is enough work for it
    has_unified_memory: bool
    supported_dtypes: frozenset[torch.dtype] = dataclasses.field(repr=False)
    is_batch_size_search_safe: bool  # running out raises OutOfMemoryError, and the device goes on


def get_device_properties(device: Device = None) -> DeviceProperties:
    memory = _native.memory_info()
    dtypes = (value for value in vars(torch).values() if isinstance(value, torch.dtype))
    return DeviceProperties(
        name=get_device_name(device),
        total_memory=memory.total,
        multi_processor_count=torch.get_num_threads(),
        engines=memory.engines(),
        has_unified_memory=memory.is_unified,
        supported_dtypes=frozenset(dtype for dtype in dtypes if not _is_quantized(dtype)),
        is_batch_size_search_safe=True,
    )


def _is_quantized(dtype: torch.dtype) -> bool:
    return str(dtype).startswith("torch.q")


class device(contextlib.nullcontext[None]):  # noqa: N801 (PyTorch's name)
    """A context that selects the device."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        _check(device)


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.float16, torch.bfloat16]


def is_bf16_supported(including_emulation: bool = True) -> bool:  # noqa: ARG001 (PyTorch's name)
    return True


# Streams and events


class Stream(torch.Stream):
    """Another name for the device's one stream."""

    def __new__(cls, device: Device = None, priority: int = 0) -> "Stream":
        _check(device)
        return super().__new__(cls, "ingot", priority=priority)


class _EventType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, torch.Event)


class Event(metaclass=_EventType):
    """A point in the stream. Recording one that has timing enabled runs the work before it."""

    # PyTorch's methods refuse instances of a subclass.
    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,  # noqa: ARG004 (it concerns CUDA graphs)
    ) -> Any:
        return torch.Event(
            "ingot", enable_timing=enable_timing, blocking=blocking, interprocess=interprocess
        )


def current_stream(device: Device = None) -> Stream:
    return Stream(device)


default_stream = current_stream


def set_stream(stream: torch.Stream | None) -> None:
    _check(None if stream is None else stream.device)


def stream(stream: torch.Stream | None) -> device:
    """A context that selects the stream."""
    return device(None if stream is None else stream.device)


# Memory


def empty_cache() -> None:
    """Run the pending work that fits in memory, then give pooled memory back to the system."""
    torch.accelerator.empty_cache()


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The bytes that are free under the memory limit, and that limit."""
    _check(device)
    return torch.accelerator.get_memory_info()


def recommended_max_memory() -> int:
    """INGOT_MEMORY_LIMIT, or its default."""
    return int(_native.memory_info().total)


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Make the memory limit this much of `recommended_max_memory()`, from 0 to 1."""
    _check(device)
    _binding.set_memory_fraction(fraction)


def get_per_process_memory_fraction(device: Device = None) -> float:
    _check(device)
    return float(_native.memory_info().fraction)


current_allocated_memory = memory_allocated
driver_allocated_memory = memory_reserved


# Random numbers


def manual_seed(seed: int) -> None:
    default_generator().manual_seed(int(seed))


def seed() -> None:
    default_generator().seed()


manual_seed_all = manual_seed
seed_all = seed


def initial_seed() -> int:
    return default_generator().initial_seed()


def get_rng_state(device: Device = None) -> torch.Tensor:
    _check(device)
    return default_generator().get_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    _check(device)
    default_generator().set_state(new_state.cpu())


def get_rng_state_all() -> list[torch.Tensor]:
    return [get_rng_state()]


def set_rng_state_all(new_states: Iterable[torch.Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)
