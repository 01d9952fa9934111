"""The part of `ingot bench` that needs PyTorch. Each side runs it in a process of its own."""

import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

import torch_ingot
from torch_ingot import _native
from torch_ingot._tools.bench_cases import CASES, CHECKED_CALLS, Side, time_calls

_SAMPLES = 500
_LONGEST_TIMING_S = 0.4


def describe() -> dict[str, Any]:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return {
        "torch": str(torch.__version__),
        "threads": torch.get_num_threads(),
        "accelerator": accelerator and accelerator.type,
        "cases": {
            name: {"description": case.description, "tolerance": case.tolerance}
            for name, case in CASES.items()
        },
    }


def measure(device: str, names: list[str], deadline: float) -> Iterator[dict[str, Any]]:
    """Go through the cases twice: once in haste, so that a slow side gets as far as it can, and
    again when the kernels have been compiled. `deadline` is by `time.monotonic`."""
    if device == "ingot":
        torch_ingot.register()
    elif device != "cpu":
        torch.backends.cudnn.allow_tf32 = False  # which keeps ten bits of a float32
        if name_of := getattr(torch.get_device_module(device), "get_device_name", None):
            yield {"processor": name_of()}
    for name in names:
        yield {"starts": name}
        yield _attempt(name, device, 0)
    for done, name in enumerate(names):
        share = (deadline - time.monotonic()) / (len(names) - done)
        yield {"starts": name}
        yield _attempt(name, device, min(share / 5, _LONGEST_TIMING_S))


def _attempt(name: str, device: str, seconds: float) -> dict[str, Any]:
    try:
        return {"case": name, **_measure_case(name, device, seconds)}
    except Exception as error:  # noqa: BLE001 (any failure is a finding)
        return {"case": name, "error": f"{type(error).__name__}: {error}"}


def _measure_case(name: str, device: str, seconds: float) -> dict[str, Any]:
    synchronize: Callable[[], None] = torch.get_device_module(device).synchronize
    torch.manual_seed(0)
    call = CASES[name].set_up(Side(torch.device(device), draws=False))
    for _ in range(CHECKED_CALLS):
        result = call()
        synchronize()
    sample = _sample(result)
    del result
    time_calls(call, synchronize, seconds / 2, at_least=0)  # warm-up
    before = _launches(device)
    times = time_calls(call, synchronize, seconds, at_least=1)
    launches = _launches(device) - before
    return {
        "seconds": statistics.median(times),
        "sample": sample,
        "gpu_share": 1 - launches["cpu"] / launches.total() if launches else None,
    }


def _launches(device: str) -> Counter[str]:
    return Counter(_native.counters()["kernels_launched"] if device == "ingot" else {})


def _sample(result: Tensor) -> list[float]:
    """The mean magnitude, and then elements from all over."""
    values = result.detach().cpu().flatten().float()
    seeded = torch.Generator().manual_seed(0)
    places = torch.randint(len(values), (min(len(values), _SAMPLES),), generator=seeded)
    return [values.abs().mean().item(), *values[places].tolist()]
