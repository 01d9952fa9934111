"""Joins the device's random stream to the CPU's when a program seeds or restores the CPU's."""

import functools

import torch

from torch_ingot import _binding, _internals

_stock_set_state = torch.set_rng_state


@functools.wraps(_internals.seed_added_device.stock)
def _seed_with_the_cpu(_seed: int) -> None:
    """torch.manual_seed and torch.seed call this after they have seeded every GPU."""
    _binding.join_random_streams(always=True)


@functools.wraps(_stock_set_state)
def _set_state(new_state: torch.Tensor) -> None:
    """A program may restore the device's state first, which then differs for a moment."""
    _stock_set_state(new_state)
    _binding.join_random_streams(always=False)


@functools.cache
def default_generator() -> torch.Generator:
    generator: torch.Generator = _internals.Generator("ingot")
    _binding.make_default_generator(generator)
    return generator


def install() -> None:
    _internals.seed_added_device.replace(_seed_with_the_cpu)
    torch.set_rng_state = torch.random.set_rng_state = _set_state
