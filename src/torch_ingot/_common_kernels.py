"""The library of common kernels, which `ingot build` puts beside the binding.

See core/backends/cpu/common.h. _tools/building_blocks.py says which kernels it has.
"""

import ctypes
import sys
import tempfile
from pathlib import Path

from torch_ingot import _cache, _native

_SUFFIX = ".kernels"  # from base/sweep.h
_SETTINGS = {"INGOT_ENGINE": "cpu", "INGOT_TIER": "auto", "INGOT_SYNC": "0", "INGOT_DEBUG": ""}


def use(binding: Path) -> bool:
    """Load the library, if there is one that suits this ingot and this processor."""
    path = binding.with_name(binding.name + _SUFFIX)
    load = _native.core().ingot_common_kernels_use
    load.restype = ctypes.c_bool
    return (binding.parent == _native.LIB or _cache.is_intact(path)) and load(bytes(path))


def ensure(binding: Path) -> None:
    """Build the library if need be. ingot works without it, so a failure is only reported."""
    target = binding.with_name(binding.name + _SUFFIX)
    if use(binding):
        return
    try:
        if binding.parent == _native.LIB:
            with tempfile.TemporaryDirectory(dir=binding.parent) as folder:
                _build(Path(folder, target.name)).replace(target)
        else:
            with _cache.locked(binding.parent):
                if not use(binding):  # another process may have built it meanwhile
                    with _cache.drafting(target) as draft:
                        _build(draft)
    except OSError as error:
        print(f"ingot: the common kernels were not built: {error}", file=sys.stderr)


def _build(output: Path) -> Path:
    from torch_ingot._tools.child import Child

    print("ingot: building the common kernels; this takes a few seconds", file=sys.stderr)
    child = Child("building_blocks.build", output=str(output))
    failures = list(child.run(variables=_SETTINGS))
    if failures or child.crash:
        raise OSError(*failures or [child.crash])
    return output
