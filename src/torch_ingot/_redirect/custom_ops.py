"""Redirects the kernels that Python code gives a custom op for "cuda" or "mps"."""

import functools
from typing import Any

from torch.library import Library

from torch_ingot import _binding


def patch() -> None:
    original: Any = Library.impl

    @functools.wraps(original)
    def impl(self: Library, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> None:
        original(self, op_name, fn, dispatch_key, **options)
        key = dispatch_key or self.dispatch_key
        if key in {"CUDA", "MPS"} and self.ns != "aten":
            name = op_name if isinstance(op_name, str) else op_name.name()
            op = f"{self.ns}::{name.rpartition('::')[2]}"
            _binding.admit_gpu_kernel(op, is_for_mps=key == "MPS")

    Library.impl = impl  # type: ignore[method-assign]
