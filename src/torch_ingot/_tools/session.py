"""Runs the tools that the settings ask for, from the device's registration to the exit."""

import contextlib
import fcntl
import json
import multiprocessing
import os
import shlex
import sys
from pathlib import Path
from typing import Any

from torch_ingot import _binding, _settings, _tools
from torch_ingot._tools import recording, report, report_text
from torch_ingot._tools.compare import notes, this_side
from torch_ingot._tools.exits import at_each_exit
from torch_ingot._tools.text import counted


def start() -> None:
    at_each_exit(_Session().finish)


class _Session:
    def __init__(self) -> None:
        self.prints_report = bool(_tools.setting(_tools.REPORT))
        self.report_file = _settings.path(_tools.REPORT_JSON)
        self.verifies = (_tools.setting(_tools.VERIFY) or "").lower()
        self.first_pid = os.getpid()
        self.recording = None
        trace = _settings.path(_tools.TRACE) or None
        if trace or self.prints_report or self.report_file:
            command = shlex.join([Path(sys.orig_argv[0]).name, *sys.orig_argv[1:]])
            self.recording = recording.Recording(command, trace)
        if self.verifies:
            recording.find_lines()
            _binding.start_verifying(stops_at_nan=self.verifies == "nan")
            os.register_at_fork(after_in_child=_binding.forget_verified)

    def finish(self) -> None:
        recorded, checked, finding = _binding.finish_verifying() if self.verifies else (0, 0, "")
        summary = self.recording and report.gather(self.recording)
        # Most workers never touch the device, and there may be hundreds.
        is_worker = os.getpid() != self.first_pid or multiprocessing.parent_process()
        if summary and (report.saw_work(summary) or not is_worker):
            if self.report_file:
                _add_to_file(self.report_file, summary)
            if self.prints_report:
                _say(report_text.render(summary))
        if finding and finding not in str(getattr(sys, "last_value", "")):
            _say(f"ingot: {finding}")
        elif self.verifies and not finding and (recorded or not is_worker):
            _say(f"ingot: --verify {verdict(recorded, checked, _has_failed())}")


def _has_failed() -> bool:
    """Whether an exception has ended the program. One at a prompt ends nothing."""
    return hasattr(sys, "last_traceback") and not hasattr(sys, "ps1")


def verdict(recorded: int, checked: int, has_failed: bool) -> str:
    """On a process without a finding. It is called fine only if all of it was checked."""
    ops = counted(recorded, "op")
    why = "random draws, too large to copy, or without a result to compare"
    if not recorded:
        return (
            "checked nothing: this process recorded no op on ingot. Its tensors stayed on the "
            "CPU, or its ops all ran in PyTorch's own kernels"
        )
    if not checked:
        return f"checked nothing: its {ops} could not be checked ({why})"
    if checked < recorded:
        return f"checked only {checked:,} of {ops}, which agreed. The rest could not be ({why})"
    if has_failed:
        return f"checked {ops}, which agreed, before the program was ended by an exception"
    return f"checked {ops}, and found nothing wrong"


def _say(message: str) -> None:
    """In one write, past whatever the program has done to sys.stderr."""
    if side := this_side():  # it is not the program's output, and must not be compared
        notes.write(side, said=message)
        return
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
