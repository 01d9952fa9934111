"""What `ingot bench` has found on each side, and whether the sides agree."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Result:
    # It is "unchecked" if stock's CPU has no result to compare it with.
    status: Literal["ok", "unchecked", "wrong", "failed", "crashed", "timed out"] = "ok"
    seconds: float | None = None
    gpu_share: float | None = None  # of ingot's launches
    detail: str = ""
    samples: list[list[float]] = field(default_factory=list)  # one for each time that it ran

    def update(self, message: dict[str, Any]) -> None:
        """A later time replaces an earlier one, but a failure stands."""
        if "error" in message:
            self.status, self.detail = "failed", message["error"]
        else:
            self.seconds, self.gpu_share = message["seconds"], message["gpu_share"]
            self.samples.append(message["sample"])


@dataclass
class Side:
    name: str
    device: str
    engine: str | None = None
    processor: str | None = None  # the name of its GPU
    problem: str = ""  # a failure outside any case
    stopped: str = ""  # where its time ran out
    output: list[str] = field(default_factory=list)  # the last lines that it printed
    results: dict[str, Result] = field(default_factory=dict)  # of the cases that it reached

    def note_timeout(self, case: str | None, seconds: float) -> None:
        self.stopped = f"its {seconds:.0f} s ran out " + (
            f"in {case}" if case else "outside a case"
        )
        if case in self.results:
            self.stopped += "; from there on, each time is of a single early call"
        elif case:
            self.results[case] = Result("timed out")
            self.stopped += "; each time is of a single early call"

    def has_failed(self) -> bool:
        """Being slow is no failure, and nor is what stock's GPU cannot run."""
        statuses = {result.status for result in self.results.values()}
        broke = bool(self.problem or statuses & {"failed", "crashed"})
        return "wrong" in statuses or (broke and self.device in {"cpu", "ingot"})


def compare(side: Side, reference: Side, tolerances: dict[str, float]) -> None:
    for name, result in side.results.items():
        if result.status != "ok":
            continue
        expected = reference.results.get(name, Result()).samples
        if not expected:
            result.status = "unchecked"
            continue
        for sample in result.samples:
            if difference := _difference(sample, expected[0], tolerances[name]):
                result.status, result.detail = "wrong", difference


def _difference(sample: list[float], expected: list[float], tolerance: float) -> str:
    """A sample starts with the mean magnitude, which sets the scale for elements near zero."""
    if len(sample) != len(expected):
        return "its result has another size than stock cpu's"
    wrong = [
        (got, wanted)
        for got, wanted in zip(sample, expected, strict=True)
        if not math.isclose(got, wanted, rel_tol=tolerance, abs_tol=tolerance * expected[0])
    ]
    if not wrong:
        return ""
    got, wanted = wrong[-1]
    return (
        f"{len(wrong)} of {len(sample)} numbers differ, as {got:.7g} for stock cpu's {wanted:.7g}"
    )
