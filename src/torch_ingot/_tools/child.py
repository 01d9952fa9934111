"""Runs a generator in a child process, so that a crash or a hang is a finding like any other."""

import contextlib
import importlib
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torch_ingot import _tools

# Named like the command, so that importing the package does not yet register the device.
_PROGRAM = """
import sys
sys.argv[0] = "ingot"
sys.path.append(sys.argv[1])
from torch_ingot._tools import child
child.serve(*sys.argv[2:])
"""
_UNWANTED = {_tools.REPORT, _tools.REPORT_JSON, _tools.TRACE, _tools.VERIFY}


class Child:
    """`function` is MODULE.NAME in this package. What it takes and yields travels as JSON."""

    def __init__(self, function: str, **arguments: Any) -> None:
        self._words = [function, json.dumps(arguments)]
        self.python = sys.executable
        self.crash = ""  # how it ended, if by itself and badly
        self.timed_out = False

    def run(
        self, seconds: float = math.inf, variables: Mapping[str, str] | None = None, output: int = 2
    ) -> Iterator[Any]:
        """Yield what the function does. `output` is the file that gets whatever it prints."""
        deadline = time.monotonic() + seconds
        environment = {name: value for name, value in os.environ.items() if name not in _UNWANTED}
        package_folder = str(Path(__file__).parents[2])
        reading, writing = os.pipe()
        process = subprocess.Popen(
            [self.python, "-c", _PROGRAM, package_folder, str(writing), *self._words],
            env={**environment, **(variables or {})},
            pass_fds=[writing],
            stdout=output,
            stderr=output,
        )
        os.close(writing)
        try:
            yield from map(json.loads, _lines(reading, deadline))
            status = process.wait(_seconds_until(deadline))
            if status:
                self.crash = (
                    f"{signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
                )
        except subprocess.TimeoutExpired:
            self.timed_out = True
        finally:
            os.close(reading)
            process.kill()
            # One that is stuck in a driver may not even die.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(1)


def _seconds_until(deadline: float) -> float | None:
    return max(deadline - time.monotonic(), 0) if deadline < math.inf else None


def _lines(pipe: int, deadline: float) -> Iterator[bytes]:
    """The whole lines that arrive in time."""
    rest = b""
    while select.select([pipe], [], [], _seconds_until(deadline))[0]:
        if not (chunk := os.read(pipe, 1 << 16)):
            return
        *lines, rest = (rest + chunk).split(b"\n")
        yield from lines


def serve(pipe: str, function: str, arguments: str) -> None:
    """The child's side."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.set_inheritable(int(pipe), False)
    module, _, name = function.rpartition(".")
    generate = getattr(importlib.import_module(f"{_tools.__name__}.{module}"), name)
    with os.fdopen(int(pipe), "w") as results:
        for message in generate(**json.loads(arguments)):
            print(json.dumps(message), file=results, flush=True)
