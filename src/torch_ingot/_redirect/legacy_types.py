"""Redirects torch.cuda.FloatTensor and its kin, which older programs construct and convert to."""

import functools
import sys
from typing import Any

import torch

from torch_ingot._redirect import asked
from torch_ingot._redirect.devices import INGOT
from torch_ingot._redirect.tensors import replace_method
from torch_ingot._redirect.wrapping import replace, stand_in_class

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")

_dtypes: dict[Any, torch.dtype] = {}  # by each GPU tensor type, and by its names
_plain_type = torch.Tensor.type
_plain_set_default_tensor_type = torch.set_default_tensor_type


def patch() -> None:
    for kind in _KINDS:
        name = f"{kind}Tensor"
        original = getattr(torch.cuda, name)
        for key in (original, f"torch.cuda.{name}", f"torch.mps.{name}"):
            _dtypes[key] = original.dtype
        replace(torch.cuda, name, _tensor_type(original))
        if hasattr(torch.sparse, name):
            sparse = getattr(torch.cuda.sparse, name)
            for key in (sparse, f"torch.cuda.sparse.{name}"):
                _dtypes[key] = original.dtype
            construct = functools.partial(_sparse_tensor, getattr(torch.sparse, name))
            replace(torch.cuda.sparse, name, stand_in_class(sparse, construct))
    replace_method("type", _type)
    replace(torch, "set_default_tensor_type", _set_default_tensor_type)


def _tensor_type(original: Any) -> type:
    dtype = original.dtype

    def construct(*args: Any, **kwargs: Any) -> Any:
        return torch.empty(0, dtype=dtype, device="cuda").new(*args, **kwargs)

    def is_instance(value: Any) -> bool:
        return isinstance(value, torch.Tensor) and (value.device, value.dtype) == (INGOT, dtype)

    return stand_in_class(original, construct, is_instance)


def _sparse_tensor(construct_on_cpu: Any, *args: Any) -> Any:
    on_cpu = (arg.cpu() if isinstance(arg, torch.Tensor) else arg for arg in args)
    return construct_on_cpu(*on_cpu).cuda()


def _type(self: torch.Tensor, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    if dtype in _dtypes:
        gpu = "mps" if str(dtype).startswith("torch.mps") else "cuda"
        return self.to(gpu, _dtypes[dtype], non_blocking, **kwargs)
    result = _plain_type(self, dtype, non_blocking, **kwargs)
    if dtype is None and asked.is_programs(sys._getframe(1)):
        return result.replace(".ingot.", f".{asked.kind()}.")
    return result


def _set_default_tensor_type(tensor_type: Any, /) -> None:
    if tensor_type in _dtypes:
        torch.set_default_dtype(_dtypes[tensor_type])
        torch.set_default_device(INGOT)
    else:
        _plain_set_default_tensor_type(tensor_type)
        torch.set_default_device(None)
