"""Options and types of PyTorch's functions that only CUDA's kernels take."""

import functools
import itertools
from typing import Any

import torch

from torch_ingot._redirect.devices import INGOT
from torch_ingot._redirect.wrapping import Builtin, replace

_DRIVERS = frozenset({"gesvd", "gesvdj", "gesvda"})
_WIDER = {torch.float16: torch.float32, torch.complex32: torch.complex64}
_NARROWER = {wide: narrow for narrow, wide in _WIDER.items()}


class _WithoutDriver(Builtin):
    """A driver chooses among cuSOLVER's routines, which all give the same decomposition."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        matrix = args[0] if args else kwargs.get("A")
        if kwargs.get("driver") in _DRIVERS and getattr(matrix, "device", None) == INGOT:
            del kwargs["driver"]
        return self.__wrapped__(*args, **kwargs)


class _Transform(Builtin):
    """An FFT, which takes half precision by computing in single."""

    def __call__(self, /, input: Any, *args: Any, **kwargs: Any) -> Any:  # noqa: A002 (PyTorch's name)
        if (
            not isinstance(input, torch.Tensor)
            or input.dtype not in _WIDER
            or input.device != INGOT
        ):
            return self.__wrapped__(input, *args, **kwargs)
        out = kwargs.pop("out", None)
        wide = self.__wrapped__(input.to(_WIDER[input.dtype]), *args, **kwargs)
        return (
            wide.to(_NARROWER[wide.dtype]) if out is None else out.resize_(wide.shape).copy_(wide)
        )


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
    for kind, rank in itertools.product(("", "i", "r", "ir", "h", "ih"), ("", "2", "n")):
        replace(torch.fft, f"{kind}fft{rank}", _Transform(torch.fft, f"{kind}fft{rank}"))
    for name in ("mm", "bmm", "addmm", "baddbmm"):
        kernel = functools.partial(_product, getattr(torch, name))
        for overload in ("dtype", "dtype_out"):
            torch.library.impl(f"aten::{name}.{overload}", "PrivateUse1", kernel)
