"""`ingot doctor`'s checks of the engines, which need no PyTorch."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Iterator

from torch_ingot import _native, _settings
from torch_ingot._errors import SetupError
from torch_ingot._tools.check import Check
from torch_ingot._tools.text import size


class _Checkup(ctypes.Structure):
    """ingot_checkup, from api/checkup.h."""

    _fields_ = (
        ("is_present", ctypes.c_bool),
        ("has_passed", ctypes.c_bool),
        ("is_automatic", ctypes.c_bool),
        ("device", ctypes.c_char * 128),
        ("reason", ctypes.c_char * 1024),
        ("bytes_per_s", ctypes.c_double),
        ("multiply_adds_per_s", ctypes.c_double),
    )


def run() -> Iterator[Check]:
    """Yields nothing if a setting other than the engine is bad."""
    with contextlib.suppress(SetupError), _runtime_on_cpu():
        limit = _native.memory_limit()
        yield Check("memory", "ok", f"the limit is {size(limit)}", facts={"limit_bytes": limit})
        cpu, *gpus = _native.engine_names()
        yield from _check_cpu(cpu)
        for number, name in enumerate(gpus, start=1):
            yield _check_gpu(number, name)


def check_gpus(seconds: float) -> dict[str, Check]:
    """By engine. The user's cache gets none of these verdicts, since their time may be short."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        _runtime_on_cpu(INGOT_CACHE_DIR=scratch, INGOT_GPU_TIMEOUT=f"{seconds:f}"),
    ):
        _, *gpus = _native.engine_names()
        return {name: _check_gpu(number, name) for number, name in enumerate(gpus, start=1)}


@contextlib.contextmanager
def _runtime_on_cpu(**settings: str) -> Iterator[None]:
    settings["INGOT_ENGINE"] = "cpu"
    chosen = {name: os.environ.get(name, "") for name in settings}
    os.environ.update(settings)
    try:
        _native.start()
    finally:
        os.environ.update(chosen)
    try:
        yield
    finally:
        _native.core().ingot_shutdown()


def _check_cpu(name: str) -> Iterator[Check]:
    checkup = _Checkup()
    with tempfile.TemporaryDirectory() as scratch:
        _native.core().ingot_check_cpu(os.fsencode(scratch), ctypes.byref(checkup))
    compiler = _settings.text("CC") or "cc"
    if checkup.has_passed:
        yield Check("C compiler", "ok", f"{compiler} builds kernels", facts={"command": compiler})
    else:
        install = "run `xcode-select --install`" if _native.ON_MACOS else "install gcc or clang"
        yield Check(
            "C compiler",
            "warning",
            "kernels will be interpreted, which gives the same results more slowly: "
            + checkup.reason.decode(errors="replace").removeprefix("INGOT_TIER=compiled: "),
            f"{install}, or set CC",
            {"command": compiler},
        )
    facts = {"instruction_set": checkup.device.decode(), "cores": os.cpu_count()}
    detail = "{cores} cores, {instruction_set} instructions".format(**facts)
    yield Check(f"{name} engine", "ok", detail, facts=facts)


def _check_gpu(number: int, name: str) -> Check:
    checkup = _Checkup()
    _native.core().ingot_check_gpu(number, ctypes.byref(checkup))
    device, reason = (field.decode(errors="replace") for field in (checkup.device, checkup.reason))
    check = Check(f"{name} engine", "ok", f"{device} passed its self-test")
    check.facts = {"device": device, "automatic": checkup.is_automatic}
    if not checkup.is_present:
        check.status, check.detail = "absent", reason
        if name == "opencl" and not _native.ON_MACOS:
            check.advice = "to use a GPU, install its OpenCL driver; ingot runs without one"
    elif not checkup.has_passed:
        check.status, check.detail = "warning", f"not used, since its self-test failed: {reason}"
        check.advice = "update the GPU's driver, or set INGOT_ENGINE=cpu to stop trying it"
    elif checkup.is_automatic:
        flops = 2 * checkup.multiply_adds_per_s
        check.detail += f": {size(checkup.bytes_per_s)}/s, {flops / 1e9:,.0f} GFLOP/s in a matmul"
        check.facts |= {"bytes_per_second": checkup.bytes_per_s, "flops": flops}
    else:
        check.detail += f", but is a CPU, so only INGOT_ENGINE={name} uses it"
    return check
