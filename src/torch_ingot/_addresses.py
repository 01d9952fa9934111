"""Gives programs the real address of a tensor's bytes, wherever PyTorch would give a placeholder.

Whoever has an address may use it at any time, so from then on ops on that storage run at once.
"""

import sys
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from torch_ingot import _binding, _internals

# These ask a storage for its address only to tell it from others, as they save or load a model.
# They get the address that it has now, and it stays lazy.
_COMPARING = frozenset({"accelerate", "huggingface_hub", "safetensors", "torch", "transformers"})

_stock_const_data_ptr = torch.Tensor.const_data_ptr  # type: ignore[attr-defined]
_stock_dlpack_device = torch.Tensor.__dlpack_device__


def _caller_only_compares() -> bool:
    frame: Any = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__") == "torch.storage":
        frame = frame.f_back
    return frame.f_globals.get("__name__", "").partition(".")[0] in _COMPARING


def _data_ptr(storage: Any) -> int:
    if storage.device.type == "ingot" and _caller_only_compares():
        return _binding.storage_address(storage)
    return int(_internals.StorageBase.data_ptr(storage))


def _const_data_ptr(tensor: torch.Tensor) -> int:
    has_own_memory = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if has_own_memory and tensor.device.type == "ingot":
        return tensor.data_ptr()
    return int(_stock_const_data_ptr(tensor))


def _swap_bytes(storage: Any, *args: Any) -> None:
    _internals.StorageBase.data_ptr(storage)  # PyTorch writes through the address that it finds
    _internals.swap_bytes.stock(storage, *args)


def _dlpack_device(tensor: torch.Tensor) -> Any:
    is_ours = tensor.device.type == "ingot"
    return (DLDeviceType.kDLExtDev, 0) if is_ours else _stock_dlpack_device(tensor)


def install() -> None:
    _internals.swap_bytes.replace(_swap_bytes)
    for owner, name, method in (
        (torch.UntypedStorage, "data_ptr", _data_ptr),
        (torch.Tensor, "const_data_ptr", _const_data_ptr),
        (torch.Tensor, "__dlpack_device__", _dlpack_device),
    ):
        setattr(owner, name, method)
