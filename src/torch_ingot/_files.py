"""Tensors that leave the process or PyTorch: checkpoints, pickles, worker processes and DLPack."""

import copyreg
import ctypes
from multiprocessing.reduction import ForkingPickler
from types import ModuleType
from typing import Any

import torch
from torch.multiprocessing.reductions import reduce_storage
from torch.utils.dlpack import DLDeviceType

from torch_ingot import _binding
from torch_ingot._imports import after_import

_StorageBase: Any = torch._C.StorageBase
_stock_reduce_tensor: Any = torch.Tensor._reduce_ex_internal
_stock_dlpack_device = torch.Tensor.__dlpack_device__


def _is_ours(value: Any) -> bool:
    return bool(value.device.type == "ingot")


# Asking a storage for a writable address makes every later op on it run at once. PyTorch does that
# merely to tell storages apart, or to copy them, which these three do without.


def _data_ptr(storage: Any) -> int:
    if _is_ours(storage):
        return _binding.storage_address(storage)
    return int(_StorageBase.data_ptr(storage))


def _write_file(storage: Any, *args: Any) -> None:
    _StorageBase._write_file(storage.cpu() if _is_ours(storage) else storage, *args)


def _set_from_file(storage: Any, *args: Any) -> Any:
    if not _is_ours(storage):
        return _StorageBase._set_from_file(storage, *args)
    on_host = torch.UntypedStorage(storage.nbytes(), device="cpu")
    return storage.copy_(_StorageBase._set_from_file(on_host, *args))


def _byteswap(storage: Any, *args: Any) -> None:
    _StorageBase.data_ptr(storage)  # makes the address real, since PyTorch writes through it
    _StorageBase._byteswap(storage, *args)


def _reduce_tensor(tensor: torch.Tensor, protocol: int) -> Any:
    """Saves a sparse tensor as its members, as the CPU does.

    PyTorch would have it uploaded while loading, which in the older format is before it is read.
    """
    if not _is_ours(tensor) or tensor.layout in (torch.strided, torch.jagged):
        return _stock_reduce_tensor(tensor, protocol)
    parts: tuple[Any, ...]
    if tensor.is_sparse:
        parts = tensor._indices(), tensor._values(), tensor.size(), tensor.is_coalesced()
    elif tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        parts = tensor.crow_indices(), tensor.col_indices(), tensor.values(), tensor.size()
    else:
        parts = tensor.ccol_indices(), tensor.row_indices(), tensor.values(), tensor.size()
    return torch._utils._rebuild_sparse_tensor, (tensor.layout, parts)


def _reduce_device(device: torch.device) -> Any:
    """Every PyTorch parses "privateuseone", and one that has ingot reads it as "ingot"."""
    kind = "privateuseone" if device.type == "ingot" else device.type
    return torch.device, (kind,) if device.index is None else (kind, device.index)


def _upload(contents: bytes) -> Any:
    storage = _StorageBase.from_buffer(contents, dtype=torch.uint8)
    return storage.to(device=torch.device("ingot"))


def _reduce_for_process(storage: torch.UntypedStorage) -> Any:
    """Another process gets a copy, since it has a tape of its own."""
    if not _is_ours(storage):
        return reduce_storage(storage)
    on_host = storage.cpu()
    return _upload, (ctypes.string_at(on_host.data_ptr(), on_host.nbytes()),)


def _dlpack_device(tensor: torch.Tensor) -> Any:
    return (DLDeviceType.kDLExtDev, 0) if _is_ours(tensor) else _stock_dlpack_device(tensor)


def _teach_safetensors(module: ModuleType) -> None:
    """It has a fixed list of device names, so it needs the redirect's help even for "ingot"."""
    from torch_ingot._redirect.safetensors import patch_safe_open

    patch_safe_open(module, lambda device: str(device) in {"ingot", "ingot:0"})


def install() -> None:
    for name in ("safetensors", "safetensors.torch"):
        after_import(name, _teach_safetensors)
    for owner, name, method in (
        (torch.UntypedStorage, "data_ptr", _data_ptr),
        (torch.UntypedStorage, "_write_file", _write_file),
        (torch.UntypedStorage, "_set_from_file", _set_from_file),
        (torch.UntypedStorage, "_byteswap", _byteswap),
        (torch.Tensor, "_reduce_ex_internal", _reduce_tensor),
        (torch.Tensor, "__dlpack_device__", _dlpack_device),
    ):
        setattr(owner, name, method)
    copyreg.pickle(torch.device, _reduce_device)
    ForkingPickler.register(torch.UntypedStorage, _reduce_for_process)
