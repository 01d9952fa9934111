"""What torch.save and pickle write: format version 2, which docs/files.md describes.

Stock PyTorch reads each thing in it as the CPU's. It is spelled in a way that stock never writes,
by which ingot knows its own.
"""

import codecs
import copyreg
import functools
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from torch_ingot import _internals
from torch_ingot._imports import after_import

LOCATION = "ingot:0"
_BEFORE_ADDED_DEVICES = 13  # PyTorch tries its own tagger for them at priority 23

_Device = torch.device  # the redirect replaces that name
_reading = threading.local()


def _is_ours(value: Any) -> bool:
    return bool(value.device.type == "ingot")


# Storages


class _Location(str):
    """Is written as "cpu" in bytes, which PyTorch accepts for the sake of Python 2's files."""

    __slots__ = ()

    def __reduce__(self) -> Any:
        return codecs.encode, ("cpu", "ascii")


_TAG = _Location(LOCATION)


def _decode_tag(text: bytes | str) -> Any:
    """Is given a storage's kind, then its location. A file from Python 2 may have both in bytes."""
    if text in ("storage", b"storage"):
        _reading.is_all_bytes = isinstance(text, bytes)
    elif text == b"cpu" and not getattr(_reading, "is_all_bytes", False):
        return LOCATION
    return _internals.decode_tag.stock(text)


def _write_storage(storage: Any, *args: Any) -> None:
    _internals.write_storage.stock(storage.cpu() if _is_ours(storage) else storage, *args)


def _read_storage(storage: Any, *args: Any) -> Any:
    if not _is_ours(storage):
        return _internals.read_storage.stock(storage, *args)
    on_host = torch.UntypedStorage(storage.nbytes(), device="cpu")
    return storage.copy_(_internals.read_storage.stock(on_host, *args))


def _reduce_tensor(tensor: torch.Tensor, protocol: int) -> Any:
    """Saves a sparse tensor as its members, as the CPU does.

    PyTorch would have it uploaded while loading, which in the older format is before it is read.
    """
    if not _is_ours(tensor) or tensor.layout in (torch.strided, torch.jagged):
        return _internals.reduce_tensor.stock(tensor, protocol)
    parts: tuple[Any, ...]
    if tensor.is_sparse:
        parts = *_internals.coo_members(tensor), tensor.size(), tensor.is_coalesced()
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.size()
    else:
        parts = tensor.ccol_indices(), tensor.row_indices(), tensor.values(), tensor.size()
    return _internals.rebuild_sparse_tensor, (tensor.layout, parts)


# Devices and generators


@functools.wraps(_internals.rebuild_with_state.stock)
def _rebuild(construct: Callable[..., Any], kind: type, args: Any, state: Any) -> Any:
    """PyTorch writes calls of this for tensors only, and allows them under `weights_only`."""
    if kind == _Device:
        return _Device("ingot", args[1] if args[1:] else state)
    return _internals.rebuild_with_state.stock(construct, kind, args, state)


def _reduce_device(device: torch.device) -> Any:
    place = (device.type,) if device.index is None else (device.type, device.index)
    if device.type != "ingot":
        return torch.device, place
    # Stock ignores a state of 0 or None, and "cpu:0" would not equal its tensors' device.
    args, state = (("cpu", device.index), None) if device.index else (("cpu",), device.index)
    return _rebuild, (torch.device, torch.device, args, state)


def _reduce_generator(generator: torch.Generator) -> Any:
    if not _is_ours(generator):
        return generator.__reduce__()
    no_offset = None  # as for the CPU's
    state = generator.initial_seed(), no_offset, generator.get_state()
    return type(generator), (generator.device,), state


def _teach_safetensors(module: ModuleType) -> None:
    """It has a fixed list of device names, so it needs the redirect's help even for "ingot"."""
    from torch_ingot._redirect.safetensors import patch_safe_open

    patch_safe_open(module, lambda device: str(device) in {"ingot", "ingot:0"})


def install() -> None:
    torch.serialization.register_package(
        _BEFORE_ADDED_DEVICES, lambda storage: _TAG if _is_ours(storage) else None, lambda *_: None
    )
    _internals.decode_tag.replace(_decode_tag)
    _internals.write_storage.replace(_write_storage)
    _internals.read_storage.replace(_read_storage)
    _internals.reduce_tensor.replace(_reduce_tensor)
    _internals.rebuild_with_state.replace(_rebuild)
    _internals.forget_safe_globals()
    copyreg.pickle(_Device, _reduce_device)
    copyreg.pickle(_internals.Generator, _reduce_generator)
    for name in ("safetensors", "safetensors.torch"):
        after_import(name, _teach_safetensors)
