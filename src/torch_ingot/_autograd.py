"""Keeps the backward pass on the thread that asks for it, and working on a machine's own GPU.

PyTorch would hand it to a thread of the device's own. That doubles the cost of a small backward
pass, starts a second team of OpenMP threads, and makes autograd unusable in a forked child.
"""

from typing import Any

import torch

from torch_ingot import _binding, _internals


def _tensors_among(roots: Any) -> list[torch.Tensor]:
    return [root for root in roots if isinstance(root, torch.Tensor)]


class _CallingThreadEngine(_internals.Engine):  # type: ignore[misc]
    """PyTorch's switch is per thread, so it is set on every call."""

    def run_backward(self, tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if _binding.devices_have_mixed():
            _binding.carry_gradients_across(_tensors_among(tensors))
        threaded = _internals.backward_uses_threads()
        _internals.set_backward_uses_threads(False)
        try:
            return super().run_backward(tensors, *args, **kwargs)
        finally:
            _internals.set_backward_uses_threads(threaded)


class _EngineBesideAGpu(_CallingThreadEngine):
    """PyTorch's engine serves one accelerator, and prefers ingot to MPS or CUDA."""

    def run_backward(self, tensors: Any, grad_tensors: Any, *args: Any, **kwargs: Any) -> Any:
        if _binding.admit_other_accelerators(_tensors_among(tensors)) and len(tensors) == 1:
            # A lone root takes a short cut, which compares its stream with its node's.
            spare = torch.zeros((), device="cpu", requires_grad=True)
            tensors, grad_tensors = (*tensors, spare), (*grad_tensors, spare.detach())
        try:
            return super().run_backward(tensors, grad_tensors, *args, **kwargs)
        except RuntimeError as error:
            if _internals.MISSING_STREAM not in str(error):
                raise
            raise RuntimeError(
                "PyTorch's backward pass serves one accelerator, which is ingot once torch_ingot "
                "is imported, and this pass runs on another. Start it with backward() or "
                "torch.autograd.grad() on tensors, use the device 'ingot', or do not import "
                "torch_ingot"
            ) from error


def install(*, beside_a_gpu: bool) -> None:
    _internals.engine.replace(_EngineBesideAGpu() if beside_a_gpu else _CallingThreadEngine())
    _internals.set_backward_uses_threads(False)  # for TorchScript, which bypasses that object
