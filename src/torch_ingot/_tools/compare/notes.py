"""What the processes of a side tell the launcher, in a file of JSON lines."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from torch_ingot import _native
from torch_ingot._tools.compare import Side
from torch_ingot._tools.exits import at_each_exit


def write(side: Side, **note: Any) -> None:
    # A process may outlive the comparison, and its folder.
    with contextlib.suppress(OSError), Path(side.folder, "notes").open("ab", buffering=0) as file:
        file.write(f"{json.dumps(note)}\n".encode())


def read(side: Side, key: str) -> list[Any]:
    """What each note that has `key` says of it."""
    path = Path(side.folder, "notes")
    *lines, _unfinished = (path.read_text() if path.exists() else "").split("\n")
    return [note[key] for note in map(json.loads, lines) if key in note]


def keep(side: Side) -> None:
    """Say that this process has loaded PyTorch, and at its end what it did with the device."""
    before = {"ops_recorded": 0, "compiles": 0}

    def begin_in_child() -> None:
        write(side, started=os.getpid())
        before.update({name: _native.counters()[name] for name in before})

    def finish_on_ingot() -> None:
        from torch_ingot import _binding

        done = {name: _native.counters()[name] - count for name, count in before.items()}
        write(side, worked=bool(done["ops_recorded"] or _binding.host_op_counts()), **done)

    def finish_on_cuda() -> None:
        import torch

        if torch.cuda.is_initialized():
            write(side, gpu_bytes=torch.cuda.max_memory_reserved())

    write(side, started=os.getpid())
    if not side.is_stock:
        os.register_at_fork(after_in_child=begin_in_child)
        at_each_exit(finish_on_ingot)
    elif side.device == "cuda":
        at_each_exit(finish_on_cuda)
