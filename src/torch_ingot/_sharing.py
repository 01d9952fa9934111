"""Shares tensors between processes, by moving their storage onto a shared storage of the CPU."""

import threading
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from torch_ingot import _binding, _internals

_stock_share = torch.UntypedStorage.share_memory_
_stock_is_shared = torch.UntypedStorage.is_shared
_Device = torch.device  # the redirect replaces that name

_hosts: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # by ingot storage
# A storage that arrives twice is one storage, so that PyTorch can tell which tensors overlap.
_by_address: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_moving = threading.RLock()  # a queue pickles on a thread of its own


def _host_of(storage: Any) -> Any:
    """None unless it is shared. Resizing a storage gives it other memory."""
    host = _hosts.get(storage)
    is_current = host is not None and _binding.storage_address(storage) == host.data_ptr()
    return host if is_current else None


def _move(storage: Any, host: Any) -> Any:
    _binding.share_storage(storage, host)
    _hosts[storage], _by_address[host.data_ptr()] = host, storage
    return storage


def _share(storage: Any) -> Any:
    if storage.device.type != "ingot":
        return _stock_share(storage)
    with _moving:
        if storage.nbytes() and _host_of(storage) is None:
            _move(storage, _internals.new_shared_storage(storage.nbytes()))
    return storage


def _is_shared(storage: Any) -> bool:
    if storage.device.type != "ingot":
        return _stock_is_shared(storage)
    return not storage.nbytes() or _host_of(storage) is not None


def _receive(host: Any) -> Any:
    with _moving:
        known = None if host is None else _by_address.get(host.data_ptr())
        if known is not None and _host_of(known) is not None:
            return known
        storage = torch.UntypedStorage(0, device="ingot")
        return storage if host is None else _move(storage, host)


def _reduce_storage(storage: Any) -> Any:
    if storage.device.type != "ingot":
        return _internals.reduce_storage(storage)
    return _receive, (_host_of(_share(storage)),)


def _device(kind: str, index: int | None) -> torch.device:
    """Unpickling a call of this imports ingot, in a worker that has not done so yet."""
    return _Device(kind) if index is None else _Device(kind, index)


def _reduce_device(device: torch.device) -> Any:
    return _device if device.type == "ingot" else torch.device, (device.type, device.index)


def install() -> None:
    for name, method in (("share_memory_", _share), ("is_shared", _is_shared)):
        setattr(torch.UntypedStorage, name, method)
    ForkingPickler.register(torch.UntypedStorage, _reduce_storage)
    ForkingPickler.register(_Device, _reduce_device)
