"""Redirects the storages' constructors, and the methods that move them."""

from typing import Any

import torch

from torch_ingot._redirect.devices import INGOT, redirected
from torch_ingot._redirect.wrapping import convert_arguments, replace, stand_in_class

_plain_new = torch.UntypedStorage.__new__


def patch() -> None:
    torch.UntypedStorage.__new__ = staticmethod(_new)  # type: ignore[method-assign,assignment]
    for owner in (torch.UntypedStorage, torch.TypedStorage):
        convert_arguments(owner, "to", device=redirected)
        for name in ("pin_memory", "is_pinned"):
            convert_arguments(owner, name, device=redirected)
        replace(owner, "cuda", _to_ingot)
    replace(torch.UntypedStorage, "mps", _to_ingot)
    for name in torch.cuda.__all__:
        if name.endswith("Storage"):
            replace(torch.cuda, name, _storage_type(getattr(torch.cuda, name)))


def _new(kind: type, *args: Any, **kwargs: Any) -> Any:
    if "device" in kwargs:
        kwargs["device"] = redirected(kwargs["device"])
    return _plain_new(kind, *args, **kwargs)


def _to_ingot(self: Any, device: Any = None, non_blocking: bool = False) -> Any:  # noqa: ARG001
    return self.to(device=INGOT, non_blocking=non_blocking)


def _storage_type(original: Any) -> type:
    def construct(*args: Any, **kwargs: Any) -> Any:
        place = {} if "wrap_storage" in kwargs else {"device": INGOT}
        return torch.TypedStorage(*args, dtype=original.dtype, **place, **kwargs)

    def is_instance(value: Any) -> bool:
        is_typed = isinstance(value, torch.TypedStorage)
        return is_typed and (value.device, value.dtype) == (INGOT, original.dtype)

    return stand_in_class(original, construct, is_instance)
