"""The reports on memory that only torch.cuda has, from ingot's statistics."""

import os
from typing import Any

import torch

from torch_ingot import _internals
from torch_ingot import device as ingot
from torch_ingot._redirect.cuda import taking_any_gpu
from torch_ingot._redirect.wrapping import converting, do_nothing, replace_in_package


def patch() -> None:
    answers = {
        "memory_snapshot": lambda *_, **__: _segments(),
        "memory_summary": converting(torch.cuda.memory_summary, device=lambda _: 0),
        "memory_stats_as_nested_dict": taking_any_gpu(_nested_stats),
        "device_memory_used": taking_any_gpu(ingot.memory_reserved),
        "list_gpu_processes": taking_any_gpu(_processes),
    }
    for name, replacement in answers.items():
        replace_in_package(torch.cuda, name, replacement)
    _internals.record_memory_history.replace(do_nothing)
    _internals.take_memory_snapshot.replace(
        lambda *_, **__: {"segments": _segments(), "device_traces": [[]]}
    )


def _segments() -> list[dict[str, Any]]:
    """All of ingot's memory as one segment, with a block in use and a free one."""
    used, total = ingot.memory_allocated(), ingot.memory_reserved()
    blocks = [
        {"address": start, "size": size, "requested_size": size, "state": state, "frames": []}
        for start, size, state in ((0, used, "active_allocated"), (used, total - used, "inactive"))
        if size
    ]
    segment = {
        "device": 0,
        "address": 0,
        "stream": 0,
        "segment_type": "large",
        "segment_pool_id": (0, 0),
        "is_expandable": False,
        "total_size": total,
        "allocated_size": used,
        "active_size": used,
        "requested_size": used,
        "frames": [],
        "blocks": blocks,
    }
    return [segment] if total else []


def _nested_stats(device: Any = None) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in ingot.memory_stats(device).items():
        *groups, name = key.split(".")
        place = nested
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = value
    return nested


def _processes(device: Any = None) -> str:
    megabytes = ingot.memory_reserved(device) / 2**20
    return f"GPU:0\nprocess {os.getpid():>10d} uses {megabytes:>12.3f} MB GPU memory"
