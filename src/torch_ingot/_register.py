"""Registers the device with PyTorch: the binding first, then the parts that live in Python."""

import sys

import torch
from torch.utils import backend_registration

from torch_ingot import (
    _addresses,
    _archives,
    _autograd,
    _binding,
    _chunked_loss,
    _compile,
    _device_lists,
    _files,
    _hub_kernels,
    _internals,
    _late_open,
    _lightning,
    _modes,
    _profiler,
    _random,
    _sharing,
    _tools,
)
from torch_ingot._errors import SetupError


def register_device() -> None:
    owner = _internals.added_device_name()
    if owner != "privateuseone":
        raise SetupError(f"PyTorch has room for one added device, and '{owner}' has taken it")
    beside_a_gpu = torch.accelerator.current_accelerator() is not None
    _binding.start()
    backend_registration.rename_privateuse1_backend("ingot")

    from torch_ingot import device

    _internals.register_device_module("ingot", device)
    sys.modules["torch.ingot"] = device
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    _autograd.install(beside_a_gpu=beside_a_gpu)
    for part in (_random, _modes, _addresses, _sharing, _files, _late_open, _archives):
        part.install()
    for part in (_compile, _device_lists, _hub_kernels, _lightning, _chunked_loss):
        part.install()
    if torch.distributed.is_available():
        from torch_ingot import _distributed

        _distributed.install()
    _profiler.install()
    if _tools.requested():
        from torch_ingot._tools import session

        session.start()
