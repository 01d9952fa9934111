"""Stands in for the everyday calls of torch.cuda and torch.mps, where the machine lacks one."""

import contextlib
import functools
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from torch_ingot import _settings

_CAPABILITY = (7, 0)  # as under the redirect, so that libraries take the same paths on both sides
_KERNEL_LIBRARIES = {"bitsandbytes", "torch", "triton"}

_WITHOUT_EFFECT = """
    empty_cache init ipc_collect manual_seed manual_seed_all reset_accumulated_memory_stats
    reset_max_memory_allocated reset_max_memory_cached reset_peak_memory_stats seed seed_all
    set_device set_per_process_memory_fraction set_stream
"""
_ZERO = """
    current_allocated_memory current_device driver_allocated_memory max_memory_allocated
    max_memory_reserved memory_allocated memory_reserved utilization
"""


def install(target: str) -> None:
    answers = _answers(target)
    for kind in {"cuda", "mps"} - {target}:
        module = getattr(torch, kind)
        answers |= {"is_available": _counter(kind, bool), "device_count": _counter(kind, int)}
        for name in answers.keys() & set(module.__all__):
            _replace(module, name, answers[name])
    if target != "mps":
        for name in ("is_available", "is_built"):
            _replace(torch.backends.mps, name, _counter("mps", bool))
    if target != "cuda":
        for name in ("mark", "range_pop", "range_push"):
            _replace(torch.cuda.nvtx, name, _constant(None))
    vars(torch)["ingot"] = torch.cuda


def _replace(module: ModuleType, name: str, answer: Callable[..., Any]) -> None:
    if not isinstance(answer, type):
        # Dynamo fails to import if two of PyTorch's names hold the same function.
        answer = functools.update_wrapper(functools.partial(answer), getattr(module, name))
    setattr(module, name, answer)


def _constant(value: Any) -> Callable[..., Any]:
    return lambda *_, **__: value


def _counter(kind: str, answer: type) -> Callable[[], Any]:
    """A function that says whether there is such a GPU, as a bool or as an int."""

    def ask() -> Any:
        hiding = "CUDA_VISIBLE_DEVICES"
        is_hidden = kind == "cuda" and hiding in os.environ and _settings.text(hiding) in {"", "-1"}
        # Told that there is a GPU, some libraries go on to call its driver.
        caller: str = sys._getframe(1).f_globals.get("__name__", "")
        return answer(not is_hidden and caller.partition(".")[0] not in _KERNEL_LIBRARIES)

    return ask


class _Nothing(contextlib.nullcontext[None]):
    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        super().__init__()


def _event_class(wait_for_device: Callable[[], None]) -> type:
    class Event(torch.Event):
        def __new__(cls, *_args: Any, **_kwargs: Any) -> Any:
            return super().__new__(cls, "cpu")

        def record(self, _stream: Any = None) -> None:
            wait_for_device()
            self.seconds = time.perf_counter()

        def elapsed_time(self, end: Any) -> float:
            return float(end.seconds - self.seconds) * 1e3

        query = _constant(True)
        synchronize = wait = _constant(None)

    return Event


def _stream_class(target: str) -> type:
    class Stream(torch.Stream):
        def __new__(cls, *_args: Any, **_kwargs: Any) -> Any:
            return super().__new__(cls, "cpu")

        def synchronize(self) -> None:
            torch.get_device_module(target).synchronize()

        query = _constant(True)
        wait_event = wait_stream = __enter__ = __exit__ = _constant(None)

    return Stream


def _answers(target: str) -> dict[str, Callable[..., Any]]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    generators = torch if target == "cpu" else torch.get_device_module(target)
    properties = SimpleNamespace(
        name=target,
        total_memory=memory,
        major=_CAPABILITY[0],
        minor=_CAPABILITY[1],
        multi_processor_count=os.cpu_count(),
    )

    synchronize = torch.get_device_module(target).synchronize
    event, stream = _event_class(synchronize), _stream_class(target)
    answers: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(_WITHOUT_EFFECT.split(), _constant(None)),
        **dict.fromkeys(_ZERO.split(), _constant(0)),
        **dict.fromkeys(("current_stream", "default_stream"), lambda *_, **__: stream()),
        **dict.fromkeys(("stream", "device"), _Nothing),
        "Stream": stream,
        "Event": event,
        "synchronize": lambda *_, **__: synchronize(),
        "is_bf16_supported": _constant(True),
        "is_current_stream_capturing": _constant(False),
        "get_device_name": _constant(target),
        "get_device_capability": _constant(_CAPABILITY),
        "get_device_properties": _constant(properties),
        "mem_get_info": _constant((memory, memory)),
        "recommended_max_memory": _constant(memory),
        "memory_stats": lambda *_, **__: defaultdict(int),
        "memory_summary": _constant(""),
        "get_rng_state": lambda *_, **__: generators.get_rng_state(),
        "get_rng_state_all": lambda: [generators.get_rng_state()],
        "set_rng_state": lambda state, *_, **__: generators.set_rng_state(state),
        "set_rng_state_all": lambda states: generators.set_rng_state(states[0]),
    }
    return answers
