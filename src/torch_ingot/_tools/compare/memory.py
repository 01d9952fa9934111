"""The memory that a process and its descendants hold together."""

import contextlib
import ctypes
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from torch_ingot._native import ON_MACOS

MAXRSS_UNIT = 1 if ON_MACOS else 1024

_MOST_CHILDREN = 4096
_WORDS_OF_USAGE, _FOOTPRINT = 12, 9  # of rusage_info_v0, from macOS's <sys/resource.h>


def of_family(pid: int) -> int:
    """In bytes, with shared pages counted once. 0 if the system's own peak will say as much."""
    if ON_MACOS:
        return sum(map(_footprint, _family(pid, _children_on_macos)))
    family = list(_family(pid, _children_on_linux().__getitem__))
    return sum(map(_proportional_size, family)) if family[1:] else 0


def _family(pid: int, children_of: Callable[[int], list[int]]) -> Iterator[int]:
    yield pid
    for child in children_of(pid):
        yield from _family(child, children_of)


def _children_on_linux() -> dict[int, list[int]]:
    children = defaultdict(list)
    for folder in Path("/proc").iterdir():
        if folder.name.isdecimal():
            with contextlib.suppress(OSError, IndexError):  # it has ended meanwhile
                parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[1]
                children[int(parent)].append(int(folder.name))
    return children


def _proportional_size(pid: int) -> int:
    try:
        found = re.search(r"\nPss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    except OSError:
        return 0
    return int(found[1]) * 1024 if found else 0


def _children_on_macos(pid: int) -> list[int]:
    pids = (ctypes.c_int * _MOST_CHILDREN)()
    ctypes.CDLL(None).proc_listchildpids(pid, pids, ctypes.sizeof(pids))
    return [child for child in pids if child]


def _footprint(pid: int) -> int:
    """What Activity Monitor shows. Unlike the resident size, it includes the GPU's buffers."""
    usage = (ctypes.c_uint64 * _WORDS_OF_USAGE)()
    ctypes.CDLL(None).proc_pid_rusage(pid, 0, usage)
    return int(usage[_FOOTPRINT])
