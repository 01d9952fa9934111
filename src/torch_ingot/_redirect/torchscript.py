"""Exports torch.jit.script again where PyTorch has hidden it, as it has from 2.16 on.

Pyro 1.9 looks that name up as it is imported, so scvi-tools could not start without it.
"""

import torch

from torch_ingot import _internals


def patch() -> None:
    vars(torch.jit).setdefault("script", _internals.script)
