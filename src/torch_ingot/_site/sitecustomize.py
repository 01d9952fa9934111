"""Arms the redirect in every Python that `ingot run` starts. It costs nothing until `import torch`.

This folder is on PYTHONPATH and must hold nothing else.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

# pathlib would take longer to import than all of this takes to run.
_HERE = os.path.dirname(__file__)  # noqa: PTH120
_PACKAGE = os.path.dirname(_HERE)  # noqa: PTH120


def _load(name: str, file: str) -> ModuleType:
    """Import by location: the program's interpreter may not have ingot on its path."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, f"{_PACKAGE}/{file}")
        if spec is None or spec.loader is None:
            raise ImportError(f"{_PACKAGE} has no {file}")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _redirect(_torch: ModuleType) -> None:
    if "torch_ingot" in sys.modules:
        return  # the package itself is importing PyTorch, and redirects when it is done
    errors = _load("torch_ingot._errors", "_errors.py")
    try:
        _load("torch_ingot", "__init__.py").redirect()
    except errors.SetupError as error:
        # A program that guards `import torch` would swallow an ordinary exception.
        sys.exit(f"ingot: {error}")


def _redirect_if_registered(package: ModuleType) -> None:
    if "torch" in sys.modules:  # it is not when this process is the `ingot` command again
        package.redirect()


def _run_shadowed_sitecustomize() -> None:
    this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


sys.path[:] = [folder for folder in sys.path if folder != _HERE]
_after_import = _load("torch_ingot._imports", "_imports.py").after_import
if "TORCH_INGOT_COMPARE" in os.environ:
    _load("torch_ingot._tools.compare.seeds", "_tools/compare/seeds.py").install(_after_import)
_after_import("torch", _redirect)
_after_import("torch_ingot", _redirect_if_registered)
_run_shadowed_sitecustomize()
