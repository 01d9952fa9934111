"""The cache's folders, the bindings that are kept there, and `ingot cache`. It needs no PyTorch.

libingot fills the other shelves, by the same rules: see core/base/cache.h.
"""

import contextlib
import fcntl
import hashlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torch_ingot import _native, _settings
from torch_ingot._errors import SetupError

BINDINGS = "bindings"
KEPT_BINDINGS = 8
SHELVES = {
    BINDINGS: "bindings to PyTorch",
    "cpu-1": "compiled CPU kernels",
    "verdicts": "verdicts on GPU kernels",
    "probes": "GPU self-tests",
    "rates": "measured speeds",
}
# INGOT_CACHE_DIR may name a folder that holds other things too.
_OUR_NAME = re.compile(r"binding-.*|[0-9a-f]{32}(\.so|\.\w{6})?")


def roots() -> list[Path]:
    """INGOT_CACHE_DIR, then the default, then a last resort. libingot uses only the first."""
    folders = [Path(chosen)] if (chosen := _settings.path("INGOT_CACHE_DIR")) else []
    if not _native.ON_MACOS and (shared := _settings.path("XDG_CACHE_HOME")):
        folders.append(Path(shared, "ingot"))
    elif home := os.environ.get("HOME"):
        folders.append(Path(home, "Library/Caches" if _native.ON_MACOS else ".cache", "ingot"))
    folders.append(Path(os.environ.get("TMPDIR") or "/tmp", f"ingot-{os.geteuid()}").absolute())
    return list(dict.fromkeys(folders))


def is_private(shelf: Path) -> bool:
    """Whether no other user can write to the folder, or put another in its place."""
    try:
        own, root = shelf.stat(), shelf.parent.stat()
    except OSError:
        return False
    others = stat.S_IWGRP | stat.S_IWOTH
    strangers = stat.S_IWOTH if root.st_gid == os.getegid() else others
    return (
        own.st_uid == os.geteuid()
        and not own.st_mode & others
        and root.st_uid in {0, os.geteuid()}
        and bool(root.st_mode & stat.S_ISVTX or not root.st_mode & strangers)
    )


def _digest(file: Path) -> bytes:
    return hashlib.sha256(file.read_bytes()).digest()


def _record(binding: Path) -> Path:
    return binding.with_suffix(".sha256")


def is_intact(binding: Path) -> bool:
    try:
        return is_private(binding.parent) and _record(binding).read_bytes() == _digest(binding)
    except OSError:
        return False


@contextlib.contextmanager
def locked(shelf: Path) -> Iterator[None]:
    """Make the shelf of bindings, and be the only one to change it. Raises OSError."""
    for folder in (shelf.parent, shelf):
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not is_private(shelf):
        raise PermissionError("another user can write to it")
    with (shelf / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def drafting(binding: Path) -> Iterator[Path]:
    """Under the lock: gives a path to build at, which becomes `binding` if all goes well."""
    shelf, prefix = binding.parent, "binding-draft-"
    for abandoned in shelf.glob(f"{prefix}*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=shelf, prefix=prefix) as folder:
        draft = Path(folder, binding.name)
        yield draft
        _record(draft).write_bytes(_digest(draft))
        draft.replace(binding)
        _record(draft).replace(_record(binding))
    by_use = sorted(shelf.glob(f"binding-*.{_native.SUFFIX}"), key=_last_use, reverse=True)
    for old in [other for other in by_use if other != binding][KEPT_BINDINGS - 1 :]:
        old.unlink()
        _record(old).unlink(missing_ok=True)


def _last_use(file: Path) -> float:
    status = file.stat()
    return max(status.st_atime, status.st_mtime)


def _contents(shelf: Path) -> list[Path]:
    try:
        return [path for path in shelf.iterdir() if _OUR_NAME.fullmatch(path.name)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SetupError(f"cannot read {shelf}: {error.strerror}") from error


def _bytes_on_disk(paths: list[Path]) -> int:
    total = 0
    for path in paths:
        with contextlib.suppress(FileNotFoundError):  # a running program may be sweeping
            total += path.lstat().st_blocks * 512
    return total


def _in_mib(size: int) -> str:
    return f"{size / 2**20:.1f} MiB"


def show() -> None:
    """`ingot cache`."""
    limit = _in_mib(_native.cache_limit())
    for place, root in enumerate(roots()):
        shelves = {name: _contents(root / name) for name in SHELVES}
        if place and not any(shelves.values()):
            continue
        print(root)
        for name, paths in shelves.items():
            counted_suffix = f".{_native.SUFFIX}" if name == BINDINGS else ""
            count = sum(path.suffix == counted_suffix for path in paths if path.is_file())
            unused = "  not used: another user can write to it"
            remark = unused if paths and not is_private(root / name) else ""
            print(f"  {SHELVES[name]:<24}{count:>7}{_in_mib(_bytes_on_disk(paths)):>12}{remark}")
    print(
        f"The last {KEPT_BINDINGS} bindings are kept, and {limit} of each other kind "
        "(INGOT_CACHE_LIMIT)."
    )


def clear() -> None:
    """`ingot cache clear`. It empties the first folder only, and running programs carry on."""
    root = roots()[0]
    paths = [path for name in SHELVES for path in _contents(root / name)]
    size = _bytes_on_disk(paths)
    try:
        with contextlib.ExitStack() as stack:
            if is_private(root / BINDINGS):
                stack.enter_context(locked(root / BINDINGS))
            for path in paths:
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    path.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot clear {error.filename}: {error.strerror}") from error
    print(f"Removed {_in_mib(size)} from {root}")
