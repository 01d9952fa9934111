"""Makes each GPU that the machine lacks mean the device that it has, on stock PyTorch.

A torch.device keeps its type, and is renamed where it is used. No op is wrapped, so the baseline is
as fast as if the program had named that device itself.
"""

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any

import torch
import torch.distributed as dist

from torch_ingot import _internals, _lightning
from torch_ingot._imports import after_import
from torch_ingot._tools.compare import stock_gpu

_BEFORE_CUDA = 19  # PyTorch tries its CUDA loader at priority 20
_OTHER_FACTORIES = """
    empty_like from_file full_like normal ones_like rand_like randint_like randn_like zeros_like
"""
_NEW_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"


def install(target: str) -> None:
    """`target` is "cpu", or the type of the machine's GPU."""
    absent = tuple({"cuda", "mps", "ingot"} - {target})

    def renamed(device: Any) -> Any:
        if type(device) is int:
            return device if target == "cuda" or device < 0 else target
        is_name = isinstance(device, (str, torch.device))
        return target if is_name and str(device).partition(":")[0] in absent else device

    _rename_in_tensors(renamed, may_pin=target != "cpu")
    _rename_in_classes(renamed)
    _rename_in_files(renamed)
    if target != "cuda":
        torch.Tensor.cuda = lambda self, *_, **__: self.to(target)  # type: ignore[method-assign]
        torch.Tensor.record_stream = lambda *_: None  # type: ignore[method-assign]
        _use_gloo()
    if target == "cpu":
        _rename_legacy_types()
    stock_gpu.install(target)
    for name in _lightning.CONNECTORS if target != "mps" else ():
        after_import(name, _give_lightning_cuda)


def _converting(
    original: Any, position: int | None = None, **converters: Callable[[Any], Any]
) -> Any:
    """Convert these keywords where they are given. The first may also come at `position`."""
    first = next(iter(converters.values()))

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if position is not None and len(args) > position:
            args = *args[:position], first(args[position]), *args[position + 1 :]
        if kwargs:
            for name, convert in converters.items():
                if name in kwargs:
                    kwargs[name] = convert(kwargs[name])
        return original(*args, **kwargs)

    # TorchScript knows its builtins by their identity.
    if op := _internals.find_script_builtin(original):
        _internals.register_script_builtin(wrapper, op)
    return wrapper


def _convert(owner: Any, name: str, position: int | None = None, **converters: Any) -> None:
    setattr(owner, name, _converting(getattr(owner, name), position, **converters))


def _rename_in_tensors(renamed: Callable[[Any], Any], may_pin: bool) -> None:
    keywords: dict[str, Any] = {"device": renamed, "pin_memory": lambda wanted: wanted and may_pin}
    factories = _internals.factories() | {getattr(torch, n) for n in _OTHER_FACTORIES.split()}
    for module in (torch, torch.fft):
        for name, value in list(vars(module).items()):
            if isinstance(value, BuiltinFunctionType) and value in factories:
                _convert(module, name, **keywords)
                getattr(module, name).__qualname__ = name  # where pickle finds it
    for name in _NEW_METHODS.split():
        _convert(torch.Tensor, name, **keywords)
    _convert(torch.Tensor, "to", 1, device=renamed)
    _internals.methods_of_lazy_parameters.append(torch.Tensor.to)
    _internals.parse_to.replace(_converting(_internals.parse_to.stock, 0, device=renamed))
    _convert(_internals.DefaultDevice, "__init__", 1, device=renamed)
    if not may_pin:
        torch.Tensor.pin_memory = lambda self, *_, **__: self  # type: ignore[method-assign]


def _rename_in_classes(renamed: Callable[[Any], Any]) -> None:
    generator = torch.Generator
    autocast, scaler = torch.autocast.__init__, torch.amp.GradScaler.__init__

    class AnyGenerator(type(generator)):  # type: ignore[misc]
        __instancecheck__ = staticmethod(lambda value: isinstance(value, generator))
        __call__ = staticmethod(_converting(generator, 0, device=renamed))

    def start_autocast(self: Any, device_type: str, dtype: Any = None, *a: Any, **k: Any) -> None:
        if renamed(device_type) != device_type:
            dtype = dtype or torch.float16  # a GPU's default, and not the CPU's
        autocast(self, renamed(device_type), dtype, *a, **k)

    def start_scaler(self: Any, device: str = "cuda", *args: Any, **kwargs: Any) -> None:
        scaler(self, renamed(device), *args, **kwargs)

    vars(torch)["Generator"] = AnyGenerator("Generator", (generator,), {})
    torch.autocast.__init__ = functools.wraps(autocast)(start_autocast)  # type: ignore[method-assign]
    torch.amp.GradScaler.__init__ = functools.wraps(scaler)(start_scaler)  # type: ignore[method-assign]


def _rename_in_files(renamed: Callable[[Any], Any]) -> None:
    def restore(storage: Any, location: str) -> Any:
        if renamed(location) == location:
            return None
        return torch.serialization.default_restore_location(storage, renamed(location))

    torch.serialization.register_package(_BEFORE_CUDA, lambda _storage: None, restore)
    _convert(torch.jit, "load", 1, map_location=renamed)


def _rename_legacy_types() -> None:
    def renamed(kind: Any) -> Any:
        return kind.replace(".cuda.", ".") if isinstance(kind, str) else kind

    for name in torch.cuda.__all__:
        if name.endswith("Tensor") and hasattr(torch, name):
            setattr(torch.cuda, name, getattr(torch, name))
    _convert(torch.Tensor, "type", 1, dtype=renamed)
    _convert(torch, "set_default_tensor_type", 0, t=renamed)


def _give_lightning_cuda(module: ModuleType) -> None:
    """Its MPS accelerator looks at the machine, and not only at PyTorch."""
    connector = _lightning.connector_in(module)
    _convert(connector, "__init__", accelerator=lambda asked: "cuda" if asked == "mps" else asked)


def _use_gloo() -> None:
    if not dist.is_available():
        return

    def backend(name: str | None) -> str | None:
        return "gloo" if name and "nccl" in name.lower() else name

    def nothing(_devices: Any) -> None:
        return None

    _convert(dist, "init_process_group", 0, backend=backend, device_id=nothing)
    _convert(dist, "new_group", backend=backend, device_id=nothing)
    _convert(dist, "barrier", device_ids=nothing)
    parallel = torch.nn.parallel.DistributedDataParallel
    _convert(parallel, "__init__", 2, device_ids=nothing, output_device=nothing)
