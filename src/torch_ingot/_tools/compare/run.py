"""Runs the program once: feeds it, keeps and shows its output, and measures it."""

import contextlib
import dataclasses
import os
import select
import signal
import stat
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from torch_ingot._errors import UsageError
from torch_ingot._tools.compare import Side, memory

STREAMS = ("standard output", "standard error")
MOST_KEPT_BYTES = 64 << 20

_CHUNK = 1 << 16
_MOST_LATE_CHUNKS = 64  # a process that was left behind may print for ever
_SAMPLE_SECONDS = 0.1
_IDLE_PER_SAMPLE = 50  # so that measuring takes little from what is measured


@dataclasses.dataclass
class Run:
    side: Side
    status: int = 0  # negative for a signal
    seconds: float = 0
    peak_bytes: int = 0
    was_cut: bool = False  # not all of its output was kept
    stopped_by: int = 0  # a signal that the launcher got

    def output(self, stream: str) -> Path:
        return Path(self.side.folder, stream)


class Input:
    """Standard input, which both runs must read from its start."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._has_ended = False
        kind = os.fstat(0).st_mode
        self._start = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(kind) else None
        self.needs_pipe = stat.S_ISFIFO(kind) or stat.S_ISSOCK(kind)

    def rewind(self) -> None:
        if self._start is not None:
            os.lseek(0, self._start, os.SEEK_SET)
        self._given = 0

    def has_more(self) -> bool:
        """Whether `give` can go on without `take`."""
        return self._has_ended or self._given < self._spool.tell()

    def take(self) -> None:
        chunk = os.read(0, _CHUNK)
        self._spool.write(chunk)
        self._spool.flush()
        self._has_ended = not chunk

    def give(self, pipe: IO[bytes]) -> None:
        """Closes the pipe at the end of the input."""
        chunk = os.pread(self._spool.fileno(), _CHUNK, self._given)
        try:
            self._given += os.write(pipe.fileno(), chunk)
        except BlockingIOError:
            return
        except BrokenPipeError:
            chunk = b""
        if not chunk:
            pipe.close()


def run(command: list[str], variables: dict[str, str], side: Side, given: Input) -> Run:
    result = Run(side)
    given.rewind()
    started = time.monotonic()
    try:
        process = subprocess.Popen(
            command,
            env=variables | side.variables(),
            stdin=subprocess.PIPE if given.needs_pipe else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            close_fds=False,  # as for `ingot run`, which replaces itself
        )
    except OSError as error:
        raise UsageError(f"cannot run '{command[0]}': {error.strerror}") from None
    ended, tell_end = os.pipe()

    def wait() -> None:
        _, status, usage = os.wait4(process.pid, 0)
        result.seconds = time.monotonic() - started
        process.returncode = result.status = os.waitstatus_to_exitcode(status)
        peaks.append(usage.ru_maxrss * memory.MAXRSS_UNIT)
        os.close(tell_end)

    peaks: list[int] = []
    threading.Thread(target=wait, daemon=True).start()
    sampler = threading.Thread(target=_sample, args=(process.pid, ended, peaks), daemon=True)
    sampler.start()
    with _passing_signals(process, result), process:
        try:
            _pump(process, given, result, ended)
        finally:
            _send(process, signal.SIGKILL)  # it is still there only if the launcher has failed
            sampler.join()
            os.close(ended)
    result.peak_bytes = max(peaks)
    return result


def _send(process: "subprocess.Popen[bytes]", number: int) -> None:
    """Popen's own method might reap it, and its figures would be lost."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, number)


def _sample(pid: int, ended: int, peaks: list[int]) -> None:
    """The system's own peak is that of the largest process alone."""
    peak, pause = 0, _SAMPLE_SECONDS
    while not select.select([ended], [], [], pause)[0]:
        before = time.thread_time()
        peak = max(peak, memory.of_family(pid))
        pause = max(_SAMPLE_SECONDS, _IDLE_PER_SAMPLE * (time.thread_time() - before))
    peaks.append(peak)


@contextlib.contextmanager
def _passing_signals(process: "subprocess.Popen[bytes]", result: Run) -> Iterator[None]:
    def handle(number: int, _frame: Any) -> None:
        result.stopped_by = number
        # A terminal sends Ctrl-C to the program too, and a second would cut its clean-up short.
        if number != signal.SIGINT or not _is_in_foreground():
            _send(process, number)

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in heeded}
    before[signal.SIGPIPE] = signal.signal(signal.SIGPIPE, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _pump(process: "subprocess.Popen[bytes]", given: Input, result: Run, ended: int) -> None:
    """Until the program ends, and not its pipes: a server that it started may hold them."""
    stdin = process.stdin
    if stdin:
        os.set_blocking(stdin.fileno(), False)
    with contextlib.ExitStack() as stack:
        files = {
            pipe.fileno(): stack.enter_context(result.output(stream).open("wb"))
            for pipe, stream in zip((process.stdout, process.stderr), STREAMS, strict=True)
            if pipe
        }
        late_chunks, last = 0, b"\n"
        while late_chunks < _MOST_LATE_CHUNKS:
            feeding = [stdin] if stdin and not stdin.closed else []
            sources = [0] if feeding and not given.has_more() else []
            readable, writable, _ = select.select(
                [ended, *files, *sources], [] if sources else feeding, []
            )
            if ended in readable:
                late_chunks += 1
                # The first look may have come just before its last words.
                if not (readable := select.select(list(files), [], [], 0)[0]):
                    break
            elif 0 in readable:
                given.take()
            elif writable:
                given.give(writable[0])
            for pipe in files.keys() & readable:
                if chunk := os.read(pipe, _CHUNK):
                    _keep(chunk, files[pipe], result)
                    last = chunk
                else:
                    del files[pipe]
    if not last.endswith(b"\n"):
        show(b"\n")


def _keep(chunk: bytes, file: IO[bytes], result: Run) -> None:
    show(chunk)
    room = MOST_KEPT_BYTES - file.tell()
    file.write(chunk[:room])
    result.was_cut |= len(chunk) > room


def show(chunk: bytes) -> None:
    """On standard error, so that standard output is the comparison alone."""
    with contextlib.suppress(OSError):
        while chunk:
            chunk = chunk[os.write(2, chunk) :]
