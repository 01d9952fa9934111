"""Runs the tools that the settings ask for, from the device's registration to the exit."""

import atexit
import contextlib
import fcntl
import json
import multiprocessing.util
import os
import shlex
import sys
import sysconfig
import time
import traceback
from pathlib import Path
from typing import Any

import torch

from torch_ingot import _binding, _native, _settings, _tools
from torch_ingot._tools import report, report_text, text

_LIBRARIES = [
    str(Path(torch.__file__).parent),
    str(Path(_tools.__file__).parents[1]),
    sysconfig.get_path("stdlib"),
]


def start() -> None:
    _binding.find_lines_outside(_LIBRARIES)
    session = _Session()
    atexit.register(session.finish)
    os.register_at_fork(after_in_child=session.begin)
    # The children that multiprocessing forks skip atexit.
    multiprocessing.util.register_after_fork(session, _Session.finish_with_child)


class _Session:
    def __init__(self) -> None:
        self.prints_report = bool(_tools.setting(_tools.REPORT))
        self.report_file = _settings.path(_tools.REPORT_JSON)
        self.verifies = (_tools.setting(_tools.VERIFY) or "").lower()
        self.command = shlex.join([Path(sys.orig_argv[0]).name, *sys.orig_argv[1:]])
        self.anomaly_mode: report.Line | None = None
        self.first_pid = os.getpid()
        self.begin()
        trace = _settings.path(_tools.TRACE) or None
        if trace or self.prints_report or self.report_file:
            _binding.start_observing(trace, self.command)
            self._watch_anomaly_mode()
        if self.verifies:
            _binding.start_verifying(stops_at_nan=self.verifies == "nan")

    def begin(self) -> None:
        self.started = time.monotonic()
        self.counters = _native.counters()
        self.is_finished = False

    def finish_with_child(self) -> None:
        multiprocessing.util.Finalize(None, self.finish, exitpriority=-1000)

    def finish(self) -> None:
        if self.is_finished:
            return
        self.is_finished = True
        recorded, checked, finding = _binding.finish_verifying() if self.verifies else (0, 0, "")
        _binding.stop_observing()
        summary = report.gather(
            self.command, time.monotonic() - self.started, self.counters, self.anomaly_mode
        )
        # Most workers never touch the device, and there may be hundreds.
        is_worker = os.getpid() != self.first_pid or multiprocessing.parent_process()
        if is_worker and not finding and not report.saw_work(summary):
            return
        if self.report_file:
            _add_to_file(self.report_file, summary)
        if self.prints_report:
            _say(report_text.render(summary))
        if finding and finding not in str(getattr(sys, "last_value", "")):
            _say(f"ingot: {finding}")
        elif self.verifies and not finding:
            share = f"{checked:,} of " if checked < recorded else ""
            ops = text.counted(recorded, "op")
            _say(f"ingot: --verify checked {share}{ops}, and found nothing wrong")

    def _watch_anomaly_mode(self) -> None:
        original = torch.set_anomaly_enabled

        def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
            if enabled and not self.anomaly_mode:
                self.anomaly_mode = _callers_line()
            original(enabled, check_nan)

        torch.set_anomaly_enabled = set_anomaly_enabled


def _callers_line() -> report.Line:
    ours = tuple(f"{folder}/" for folder in _LIBRARIES[:2])
    for frame, number in traceback.walk_stack(sys._getframe()):
        if not frame.f_code.co_filename.startswith(ours):
            return {"file": frame.f_code.co_filename, "line": number}
    return {"file": "", "line": 0}


def _say(message: str) -> None:
    """In one write, past whatever the program has done to sys.stderr."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    with contextlib.suppress(OSError):
        os.write(2, f"{message}\n".encode(errors="replace"))


def _add_to_file(path: str, summary: dict[str, Any]) -> None:
    try:
        with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_EX)
            earlier = json.loads(file.read() or "[]")
            if not isinstance(earlier, list):
                raise ValueError("it holds something other than reports")
            file.seek(0)
            file.write(json.dumps([*earlier, summary], indent=1) + "\n")
            file.truncate()
    except (OSError, ValueError) as error:
        _say(f"ingot: cannot add the report to {path}: {error}")
