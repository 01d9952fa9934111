"""Loads the binding, and calls the functions of its entry.cpp."""

import ctypes
import functools
import os
import threading

import torch

from torch_ingot import _build, _common_kernels, _native
from torch_ingot._errors import SetupError
from torch_ingot._internals import pointer_to
from torch_ingot._torch_version import incompatible

_HostOpVisitor = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_int64)
_OUT_OF_MEMORY, _INTERRUPTED, _BAD_INDEX = 2, 3, 4  # of entry.cpp's Status


@functools.cache
def _library() -> ctypes.CDLL:
    _native.core()
    path = _build.ensure_binding()
    try:
        library = _native.load(path, ctypes.RTLD_LOCAL)
    except SetupError as error:
        if "symbol" in str(error).lower():
            raise incompatible(error) from None
        raise
    _common_kernels.use(path)
    library.ingot_torch_last_failure.restype = ctypes.c_char_p
    library.ingot_torch_devices_have_mixed.restype = ctypes.c_bool
    return library


def _call(name: str, *arguments: object, raises: type[Exception] = RuntimeError) -> None:
    """Call a function that returns a Status."""
    function = getattr(_library(), f"ingot_torch_{name}")
    function.restype = ctypes.c_uint8
    while (status := function(*arguments)) == _INTERRUPTED:
        ctypes.pythonapi.PyErr_CheckSignals()
    if status:
        kind = {_OUT_OF_MEMORY: torch.OutOfMemoryError, _BAD_INDEX: IndexError}.get(status, raises)
        raise kind(_library().ingot_torch_last_failure().decode(errors="replace"))


def _pointer(value: object) -> ctypes.c_void_p:
    return ctypes.c_void_p(pointer_to(value))


def _pointers(tensors: list[torch.Tensor]) -> "ctypes.Array[ctypes.c_void_p]":
    return (ctypes.c_void_p * len(tensors))(*map(pointer_to, tensors))


def start() -> None:
    """Start the runtime and give PyTorch the device's kernels."""
    _call("start_runtime", raises=SetupError)
    _call("register")
    _signal_op()
    _library().ingot_torch_watch_interrupts(ctypes.c_void_p(threading.main_thread().ident))


@functools.cache  # the op lasts as long as its Library
def _signal_op() -> torch.library.Library:
    """Register the op through which interrupt.cpp runs Python's signal handlers."""
    library = torch.library.Library("torch_ingot", "DEF")
    library.define("run_signal_handlers() -> int")
    library.impl("run_signal_handlers", ctypes.pythonapi.PyErr_CheckSignals, "CPU")
    return library


def run_pending_work() -> None:
    _call("run_pending_work")


def set_memory_fraction(fraction: float) -> None:
    _call("set_memory_fraction", ctypes.c_double(fraction), raises=ValueError)


def admit_other_accelerators(roots: list[torch.Tensor]) -> bool:
    """Prepare a backward pass for its nodes on MPS or CUDA, and tell whether it has any."""
    count, found = ctypes.c_size_t(len(roots)), ctypes.c_bool()
    _call("admit_other_accelerators", _pointers(roots), count, ctypes.byref(found))
    return found.value


def start_redirect() -> None:
    """From now on, an op takes CPU tensors beside the device's."""
    _library().ingot_torch_start_redirect()


def admit_gpu_kernel(op: str, *, is_for_mps: bool) -> None:
    """Let the op's kernel for CUDA or MPS, which is in Python, serve if it has none for the CPU."""
    _library().ingot_torch_admit_gpu_kernel(_utf8(op), ctypes.c_bool(is_for_mps))


def devices_have_mixed() -> bool:
    return bool(_library().ingot_torch_devices_have_mixed())


def carry_gradients_across(roots: list[torch.Tensor]) -> None:
    _call("carry_gradients_across", _pointers(roots), ctypes.c_size_t(len(roots)))


def make_default_generator(generator: torch.Generator) -> None:
    _library().ingot_torch_make_default_generator(_pointer(generator))


def join_random_streams(*, always: bool) -> None:
    """Make the device draw from the CPU's stream again: always, or if their states are equal."""
    _library().ingot_torch_join_random_streams(ctypes.c_bool(always))


def find_lines_outside(folders: list[str]) -> None:
    names = (ctypes.c_char_p * len(folders))(*(_utf8(f"{folder}/") for folder in folders))
    _library().ingot_torch_find_lines_outside(names, len(names))


def present_line() -> _native.Line:
    line = _native.Line()
    _library().ingot_torch_locate_line(ctypes.byref(line))
    return line


def mark_profile(*, is_on: bool) -> None:
    _library().ingot_torch_mark_profile(ctypes.c_bool(is_on))


def start_observing(trace: str | None, title: str) -> None:
    _library().ingot_torch_start_observing(trace and os.fsencode(trace), _utf8(title))


def stop_observing() -> None:
    _library().ingot_torch_stop_observing()


def start_verifying(*, stops_at_nan: bool) -> None:
    _library().ingot_torch_start_verifying(ctypes.c_bool(stops_at_nan))


def finish_verifying() -> tuple[int, int, str]:
    """How many ops were recorded, how many were checked, and the first finding if there was one."""
    counts = (ctypes.c_int64 * 2)()
    finish = _library().ingot_torch_finish_verifying
    finish.restype = ctypes.c_char_p
    finding = finish(counts).decode(errors="replace")
    return counts[0], counts[1], finding


def forget_verified() -> None:
    _library().ingot_torch_forget_verified()


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")


def storage_address(storage: torch.UntypedStorage) -> int:
    """Compute the storage, and give its address, which holds until the next op that writes it."""
    address = ctypes.c_void_p()
    _call("storage_address", _pointer(storage), ctypes.byref(address))
    return address.value or 0


def lend_storage(storage: torch.UntypedStorage) -> torch.UntypedStorage:
    """A CPU storage on the bytes of `storage`, on which ops run at once from now on."""
    host = torch.UntypedStorage(0, device="cpu")
    _call("lend_storage", _pointer(storage), _pointer(host))
    return host


def share_storage(storage: torch.UntypedStorage, host: torch.UntypedStorage) -> None:
    """Move `storage` onto the memory of `host`, with its contents, unless it is empty."""
    _call("share_storage", _pointer(storage), _pointer(host))


def host_op_counts() -> dict[str, int]:
    counts: dict[str, int] = {}
    visitor = _HostOpVisitor(lambda name, count: counts.update({name.decode(): count}))
    _library().ingot_torch_visit_host_ops(visitor)
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
