"""Keeps `nn.Parameter(...).to(device)` a parameter, as it is where the device is the CPU.

On a GPU the result is a plain tensor, which its module neither trains nor saves. If nothing else
holds the parameter, nothing can tell that the result has taken its place.
"""

import functools
import sys
from typing import Any

import torch
from torch import nn
from torch.utils.weak import WeakIdKeyDictionary

from torch_ingot import _internals

_LOAD_PARAMETERS = ("state_dict", "prefix", "local_metadata", "strict", "missing_keys")
_moved = WeakIdKeyDictionary()


class _Probe(torch.Tensor):
    def count(self, *_args: Any, **_kwargs: Any) -> int:
        return sys.getrefcount(self)


def references_of_a_temporary() -> int:
    """What sys.getrefcount(self) gives in a method, if only the call holds the object."""
    return _Probe().count(None)


def as_parameter(moved: torch.Tensor, requires_grad: bool) -> nn.Parameter:
    _accept_what_a_gpu_accepts()
    parameter = nn.Parameter(moved.detach(), requires_grad)
    _moved[parameter] = True
    return parameter


def _was_moved(parameter: nn.Parameter | None) -> bool:
    return parameter is not None and parameter in _moved


@functools.cache
def _accept_what_a_gpu_accepts() -> None:
    """There, a checkpoint lacks such a tensor, and the program may assign another to its name."""
    stock_assign = nn.Module.__setattr__

    @functools.wraps(stock_assign)
    def assign(module: nn.Module, name: str, value: Any) -> None:
        if isinstance(value, torch.Tensor) and not isinstance(value, nn.Parameter):
            parameters = _internals.own_parameters(module)
            if name in parameters and _was_moved(parameters[name]):
                del parameters[name]
        stock_assign(module, name, value)

    @functools.wraps(_internals.load_module_state.stock)
    def load(module: nn.Module, *args: Any, **kwargs: Any) -> None:
        _internals.load_module_state.stock(module, *args, **kwargs)
        call = dict(zip(_LOAD_PARAMETERS, args, strict=False)) | kwargs
        for name, parameter in _internals.own_parameters(module).items():
            if _was_moved(parameter) and call["prefix"] + name in call["missing_keys"]:
                call["missing_keys"].remove(call["prefix"] + name)

    nn.Module.__setattr__ = assign  # type: ignore[assignment,method-assign]
    _internals.load_module_state.replace(load)
