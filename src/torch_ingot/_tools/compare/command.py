"""Runs the two sides, one after the other, and prints the comparison."""

import os
import secrets
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torch_ingot._errors import SetupError
from torch_ingot._tools.child import Child
from torch_ingot._tools.compare import VARIABLE, Side, notes, summary
from torch_ingot._tools.compare.run import Input, Run, run, show


def main(command: list[str], plain_path: str) -> int:
    """Return the exit status. PYTHONPATH has the redirect by now, and was `plain_path` before."""
    _say("the program runs twice, on stock PyTorch and then on ingot, and does all it does twice.")
    device = _prepare(command, plain_path)
    seed = secrets.randbits(32)
    variables = {"PYTHONHASHSEED": str(seed), **os.environ}
    if os.isatty(2):  # Python holds back what it prints to a pipe
        variables.setdefault("PYTHONUNBUFFERED", "1")
    try:
        with tempfile.TemporaryDirectory(prefix="ingot-", ignore_cleanup_errors=True) as folder:
            sides = [Side(name, tempfile.mkdtemp(dir=folder), seed) for name in (device, "ingot")]
            runs = list(_run_both(command, variables, sides))
            show("".join(f"{text}\n" for text in notes.read(sides[1], "said")).encode())
            if not runs[-1].stopped_by:
                show(b"\n")
                _print(summary.render(*runs))
    except OSError as error:
        raise SetupError(f"--compare cannot go on: {error}") from None
    if number := runs[-1].stopped_by:
        _say("stopped, so there is no comparison.")
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    status = runs[1].status or runs[0].status
    return status if status >= 0 else 128 - status


def _run_both(command: list[str], variables: dict[str, str], sides: list[Side]) -> Iterator[Run]:
    where = "the CPU" if sides[0].device == "cpu" else sides[0].device
    titles = f'first on stock PyTorch, where "cuda" and "mps" mean {where}', "now on ingot"
    with tempfile.TemporaryFile() as spool:
        given = Input(spool)
        for side, title in zip(sides, titles, strict=True):
            _say(f"{title}:")
            yield (result := run(command, variables, side, given))
            if result.stopped_by:
                return


def _prepare(command: list[str], plain_path: str) -> str:
    """Do what is done once on a machine, so that neither side pays. Return stock's device."""
    child = Child("compare.command.first_use")
    if Path(command[0]).name.startswith("python"):
        child.python = command[0]
    found = list(child.run(variables={"PYTHONPATH": plain_path}))
    if not found:
        raise SetupError(f"PyTorch did not start: {child.crash}")
    if "error" in found[0]:
        raise SetupError(found[0]["error"])
    return str(found[0]["device"])


def first_use() -> Iterator[dict[str, str]]:
    """In a child: builds the binding, tests the GPU, and reads PyTorch from the disk."""
    import torch_ingot
    from torch_ingot._torch_version import require_supported_torch

    os.environ.pop(VARIABLE, None)
    try:
        require_supported_torch()
        import torch

        gpu = torch.accelerator.current_accelerator(check_available=True)
        torch_ingot.register()
        torch.ones(1, device="ingot").item()
    except RuntimeError as error:
        yield {"error": str(error)}
    else:
        yield {"device": gpu.type if gpu else "cpu"}


def _say(sentence: str) -> None:
    show(f"ingot: {sentence}\n".encode())


def _print(lines: Iterator[str]) -> None:
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, errors="backslashreplace"))
    sys.stdout.flush()
