"""Redirects autocast and gradient scaling, which name a device type and default to "cuda"."""

from typing import Any

import torch

from torch_ingot._redirect.devices import redirected
from torch_ingot._redirect.wrapping import Builtin, convert_arguments, replace

_ACCESSORS = (
    "is_autocast_enabled",
    "set_autocast_enabled",
    "get_autocast_dtype",
    "set_autocast_dtype",
)


class _AutocastState(Builtin):
    """A getter or setter whose first argument is the device type."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if args and isinstance(args[0], str):
            device_type, *values = args
        else:
            device_type, values = kwargs.pop("device_type", "cuda"), list(args)
        return self.__wrapped__(redirected(device_type), *values, **kwargs)


def patch() -> None:
    convert_arguments(torch.autocast, "__init__", device_type=redirected)
    convert_arguments(torch.amp.GradScaler, "__init__", device=redirected)
    for name in ("custom_fwd", "custom_bwd"):
        convert_arguments(torch.amp, name, device_type=redirected)
    for name in _ACCESSORS:
        replace(torch, name, _AutocastState(torch, name))
    replace(torch, "get_autocast_gpu_dtype", lambda: torch.get_autocast_dtype("ingot"))
    replace(torch, "set_autocast_gpu_dtype", lambda dtype: torch.set_autocast_dtype("ingot", dtype))
