"""Cached bindings, and `ingot cache`. It needs no PyTorch.

The cache's rules are libingot's: see core/base/cache.h and core/base/sweep.h.
"""

import contextlib
import ctypes
import fcntl
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torch_ingot import _native
from torch_ingot._errors import SetupError
from torch_ingot._native import call, core

BINDINGS = "bindings"
KEPT_BINDINGS = 8
KINDS = {
    BINDINGS: "bindings to PyTorch",
    "cpu-1": "compiled CPU kernels",
    "verdicts": "verdicts on GPU kernels",
    "tiles": "tuned GPU kernels",
    "probes": "GPU self-tests",
    "rates": "measured speeds",
}


def roots() -> list[Path]:
    """INGOT_CACHE_DIR, then the default, then a last resort. Kernels go only in the first."""
    paths = (ctypes.c_char * _native.PATH_MAX * _native.CACHE_ROOTS)()
    call(core().ingot_read_cache_roots, paths)
    return list(dict.fromkeys(Path(os.fsdecode(path.value)) for path in paths if path.value))


def is_private(folder: Path) -> bool:
    return bool(core().ingot_cache_is_private(bytes(folder)))


def is_intact(binding: Path) -> bool:
    return bool(core().ingot_cache_has_file(bytes(binding)))


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder of bindings, and be the only one to change it. Raises OSError."""
    call(core().ingot_cache_make_folder, bytes(folder), raises=OSError)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def make_room_for_a_binding(folder: Path) -> None:
    """Under the lock."""
    core().ingot_sweep_bindings(bytes(folder), KEPT_BINDINGS - 1)


@contextlib.contextmanager
def drafting(target: Path) -> Iterator[Path]:
    """Under the lock: gives a path to build at, which becomes `target` if all goes well."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix="binding-draft-") as folder:
        draft = Path(folder, target.name)
        yield draft
        call(core().ingot_cache_add_file, bytes(draft), bytes(target), raises=OSError)


def _measure(folder: Path) -> tuple[int, int]:
    """How many entries it has, and their size in bytes."""
    count, size = ctypes.c_int64(), ctypes.c_int64()
    call(core().ingot_cache_measure, bytes(folder), ctypes.byref(count), ctypes.byref(size))
    return count.value, size.value


def _in_mib(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def show() -> None:
    """`ingot cache`."""
    limit = _in_mib(_native.cache_limit())
    for place, root in enumerate(roots()):
        usage = {kind: _measure(root / kind) for kind in KINDS}
        if place and not any(size for _, size in usage.values()):
            continue
        print(root)
        for kind, (count, size) in usage.items():
            unused = "  not used: another user can write to it"
            remark = unused if size and not is_private(root / kind) else ""
            print(f"  {KINDS[kind]:<24}{count:>7}{_in_mib(size):>12}{remark}")
    print(
        f"The last {KEPT_BINDINGS} bindings are kept, and {limit} of each other kind "
        "(INGOT_CACHE_LIMIT)."
    )


def clear() -> None:
    """`ingot cache clear`. It empties the first folder only, and running programs carry on."""
    root = roots()[0]
    size = sum(_measure(root / kind)[1] for kind in KINDS)
    try:
        with locked(root / BINDINGS) if is_private(root / BINDINGS) else contextlib.nullcontext():
            for kind in KINDS:
                call(core().ingot_cache_clear, bytes(root / kind))
    except OSError as error:
        raise SetupError(f"cannot clear {error.filename}: {error.strerror}") from error
    print(f"Removed {_in_mib(size)} from {root}")
