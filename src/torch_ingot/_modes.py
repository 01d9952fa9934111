"""Runs the pending work before a program changes how the CPU computes, which it must not affect."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from torch_ingot import _binding, _internals


def _after_pending_work(change: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(change)
    def changed(*args: Any, **kwargs: Any) -> Any:
        if args[:1] != ("cuda",):  # cuDNN's flags are set at every step by some programs
            _binding.run_pending_work()
        return change(*args, **kwargs)

    return changed


def install() -> None:
    torch.set_flush_denormal = _after_pending_work(torch.set_flush_denormal)
    for setter in (_internals.set_matmul_precision, _internals.set_precision_of_backend):
        setter.replace(_after_pending_work(setter.stock))
