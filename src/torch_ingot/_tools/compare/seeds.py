"""Gives both sides the same random numbers, where the program does not choose a seed itself.

_site/sitecustomize.py loads this file at start-up, so that the program's own seeds come later.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType

_SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}


def install(after_import: Callable[[str, Callable[[ModuleType], object]], None]) -> None:
    side = json.loads(os.environ["TORCH_INGOT_COMPARE"])

    def seed(module: ModuleType) -> None:
        with contextlib.suppress(OSError):  # a process may outlive the comparison, and its folder
            turn = _take_turn(side["folder"], module.__name__)
            seeder = getattr(module, _SEEDERS[module.__name__], None)
            if seeder:  # the program may have a module of that name
                seeder(zlib.crc32(turn.encode(), side["seed"]))

    for name in _SEEDERS:
        after_import(name, seed)


def _take_turn(folder: str, library: str) -> str:
    """Processes must not draw the same numbers, so the nth of each side gets the nth seed."""
    rank = os.environ.get("RANK", "").replace("/", "")
    for number in itertools.count():
        turn = f"seed-{library}-{rank}-{number}"
        with contextlib.suppress(FileExistsError):
            os.close(os.open(f"{folder}/{turn}", os.O_CREAT | os.O_EXCL))
            break
    return turn
