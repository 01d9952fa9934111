"""The lines in which two outputs differ, in time and memory that suit outputs of any size."""

import dataclasses
import itertools
import math
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

_LONGEST_LINE = 1 << 16
_REACH = 500  # how many lines one side may have that the other lacks
_MOST_SHOWN = 6  # at each end

_ESCAPE = re.compile(rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))")
# A log's time of day, and a progress bar's times and rate. These differ between any two runs.
_CLOCK = re.compile(
    rb"(?<![\d.])(?:\d{4}[-/]\d\d[-/]\d\d[ T])?\d{1,3}:\d\d:\d\d(?:[.,]\d+)?"
    rb"|\[[\d:]+(?:<[\d:?]+)?, +[\d.?]+ ?(?:\w+/s|s/\w+)"
    rb"|(?<![\d.])[\d.]+ ?(?:it/s|s/it)"
)
_NUMBER = re.compile(rb"(?<![\w.])-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")

Pair = tuple[bytes | None, bytes | None]  # stock's line and ingot's; None where a side has none


@dataclasses.dataclass
class Differences:
    same: int = 0
    clocks: int = 0  # of those, the ones that differ in clock times alone
    count: int = 0
    first: list[Pair] = dataclasses.field(default_factory=list)
    last: deque[Pair] = dataclasses.field(default_factory=lambda: deque(maxlen=_MOST_SHOWN))

    def add(self, pair: Pair) -> None:
        self.count += 1
        (self.first if len(self.first) < _MOST_SHOWN else self.last).append(pair)


def compare(stock: Path, ingot: Path) -> Differences:
    found = Differences()
    sources = _lines(stock), _lines(ingot)
    left: deque[bytes] = deque()
    right: deque[bytes] = deque()

    def fill(count: int) -> None:
        for lines, source in zip((left, right), sources, strict=True):
            lines.extend(itertools.islice(source, max(count - len(lines), 0)))

    while True:
        fill(1)
        if not left and not right:
            return found
        if left and right and (left[0] == right[0] or _key(left[0]) == _key(right[0])):
            found.same += 1
            found.clocks += left.popleft() != right.popleft()
            continue
        fill(_REACH)
        stocks, ingots = _way_back(left, right)
        for pair in _paired(_taken(left, stocks), _taken(right, ingots)):
            found.add(pair)


def _lines(path: Path) -> Iterator[bytes]:
    """As a terminal would leave them: without colours, and a progress bar in its last state."""
    line = b""
    with path.open("rb") as file:
        while part := file.readline(_LONGEST_LINE):
            line += part
            if b"\r" in line:
                line = line[line.rstrip().rfind(b"\r") + 1 :]
            if line.endswith(b"\n") or len(line) >= _LONGEST_LINE:
                if visible := _ESCAPE.sub(b"", line).rstrip():
                    yield visible
                line = b""
    if visible := _ESCAPE.sub(b"", line).rstrip():
        yield visible


def _key(line: bytes) -> bytes:
    return _CLOCK.sub(b"", line) if b":" in line or b"/" in line else line


def _way_back(left: deque[bytes], right: deque[bytes]) -> tuple[int, int]:
    """How many lines of each come before the nearest one that they share."""
    seen: tuple[dict[bytes, int], dict[bytes, int]] = {}, {}
    for depth, pair in enumerate(itertools.zip_longest(left, right)):
        keys = [(side, _key(line)) for side, line in enumerate(pair) if line is not None]
        for side, key in keys:
            seen[side].setdefault(key, depth)
        for _, key in keys:
            if key in seen[0] and key in seen[1]:
                return seen[0][key], seen[1][key]
    return len(left), len(right)


def _taken(lines: deque[bytes], count: int) -> list[bytes]:
    return [lines.popleft() for _ in range(count)]


def _paired(stocks: list[bytes], ingots: list[bytes]) -> Iterator[Pair]:
    """A warning on one side must not put each later line beside the wrong one."""
    left, right = deque(stocks), deque(ingots)
    while left and right:
        if len(left) == len(right) or _wording(left[0]) == _wording(right[0]):
            yield left.popleft(), right.popleft()
        else:
            yield (left.popleft(), None) if len(left) > len(right) else (None, right.popleft())
    yield from itertools.zip_longest(left, right)


def _wording(line: bytes) -> bytes:
    return b"".join(_NUMBER.sub(b"#", _key(line)).split())


def relative_difference(stock: bytes, ingot: bytes) -> float | None:
    """The largest between their numbers, if they differ in nothing else."""
    if _wording(stock) != _wording(ingot):
        return None
    numbers = (map(float, _NUMBER.findall(_key(line))) for line in (stock, ingot))
    pairs = zip(*numbers, strict=False)
    gaps = [abs(a - b) / max(abs(a), abs(b)) for a, b in pairs if a != b]
    return max(gaps) if gaps and all(map(math.isfinite, gaps)) else None
