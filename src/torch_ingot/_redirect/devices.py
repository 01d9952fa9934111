"""Which names of devices mean ingot."""

import functools
import os
import re
from typing import Any

import torch

from torch_ingot import _internals, _settings

# torch.device itself is about to be replaced by a stand-in.
Device = torch.device
INGOT = Device("ingot", 0)

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_GPU_NAME = re.compile(r"(?:cuda|mps|ingot)(:[0-9]+)?")


@_internals.constant_for_dynamo
def redirected(device: Any) -> Any:
    """Return ingot for a GPU's name, index or torch.device, and anything else as it is."""
    return _redirected(device) if isinstance(device, (Device, str, int)) else device


@functools.lru_cache(maxsize=64, typed=True)
def _redirected(device: Device | str | int) -> Device | str | int:
    if isinstance(device, int):
        return device if isinstance(device, bool) or device < 0 else INGOT
    match = _GPU_NAME.fullmatch(device if isinstance(device, str) else str(device))
    if not match:
        return device
    name = "ingot:0" if match[1] else "ingot"
    return name if isinstance(device, str) else Device(name)


def means_ingot(device: Any) -> bool:
    return str(redirected(device)) in {"ingot", "ingot:0"}


def cuda_is_visible() -> bool:
    """Programs set this variable while they run, so it is read at every call."""
    return _VISIBLE not in os.environ or _settings.text(_VISIBLE) not in {"", "-1"}
