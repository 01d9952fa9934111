"""Points torch.mps at torch.ingot."""

import torch

from torch_ingot import device as ingot
from torch_ingot._internals import deprecated_flags
from torch_ingot._redirect.cuda import counterparts
from torch_ingot._redirect.wrapping import caller_needs_hardware, replace, replace_in_package


def patch() -> None:
    answers = {
        "is_available": _is_available,
        "set_per_process_memory_fraction": _set_memory_fraction,
    }
    for name, replacement in (counterparts(torch.mps) | answers).items():
        replace_in_package(torch.mps, name, replacement)
    for name in ("is_available", "is_built"):
        replace(torch.backends.mps, name, _is_available)
    replace(torch.backends.mps, "is_macos_or_newer", lambda *_: not caller_needs_hardware())
    replace(torch.backends.mps, "is_macos13_or_newer", lambda *_: not caller_needs_hardware())
    replace(torch.backends.mps, "get_name", ingot.get_device_name)
    replace(torch.backends.mps, "get_core_count", _core_count)
    deprecated_flags["has_mps"] = lambda: True


def _set_memory_fraction(fraction: float) -> None:
    """MPS takes up to 2, and 0 for no limit. Neither lifts ingot's own."""
    ingot.set_per_process_memory_fraction(1 if fraction == 0 or 1 < fraction <= 2 else fraction)


def _core_count() -> int:
    return ingot.get_device_properties().multi_processor_count


def _is_available() -> bool:
    return not caller_needs_hardware()
