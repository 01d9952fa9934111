"""Runs PyTorch's building blocks one at a time, to find the kernels that most programs need.

A fused kernel is seldom the same in two programs. One op, layer or optimizer that stands alone, as
between two products, is. So each is run on its own in float32, forward and backward.
"""

import functools
import os
from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import torch_ingot
from torch_ingot import _native

_ROWS, _COLUMNS = 256, 512  # enough work to be worth compiling
_IMAGES = 8, 32, 16, 32

_ARITHMETIC = torch.add, torch.sub, torch.mul, torch.div
_FUNCTIONS = torch.exp, torch.log, torch.sqrt, torch.neg, torch.abs, torch.square
_ACTIVATIONS = F.relu, F.leaky_relu, F.elu, F.gelu, F.silu, F.softplus, torch.sigmoid, torch.tanh
_REDUCTIONS = torch.sum, torch.mean, torch.amax, torch.linalg.vector_norm
_OPTIMIZERS = (
    torch.optim.SGD,
    functools.partial(torch.optim.SGD, momentum=0.9),
    torch.optim.Adam,
    torch.optim.AdamW,
    torch.optim.RMSprop,
    torch.optim.Adagrad,
)


def build(output: str) -> Iterator[str]:
    """In a child: yields the reason, if the library cannot be built."""
    torch_ingot.register()
    _native.core().ingot_common_kernels_collect()
    for family in (_moves, _arithmetic, _layers, _optimizers):
        family()
    try:
        _native.call(_native.core().ingot_common_kernels_build, os.fsencode(output))
    except torch_ingot.SetupError as error:
        yield str(error)


def _data(*shape: int) -> Tensor:
    return torch.rand(shape or (_ROWS, _COLUMNS)).to("ingot").requires_grad_()


def _run(function: Callable[..., Tensor], *inputs: object) -> None:
    """A read after each pass keeps it from fusing with the next."""
    result = function(*inputs)
    result.cpu()
    if result.requires_grad:
        leaves = [x for x in inputs if isinstance(x, Tensor) and x.requires_grad]
        leaves += function.parameters() if isinstance(function, nn.Module) else ()
        upstream = torch.empty_like(result, device="cpu").fill_(1).to(result.device)
        for gradient in torch.autograd.grad(result, leaves, upstream):
            gradient.cpu()


def _moves() -> None:
    x, rows = _data(), torch.arange(_ROWS).to("ingot")
    for move in (torch.zeros_like, torch.ones_like, torch.clone, Tensor.half, Tensor.bfloat16):
        _run(move, x)
    _run(lambda x: x.T.contiguous(), x)
    _run(lambda x: x[:, 1:].contiguous(), x)
    _run(lambda x: x.transpose(1, 2).contiguous(), _data(*_IMAGES))
    _run(lambda *parts: torch.cat(parts, 1), x, _data())
    _run(lambda x: x[rows], x)
    _run(F.embedding, rows, x)


def _arithmetic() -> None:
    x = _data()
    for operator in _ARITHMETIC:
        for y in (_data(), _data(_COLUMNS), _data(_ROWS, 1), 0.5):
            _run(operator, x, y)
    for function in (*_FUNCTIONS, *_ACTIVATIONS):
        _run(function, x)
    for reduction in _REDUCTIONS:
        for dim in ((0, 1), 0, 1):
            _run(functools.partial(reduction, dim=dim), x)


def _layers() -> None:
    x, labels = _data(), torch.arange(_ROWS).to("ingot")
    linear = nn.Linear(_COLUMNS, _COLUMNS).to("ingot")
    _run(linear, x)
    for activation in _ACTIVATIONS:
        _run(lambda x, activation=activation: activation(linear(x)), x)
    for layer in (nn.Softmax(1), nn.LogSoftmax(1), nn.Dropout()):
        _run(layer, x)
    for norm in (nn.LayerNorm, nn.RMSNorm, nn.BatchNorm1d):
        _run(norm(_COLUMNS).to("ingot"), x)
    for layout in (torch.contiguous_format, torch.channels_last):
        images = _data(*_IMAGES).detach().contiguous(memory_format=layout).requires_grad_()
        images.cpu()
        for activation in (nn.Identity(), nn.ReLU()):
            block = nn.Sequential(nn.BatchNorm2d(_IMAGES[1]), activation).to("ingot")
            _run(block, images)
            _run(torch.no_grad()(block.eval()), images)
    _run(F.cross_entropy, x, labels)
    for loss in (F.mse_loss, F.binary_cross_entropy_with_logits):
        _run(loss, x, _data().detach())


def _optimizers() -> None:
    for kind in _OPTIMIZERS:
        weights = _data()
        weights.grad = _data().detach()
        optimizer = kind([weights])
        for _ in range(2):  # the first step also makes its state
            optimizer.step()
            weights.cpu()
