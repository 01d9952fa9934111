"""Finds and loads libingot, without importing PyTorch."""

import ctypes
import functools
import sys
from pathlib import Path
from typing import Any

from torch_ingot._errors import SetupError

LIB = Path(__file__).with_name("lib")
ON_MACOS = sys.platform == "darwin"
SUFFIX = "dylib" if ON_MACOS else "so"
ENGINE_COUNT, MAX_RANK = 3, 8
PATH_MAX, CACHE_ROOTS = 1024, 3  # from base/settings.h


class _Stats(ctypes.Structure):
    """ingot_stats, from ingot.h."""

    _fields_ = (
        ("ops_recorded", ctypes.c_int64),
        ("flushes", ctypes.c_int64),
        ("plans_built", ctypes.c_int64),
        ("compiles", ctypes.c_int64),
        ("kernels_launched", ctypes.c_int64 * ENGINE_COUNT),
        ("bytes_read", ctypes.c_int64),
        ("bytes_written", ctypes.c_int64),
        ("pending_nodes", ctypes.c_int64),
        ("live_buffers", ctypes.c_int64),
        ("bytes_allocated", ctypes.c_int64),
        ("peak_bytes_allocated", ctypes.c_int64),
        ("bytes_reserved", ctypes.c_int64),
        ("peak_bytes_reserved", ctypes.c_int64),
        ("kernels_refused", ctypes.c_int64),
        ("waits", ctypes.c_int64),
        ("multiply_adds", ctypes.c_double * ENGINE_COUNT),
        ("plans_resized", ctypes.c_int64),
    )


class Line(ctypes.Structure):
    """ingot_line, from ingot.h."""

    _fields_ = (
        ("file", ctypes.c_char * 1024),
        ("own_file", ctypes.c_char * 1024),
        ("number", ctypes.c_int),
        ("own_number", ctypes.c_int),
    )


class MemoryInfo(ctypes.Structure):
    """ingot_memory_info, from ingot.h."""

    _fields_ = (
        ("total", ctypes.c_int64),
        ("fraction", ctypes.c_double),
        ("ever_allocated", ctypes.c_int64),
        ("ever_reserved", ctypes.c_int64),
        ("is_unified", ctypes.c_bool),
        ("used_by", ctypes.c_bool * ENGINE_COUNT),
    )

    def engines(self) -> tuple[str, ...]:
        name_of = core().ingot_engine_name
        return tuple(name_of(engine).decode() for engine, used in enumerate(self.used_by) if used)


def core_library() -> Path:
    """The path of libingot."""
    library = LIB / f"libingot.{SUFFIX}"
    for path in (library, LIB / "ingot.h"):
        if not path.is_file():
            raise SetupError(
                f"{path} is missing: run `make` in a checkout, or reinstall torch-ingot"
            )
    return library


def load(path: Path, mode: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path), mode)
    except OSError as error:
        raise SetupError(f"cannot load {path}: {error}") from error


@functools.cache
def core() -> ctypes.CDLL:
    """libingot. Its symbols are global, which is how the binding finds them."""
    library = load(core_library(), ctypes.RTLD_GLOBAL)
    library.ingot_engine_name.restype = ctypes.c_char_p
    library.ingot_cache_is_private.restype = library.ingot_cache_has_file.restype = ctypes.c_bool
    return library


def call(function: Any, *arguments: Any, raises: type[Exception] = SetupError) -> None:
    """Call a function of libingot that returns an error."""
    library = core()
    function.restype = ctypes.c_void_p
    library.ingot_error_message.restype = ctypes.c_char_p
    if error := ctypes.c_void_p(function(*arguments)):
        message = library.ingot_error_message(error).decode(errors="replace")
        library.ingot_error_free(error)
        raise raises(message)


def start() -> None:
    """Start libingot without PyTorch. Not for a process that has registered the device."""
    call(core().ingot_init, None)


def check_settings() -> None:
    """Raise if an INGOT_* variable is bad. Not for a process that has registered the device."""
    start()
    core().ingot_shutdown()


def engine_names() -> list[str]:
    return [core().ingot_engine_name(engine).decode() for engine in range(ENGINE_COUNT)]


def counters() -> dict[str, Any]:
    stats = _Stats()
    core().ingot_get_stats(ctypes.byref(stats))
    values = {field[0]: getattr(stats, field[0]) for field in stats._fields_}
    for name in ("kernels_launched", "multiply_adds"):
        values[name] = dict(zip(engine_names(), map(int, values[name]), strict=True))
    return values


def memory_limit() -> int:
    read = core().ingot_memory_limit
    read.restype = ctypes.c_size_t
    return int(read())


def memory_info() -> MemoryInfo:
    info = MemoryInfo()
    core().ingot_get_memory_info(ctypes.byref(info))
    return info


def cache_limit() -> int:
    limit = ctypes.c_size_t()
    call(core().ingot_read_cache_limit, ctypes.byref(limit))
    return limit.value
