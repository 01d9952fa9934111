"""Adds ingot where PyTorch's Python keeps a list of the devices that it knows."""

import functools
from types import ModuleType
from typing import Any

import torch

from torch_ingot import _internals
from torch_ingot._imports import after_import


def _teach_flex_attention(module: ModuleType) -> None:
    validate = _internals.flex_device_check(module)

    def check(query: torch.Tensor, *others: Any) -> None:
        if query.device.type != "ingot":
            validate.stock(query, *others)

    validate.replace(check)


def _teach_jagged_attention(module: ModuleType) -> None:
    """Its fused kernels are CUDA's alone, and a program may allow no other."""
    choose = _internals.jagged_kernel_chooser(module)

    def chosen(query: torch.Tensor, *others: Any) -> Any:
        is_ours = query.device.type == "ingot"
        return module.SDPBackend.MATH if is_ours else choose.stock(query, *others)

    choose.replace(chosen)


def _teach_associative_scan() -> None:
    """Its pointwise mode is a hint for a kernel of Inductor's. The other gives the same result."""
    stock = _internals.associative_scan.stock

    @functools.wraps(stock)
    def scan(
        combine_fn: Any, xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
    ) -> Any:
        tensors = [leaf for leaf in _internals.leaves(xs) if isinstance(leaf, torch.Tensor)]
        if combine_mode == "pointwise" and tensors and tensors[0].device.type == "ingot":
            combine_mode = "generic"
        return stock(combine_fn, xs, dim, reverse, combine_mode)

    _internals.associative_scan.replace(scan)


def _teach_sharded_random(module: ModuleType) -> None:
    """DTensor would take the generator for CUDA's, and set its offset. It is the CPU's kind."""
    find = _internals.sharded_random_device(module)
    find.replace(lambda kind: None if kind == "ingot" else find.stock(kind))


def install() -> None:
    after_import("torch.nn.attention.flex_attention", _teach_flex_attention)
    after_import(_internals.JAGGED_ATTENTION, _teach_jagged_attention)
    after_import(_internals.SHARDED_RANDOM, _teach_sharded_random)
    _teach_associative_scan()
    # It would use a caching allocator of pinned memory without asking whether there is one.
    _internals.empty_host_cache.replace(lambda: None)
