"""F.linear_cross_entropy gets the CPU's defaults. On a device that it does not know, it would
accumulate half types in their own precision."""

import functools
from typing import Any

import torch

from torch_ingot._internals import adjust_loss_options


def _as_host(value: Any) -> Any:
    is_ours = getattr(value, "type", None) == "ingot"
    return torch.device("cpu") if is_ours else value


@functools.wraps(adjust_loss_options.stock)
def _adjust_as_on_the_host(*args: Any, **kwargs: Any) -> Any:
    options = {key: _as_host(value) for key, value in kwargs.items()}
    return adjust_loss_options.stock(*map(_as_host, args), **options)


def install() -> None:
    adjust_loss_options.replace(_adjust_as_on_the_host)
