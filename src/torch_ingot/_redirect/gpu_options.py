"""Options of PyTorch's functions that only CUDA's kernels take."""

import functools
from typing import Any

import torch

from torch_ingot._redirect.devices import INGOT
from torch_ingot._redirect.wrapping import Builtin, replace

_DRIVERS = frozenset({"gesvd", "gesvdj", "gesvda"})


class _WithoutDriver(Builtin):
    """A driver chooses among cuSOLVER's routines, which all give the same decomposition."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        matrix = args[0] if args else kwargs.get("A")
        if kwargs.get("driver") in _DRIVERS and getattr(matrix, "device", None) == INGOT:
            del kwargs["driver"]
        return self.__wrapped__(*args, **kwargs)


def _product(multiply: Any, *args: Any, out: torch.Tensor | None = None, **factors: Any) -> Any:
    """With `out_dtype`, which comes last."""
    *added, left, right, dtype = args
    is_widened = dtype == torch.float32 and left.dtype in {torch.float16, torch.bfloat16}
    if left.dtype != right.dtype or not (is_widened or dtype == left.dtype):
        raise RuntimeError(
            "out_dtype must be that of both matrices, or float32 for half types, but it is "
            f"{dtype} for {left.dtype} and {right.dtype}"
        )
    return multiply(*(tensor.to(dtype) for tensor in (*added, left, right)), out=out, **factors)


def patch() -> None:
    for name in ("svd", "svdvals"):
        replace(torch.linalg, name, _WithoutDriver(torch.linalg, name))
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        kernel = functools.partial(_product, getattr(torch, name))
        for overload in ("dtype", "dtype_out"):
            torch.library.impl(f"aten::{name}.{overload}", "PrivateUse1", kernel)
