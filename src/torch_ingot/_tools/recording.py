"""Collects libingot's tallies over a stretch of the program. Stretches may overlap."""

import ctypes
import dataclasses
import enum
import functools
import os
import sysconfig
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch

from torch_ingot import _binding, _native

_ARGUMENTS_MAX = 240  # from observe/tally.h


class Event(enum.IntEnum):
    """ingot_event, from ingot.h."""

    KERNEL = 0
    FALLBACK = 1
    FLUSH = 2
    FORCED_FLUSH = 3
    ELEMENT_READ = 4
    ANOMALY_CHECK = 5


class Place(NamedTuple):
    """A line of Python. If it is in an installed package, the user's own line led to it."""

    file: str
    line: int
    own_file: str
    own_line: int


class Key(NamedTuple):
    event: int
    name: str
    engine: int
    place: Place


@dataclasses.dataclass
class Total:
    count: int = 0
    bytes: int = 0
    seconds: float = 0
    longest_seconds: float = 0  # of one launch or call, which had these sizes or arguments
    sizes: list[int] = dataclasses.field(default_factory=list)
    arguments: str = ""


class _Tally(ctypes.Structure):
    """ingot_tally, from observe/tally.h."""

    _fields_ = (
        ("older", ctypes.c_void_p),
        ("event", ctypes.c_int),
        ("engine", ctypes.c_int),
        ("name", ctypes.c_char_p),
        ("file", ctypes.c_char_p),
        ("own_file", ctypes.c_char_p),
        ("line", ctypes.c_int),
        ("own_line", ctypes.c_int),
        ("count", ctypes.c_int64),
        ("bytes", ctypes.c_int64),
        ("seconds", ctypes.c_double),
        ("longest_seconds", ctypes.c_double),
        ("rank", ctypes.c_int64),
        ("sizes", ctypes.c_int64 * _native.MAX_RANK),
        ("arguments", ctypes.c_char * _ARGUMENTS_MAX),
    )


class Recording:
    """Starts at once. In a forked child it starts again. Only the first may have a trace."""

    def __init__(self, title: str, trace: str | None = None) -> None:
        self.title = title
        find_lines()
        _watch_anomaly_mode()
        self.anomaly_mode: Place | None = None
        with _shared.lock:
            if _shared.running:
                _share_out()
            else:
                _binding.start_observing(trace, title)
            self.begin()
            _shared.running.append(self)

    def begin(self) -> None:
        self.totals: dict[Key, Total] = {}
        self.counters = _native.counters()
        self._started = time.monotonic()

    def stop(self) -> None:
        self.seconds = time.monotonic() - self._started
        with _shared.lock:
            _share_out()
            _shared.running.remove(self)
            if not _shared.running:
                _binding.stop_observing()

    def add(self, key: Key, tally: _Tally) -> None:
        total = self.totals.setdefault(key, Total())
        total.count += tally.count
        total.seconds += tally.seconds
        is_peak = key.event == Event.FLUSH
        total.bytes = max(total.bytes, tally.bytes) if is_peak else total.bytes + tally.bytes
        if tally.longest_seconds >= total.longest_seconds:
            total.longest_seconds = tally.longest_seconds
            total.sizes, total.arguments = tally.sizes[: tally.rank], _text(tally.arguments)


class _Shared:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.running: list[Recording] = []

    def begin_in_child(self) -> None:
        self.lock = threading.RLock()
        for recording in self.running:
            recording.begin()


_shared = _Shared()
os.register_at_fork(after_in_child=_shared.begin_in_child)


@functools.cache
def find_lines() -> None:
    """Tell the binding which code is not the program's."""
    packages = [str(Path(torch.__file__).parent), str(Path(_native.__file__).parent)]
    _binding.find_lines_outside([*packages, sysconfig.get_path("stdlib")])


def present_place() -> Place:
    find_lines()
    line = _binding.present_line()
    return _place(line.file, line.number, line.own_file, line.own_number)


def _share_out() -> None:
    for tally in _take_tallies():
        place = _place(tally.file, tally.line, tally.own_file, tally.own_line)
        key = Key(tally.event, _text(tally.name), tally.engine, place)
        for recording in _shared.running:
            recording.add(key, tally)


def _take_tallies() -> Iterator[_Tally]:
    core = _native.core()
    core.ingot_observe_take.restype = ctypes.c_void_p
    newest = address = core.ingot_observe_take()
    try:
        while address:
            tally = _Tally.from_address(address)
            yield tally
            address = tally.older
    finally:
        core.ingot_tallies_free(ctypes.c_void_p(newest))


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace")


def _place(file: bytes, line: int, own_file: bytes, own_line: int) -> Place:
    # A package's command, which pip has written, is not the user's.
    if _text(own_file).startswith(f"{sysconfig.get_path('scripts')}/"):
        own_file, own_line = b"", 0
    return Place(_text(file), line, _text(own_file), own_line)


@functools.cache
def _watch_anomaly_mode() -> None:
    original = torch.set_anomaly_enabled

    def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
        for recording in _shared.running if enabled else ():
            recording.anomaly_mode = recording.anomaly_mode or present_place()
        original(enabled, check_nan)

    torch.set_anomaly_enabled = set_anomaly_enabled
