"""Shows ingot's kernels in torch.profiler, as device time under the ops that recorded them.

PyTorch would take them from a Kineto plug-in, whose C++ interface differs between the releases that
one binding must compile against. So they are added to its results afterwards. While a profiler
runs, the binding leaves a numbered mark inside each op, and libingot keeps it with the work.
"""

import ctypes
import dataclasses
import functools
import gzip
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from torch.autograd import DeviceType  # type: ignore[attr-defined]
from torch.autograd.profiler import profile
from torch.autograd.profiler_util import FunctionEvent

from torch_ingot import _binding, _internals, _native, device

_MARK = "ingot call "  # and its number; from binding/observe.cpp
_TRACK = 0  # a trace takes the device's index for the id of a process
_PAST_ALL_PROCESSES = 5_000_000


class _Launch(ctypes.Structure):
    """ingot_profiled_launch, from observe/profile.h."""

    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("start", ctypes.c_double),
        ("seconds", ctypes.c_double),
        ("bytes", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("sizes", ctypes.c_int64 * _native.MAX_RANK),
        ("engine", ctypes.c_int),
        ("share_count", ctypes.c_int),
    )


@dataclasses.dataclass
class _Kernel:
    name: str
    start_ns: int  # since the epoch
    microseconds: float
    engine: int
    facts: dict[str, Any]
    shares: dict[int, float]  # by the number of a call; they add up to 1


class _Kernels:
    """Those of one cycle of a profiler."""

    def __init__(self) -> None:
        self.found: list[_Kernel] = []
        self._started_ns: int | None = None

    def start(self) -> None:
        if self._started_ns is None:
            device.synchronize()  # work runs late, and what is pending was not asked about
            _binding.mark_profile(is_on=True)
            _native.core().ingot_profile_start()
            self._started_ns = time.time_ns()

    def stop(self) -> None:
        if self._started_ns is None:
            return
        core = _native.core()
        core.ingot_profile_stop.restype = ctypes.c_void_p
        _binding.mark_profile(is_on=False)
        first = address = core.ingot_profile_stop()
        started_ns, self._started_ns = self._started_ns, None
        while address:
            launch = _Launch.from_address(address)
            self.found.append(_kernel(launch, started_ns))
            address = launch.next
        core.ingot_profile_free(ctypes.c_void_p(first))


def _kernel(launch: _Launch, started_ns: int) -> _Kernel:
    end = ctypes.addressof(launch) + ctypes.sizeof(launch)  # where its shares are
    pairs = (ctypes.c_int64 * 2 * launch.share_count).from_address(end)
    whole = sum(cost for _, cost in pairs)
    shares: dict[int, float] = defaultdict(float)
    for call, cost in pairs:
        shares[call] += cost / whole
    return _Kernel(
        name=f"ingot::{launch.name.decode(errors='replace')}",
        start_ns=started_ns + round(launch.start * 1e9),
        microseconds=launch.seconds * 1e6,
        engine=launch.engine,
        facts={"bytes": launch.bytes, "sizes": launch.sizes[: launch.rank]},
        shares=shares,
    )


def _kernels_of(profiler: profile) -> _Kernels | None:
    return vars(profiler).get("_ingot_kernels")


def install() -> None:
    for stock, wrapper in (
        (_internals.Replaceable("__init__", profile), _init),
        (_internals.start_profiler, _start),
        (_internals.Replaceable("__exit__", profile), _stop),
        (_internals.Replaceable("toggle_collection_dynamic", profile), _toggle),
        (_internals.parse_profile, _parse),
        (_internals.Replaceable("export_chrome_trace", profile), _export),
    ):
        stock.replace(_around(stock.stock, wrapper))


def _around(stock: Any, wrapper: Any) -> Any:
    @functools.wraps(stock)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(stock, *args, **kwargs)

    return method


def _init(stock: Any, profiler: profile, *args: Any, **kwargs: Any) -> None:
    if kwargs.get("use_device") == "ingot":
        kwargs["use_kineto"] = True  # the other kind would time each op's call, which runs nothing
    stock(profiler, *args, **kwargs)


def _start(stock: Any, profiler: profile) -> None:
    if profiler.use_device != "ingot":
        stock(profiler)
        return
    device.synchronize()
    stock(profiler)
    kernels = vars(profiler)["_ingot_kernels"] = _Kernels()
    kernels.start()


def _stop(stock: Any, profiler: profile, *exception: Any) -> Any:
    if kernels := _kernels_of(profiler):
        try:
            device.synchronize()
        finally:
            kernels.stop()
    return stock(profiler, *exception)


