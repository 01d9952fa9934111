"""Redirects torch.device, generators, the factories, and the methods that move tensors.

Modules, storages, default devices and `with torch.device(...)` are built on these.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any

import torch

from torch_ingot import _internals
from torch_ingot._redirect import parameters
from torch_ingot._redirect.asked import make_device, placed
from torch_ingot._redirect.devices import INGOT, Device, redirected
from torch_ingot._redirect.wrapping import Builtin, convert_arguments, replace, stand_in_class

_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_permuted
    empty_quantized empty_strided eye from_file full full_like hamming_window hann_window
    kaiser_window linspace logspace normal ones ones_like rand rand_like randint randint_like randn
    randn_like randperm range scalar_tensor sparse_bsc_tensor sparse_bsr_tensor
    sparse_compressed_tensor sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor tensor
    tril_indices triu_indices zeros zeros_like
"""
_NEW_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"


def patch() -> None:
    replace(torch, "device", stand_in_class(Device, make_device))
    replace(torch, "Generator", stand_in_class(torch.Generator, _generator))
    for owner, names in (
        (torch, _FACTORIES),
        (torch.fft, "fftfreq rfftfreq"),
        (_internals.nested_factories, "nested_tensor"),
    ):
        for name in names.split():
            replace(owner, name, Builtin(owner, name))
    for name in _NEW_METHODS.split():
        replace_method(name, _with_device_keyword(getattr(torch.Tensor, name)))
    convert_arguments(torch.nested, "as_nested_tensor", device=placed)
    for name in ("pin_memory", "is_pinned"):
        replace_method(name, _for_the_accelerator(getattr(torch.Tensor, name)))
    replace_method("to", _to)
    replace_method("cuda", _cuda)
    _internals.parse_to.replace(_parse_to)


def replace_method(name: str, method: Callable[..., Any]) -> None:
    original = getattr(torch.Tensor, name)
    functools.update_wrapper(method, original)
    method.__module__, method.__qualname__ = "torch", f"Tensor.{name}"  # where pickle finds it
    setattr(torch.Tensor, name, method)
    # The parameters of lazy modules accept only the methods that were listed at import.
    if original in _internals.methods_of_lazy_parameters:
        _internals.methods_of_lazy_parameters.append(method)


def _generator(device: Any = "cpu") -> torch.Generator:
    generator: torch.Generator = _internals.Generator(redirected(device))
    return generator


def _with_device_keyword(original: Callable[..., Any]) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = placed(kwargs["device"])
        return original(*args, **kwargs)

    return method


def _for_the_accelerator(original: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: torch.Tensor, device: Any = None) -> Any:
        return original(self) if device is None else original(self, redirected(device))

    return method


_plain_to = torch.Tensor.to
_TEMPORARY = parameters.references_of_a_temporary()


def _to(self: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    # Counted first, since the result's autograd graph holds it too.
    is_temporary = type(self) is torch.nn.Parameter and sys.getrefcount(self) <= _TEMPORARY
    if args:
        moved = _plain_to(self, placed(args[0]), *args[1:], **kwargs)
    else:
        if "device" in kwargs:
            kwargs["device"] = placed(kwargs["device"])
        moved = _plain_to(self, **kwargs)
    if is_temporary and (self.is_cpu, moved.device, moved.dtype) == (True, INGOT, self.dtype):
        return parameters.as_parameter(moved, self.requires_grad)
    return moved


def _cuda(
    self: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any
) -> torch.Tensor:
    if device is not None and torch.device(device).type != "ingot":
        raise RuntimeError("Invalid device, must be cuda device")
    return _plain_to(self, placed("cuda:0"), non_blocking=non_blocking, **kwargs)


@functools.wraps(_internals.parse_to.stock)
def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """Module.to, and libraries that track a module's device, parse their arguments with this."""
    if args:
        args = placed(args[0]), *args[1:]
    elif "device" in kwargs:
        kwargs["device"] = placed(kwargs["device"])
    return _internals.parse_to.stock(*args, **kwargs)  # type: ignore[no-any-return]
