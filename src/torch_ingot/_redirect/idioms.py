"""Keeps the idioms by which programs test where a tensor is.

The program's own code sees the kind of GPU that it asked for. Libraries see ingot, and take their
paths for the CPU: so `numpy()` works, and a CPU tensor may meet one of the device's.
"""

import ctypes
import gc
import sys
from typing import Any

import torch
from torch.nn.utils.rnn import PackedSequence

from torch_ingot import _binding
from torch_ingot._redirect import asked
from torch_ingot._redirect.devices import INGOT, Device
from torch_ingot._redirect.tensors import replace_method

_true_type = vars(Device)["type"].__get__
_plain_numpy = torch.Tensor.numpy


def patch() -> None:
    _set_on_builtin_class(Device, "type", property(_device_type))
    for kind in ("cuda", "mps"):
        setattr(torch.Tensor, f"is_{kind}", _is_on(kind, getattr(torch.Tensor, f"is_{kind}")))
    for owner in (torch.UntypedStorage, torch.TypedStorage):
        owner.is_cuda = _is_on("cuda", vars(owner)["is_cuda"])  # type: ignore[assignment,method-assign]
    PackedSequence.is_cuda = property(_is_sequence_on_cuda)  # type: ignore[assignment,method-assign]
    replace_method("numpy", _numpy)
    _binding.start_redirect()


def _set_on_builtin_class(owner: type, name: str, value: Any) -> None:
    """Python refuses to, and a tensor's device cannot be of a subclass."""
    (members,) = gc.get_referents(vars(owner))
    members[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def _device_type(device: torch.device) -> str:
    truth: str = _true_type(device)
    if truth != "ingot":
        return truth
    frame = sys._getframe().f_back
    if frame and asked.is_programs(frame) and not asked.names_ingot(frame.f_code):
        return asked.kind(device)
    return truth


def _is_on(kind: str, stock: Any) -> property:
    truth = stock.__get__

    def is_on(value: Any) -> bool:
        frame = sys._getframe().f_back
        if frame and asked.is_programs(frame) and value.device == INGOT:
            return asked.kind() == kind
        return truth(value)  # type: ignore[no-any-return]

    return property(is_on, doc=stock.__doc__)


def _is_sequence_on_cuda(sequence: PackedSequence) -> bool:
    is_ours = sequence.data.device == INGOT and asked.is_programs(sys._getframe(1))
    return is_ours and asked.kind() == "cuda"


def _numpy(self: torch.Tensor, *, force: bool = False) -> Any:
    """Shares the tensor's memory, as on the CPU. With `force` it copies, as on a GPU."""
    has_own_memory = type(self).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    if force or self.device != INGOT or self.layout != torch.strided or not has_own_memory:
        return _plain_numpy(self, force=force)
    if self.requires_grad and torch.is_grad_enabled():
        raise RuntimeError(
            "Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead."
        )
    if self.is_conj() or self.is_neg():
        return _plain_numpy(self, force=True)
    host = torch.empty(0, dtype=self.dtype, device="cpu")
    storage = _binding.lend_storage(self.untyped_storage())
    return _plain_numpy(host.set_(storage, self.storage_offset(), self.shape, self.stride()))