def _toggle(stock: Any, profiler: profile, enabled: bool, activities: Any) -> None:
    host = {activity for activity in activities if activity.name == "CPU"}
    kernels = _kernels_of(profiler)
    if kernels and set(activities) - host:
        device.synchronize()
        (kernels.start if enabled else kernels.stop)()
        activities = host
    if activities:
        stock(profiler, enabled, activities)


def _parse(stock: Any, profiler: profile, results: Any, *args: Any, **kwargs: Any) -> Any:
    events: list[Any] = stock(profiler, results, *args, **kwargs)
    if not (kernels := _kernels_of(profiler)):
        return events
    callers = dict(_callers(events))
    last_id = max((event.id for event in events), default=0)
    events = [event for event in events if not event.name.startswith(_MARK)]
    for number, kernel in enumerate(kernels.found, last_id + 1):
        start = (kernel.start_ns - results.trace_start_ns()) / 1000
        events.append(_device_event(kernel, number, start))
        for call, share in kernel.shares.items():
            if call in callers:
                callers[call].append_kernel(kernel.name, 0, share * kernel.microseconds)
    return sorted(events, key=lambda event: (event.time_range.start, -event.time_range.end))


def _callers(events: list[Any]) -> Iterator[tuple[int, Any]]:
    """Each mark's number, and the innermost event around it. The events are in order of time."""
    stacks: dict[int, list[Any]] = defaultdict(list)
    for event in events:
        if event.device_type != DeviceType.CPU or event.is_async:
            continue
        stack = stacks[event.thread]
        while stack and stack[-1].time_range.end < event.time_range.end:
            stack.pop()
        if not event.name.startswith(_MARK):
            stack.append(event)
        elif stack:
            yield int(event.name.removeprefix(_MARK)), stack[-1]


def _device_event(kernel: _Kernel, number: int, start: float) -> Any:
    event_class: Any = FunctionEvent
    return event_class(
        id=number,
        name=kernel.name,
        trace_name=kernel.name,
        overload_name="",
        thread=0,
        start_us=start,
        end_us=start + kernel.microseconds,
        input_shapes=[],
        stack=[],
        use_device="ingot",
        device_type=DeviceType.PrivateUse1,
        device_resource_id=kernel.engine,
    )


def _export(stock: Any, profiler: profile, path: Any, *args: Any, **kwargs: Any) -> None:
    stock(profiler, path, *args, **kwargs)
    kernels = _kernels_of(profiler)
    if not kernels or str(path).endswith(".zst"):
        return
    open_file: Any = gzip.open if str(path).endswith(".gz") else open
    with open_file(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
        trace = json.load(file, strict=False)
    marks = {}
    events = []
    for event in trace["traceEvents"]:
        if (name := event.get("name", "")).startswith(_MARK):
            marks[int(name.removeprefix(_MARK))] = event
        else:
            events.append(event)
    events += _trace_events(kernels.found, marks, trace.get("baseTimeNanoseconds", 0))
    with open_file(path, "wt", encoding="utf-8") as file:
        file.write(json.dumps(trace | {"traceEvents": events}))


def _trace_events(kernels: list[_Kernel], marks: dict[int, Any], base_ns: int) -> Iterator[Any]:
    """A track for each engine, with an arrow from each op to the kernel that does its work."""
    engines = _native.engine_names()
    about = {"ph": "M", "pid": _TRACK, "tid": 0}
    yield about | {"name": "process_name", "args": {"name": "ingot"}}
    yield about | {"name": "process_sort_index", "args": {"sort_index": _PAST_ALL_PROCESSES}}
    for engine in {kernel.engine for kernel in kernels}:
        yield about | {"tid": engine, "name": "thread_name", "args": {"name": engines[engine]}}
    arrows = 0
    for kernel in kernels:
        where = {"pid": _TRACK, "tid": kernel.engine, "ts": (kernel.start_ns - base_ns) / 1000}
        facts = {"device": 0, "stream": kernel.engine, "engine": engines[kernel.engine]}
        span = {"ph": "X", "cat": "kernel", "name": kernel.name, "dur": kernel.microseconds}
        yield span | where | {"args": facts | kernel.facts}
        for mark in (marks[call] for call in kernel.shares if call in marks):
            arrows += 1
            arrow = {"cat": "ac2g", "name": "ac2g", "id": arrows}
            yield arrow | {"ph": "s"} | {key: mark[key] for key in where}
            yield arrow | {"ph": "f", "bp": "e"} | where
