"""The ingot device for PyTorch. Importing this package registers "ingot" and `torch.ingot`."""

import sys
import threading
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from torch_ingot._errors import SetupError
from torch_ingot._tools.compare import this_side
from torch_ingot._torch_version import changes_reported, require_supported_torch

__all__ = ["SetupError", "redirect", "register", "report"]
__version__ = "0.2.0"

_registering = threading.RLock()
_registered = threading.Event()


def register() -> None:
    """Register the device, building the binding if need be. Does nothing the second time."""
    with _registering:
        if not _registered.is_set():
            require_supported_torch()
            with changes_reported():
                _start()
            _registered.set()


def _is_stock_side() -> bool:
    """Whether this is the run on stock PyTorch of `ingot run --compare`, which has no device."""
    return bool((side := this_side()) and side.is_stock)


def _start() -> None:
    side = this_side()
    if side and side.is_stock:
        from torch_ingot._tools.compare import stock

        stock.install(side.device)
    else:
        from torch_ingot._register import register_device

        register_device()
    if side:
        from torch_ingot._tools.compare import notes

        notes.keep(side)


def redirect() -> None:
    """Make "cuda" and "mps" mean ingot from now on, as `ingot run` does, in child processes too."""
    with _registering:
        register()
        if _is_stock_side():
            return
        with changes_reported():
            from torch_ingot._redirect import install

            install()


def report() -> AbstractContextManager[dict[str, Any]]:
    """Print at the end of a `with` block where its time went, as `ingot run --report` does.

    The dictionary that it gives is then filled with what `--report-json` would write.
    """
    register()
    if _is_stock_side():
        return nullcontext({})
    from torch_ingot._tools.block import reported

    return reported()


def _is_command() -> bool:
    """Whether this import is the start of the `ingot` command, which registers when it is ready."""
    if sys.argv[:1] == ["-m"]:  # Python is still looking for the module that it is to run
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m") == __name__
    return any(Path(program).name == "ingot" for program in sys.argv[:1])


if not _is_command():
    register()
