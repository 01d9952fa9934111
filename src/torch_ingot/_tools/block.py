"""`with torch_ingot.report():`, which reports on one block of a program."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from torch_ingot import device
from torch_ingot._tools import report, report_text, text
from torch_ingot._tools.recording import Recording, present_place


@contextlib.contextmanager
def reported() -> Iterator[dict[str, Any]]:
    # Work runs late, so without these two the block would get other work than its own.
    device.synchronize()
    summary: dict[str, Any] = {}
    recording = Recording(f"the block at {text.place(present_place()._asdict())}")
    try:
        yield summary
        device.synchronize()
    finally:
        summary.update(report.gather(recording))
        # A notebook shows sys.stderr, and not the file behind it.
        print(report_text.render(summary), file=sys.stderr)
