"""Ways to replace PyTorch's functions and classes without breaking code that inspects them."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

from torch_ingot import _internals
from torch_ingot._redirect.asked import placed

# Told that there is a GPU, these go on to call its driver, some of them as they are imported.
_KERNEL_LIBRARIES = frozenset({"bitsandbytes", "torch", "triton"})


def caller_needs_hardware() -> bool:
    """Tell whether the function that asks was called by a library with GPU kernels of its own."""
    module: str = sys._getframe(2).f_globals.get("__name__", "")
    return module.partition(".")[0] in _KERNEL_LIBRARIES


def do_nothing(*_args: Any, **_kwargs: Any) -> None:
    pass


def replace(owner: Any, name: str, replacement: Any) -> None:
    original = getattr(owner, name)
    if isinstance(replacement, FunctionType):
        # Dynamo fails to import if two of PyTorch's names hold the same function.
        replacement = functools.update_wrapper(_copy(replacement), original)
    # TorchScript knows its builtins by their identity.
    if op := _internals.find_script_builtin(original):
        _internals.register_script_builtin(replacement, op)
    setattr(owner, name, replacement)


def replace_in_package(package: ModuleType, name: str, replacement: Any) -> None:
    """Replace a name, also in the module of the package that defines it."""
    original = getattr(package, name)
    # Not isinstance, which makes a deprecated object warn.
    inner = [value for value in vars(package).values() if issubclass(type(value), ModuleType)]
    for module in inner:
        if (
            module.__name__.startswith(f"{package.__name__}.")
            and vars(module).get(name) is original
        ):
            replace(module, name, replacement)
    replace(package, name, replacement)


def _copy(function: FunctionType) -> FunctionType:
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def converting(
    original: Callable[..., Any], **converters: Callable[[Any], Any]
) -> Callable[..., Any]:
    """Pass the named parameters of a Python function, or their defaults, through converters."""
    signature = inspect.signature(original)

    @functools.wraps(original, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        for parameter, convert in converters.items():
            given = call.arguments.get(parameter, signature.parameters[parameter].default)
            call.arguments[parameter] = convert(given)
        return original(*call.args, **call.kwargs)

    return wrapper


def convert_arguments(owner: Any, name: str, **converters: Callable[[Any], Any]) -> None:
    replace(owner, name, converting(getattr(owner, name), **converters))


class Builtin:
    """Stands in for a C function that takes `device=`.

    Unlike a Python function, it does not bind when kept in a class. It equals the original, which
    is what PyTorch hands to `__torch_function__` and what tables of functions are keyed by.
    """

    __wrapped__: Callable[..., Any]

    def __init__(self, module: ModuleType, name: str) -> None:
        functools.update_wrapper(self, getattr(module, name))
        self._path = f"{module.__name__}:{name}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "device" in kwargs:
            kwargs["device"] = placed(kwargs["device"])
        return self.__wrapped__(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._path,)


def stand_in_class(
    original: Any, construct: Callable[..., Any], is_instance: Callable[[Any], bool] | None = None
) -> type:
    """Return a class that passes for `original`, but whose instances come from `construct`."""

    class StandIn(type):
        __call__ = staticmethod(construct)
        __instancecheck__ = staticmethod(is_instance or type.__instancecheck__.__get__(original))
        __subclasscheck__ = staticmethod(type.__subclasscheck__.__get__(original))

        def __new__(cls, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
            if bases:  # a subclass, which derives from the real thing
                return type(name, tuple(original if b == original else b for b in bases), members)
            return super().__new__(cls, name, bases, members)

        def __getattr__(cls, name: str) -> Any:
            return getattr(original, name)

        def __eq__(cls, other: object) -> bool:
            return other is cls or other is original

        def __hash__(cls) -> int:
            return hash(original)

    members = {"__module__": original.__module__, "__doc__": original.__doc__}
    stand_in: type = StandIn(original.__name__, (), members)
    return stand_in
