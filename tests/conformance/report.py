"""Rewrites the generated part of docs/internals/ops.md: `report.py PAGE LEDGER...`."""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import ledger
from exceptions import EXCEPTIONS, NO_ORACLE, WIDER

MARK = "<!-- `make conformance` writes the rest of this page. -->"
SUITES = {
    "test_op": "`op_db`",
    "test_op_errors": "`op_db` error inputs",
    "test_module": "`module_db`",
    "test_module_errors": "`module_db` error inputs",
    "test_optimizer": "`optim_db`",
    "test_optimizer_errors": "`optim_db` error inputs",
}
PLACES = ["fused", "mixed", "host", "no work", "none"]


def table(heads, rows):
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def parts(test):
    """The suite, the entry and the dtype in a name such as "test_op[add-float32]"."""
    suite, _, rest = test.removesuffix("]").partition("[")
    entry, _, dtype = rest.rpartition("-")
    return suite, entry, dtype


def results(runs):
    groups = defaultdict(lambda: {name: [] for name in runs})
    for name, rows in runs.items():
        for test, row in rows.items():
            suite, _, dtype = parts(test)
            groups[suite, dtype if suite == "test_op" else ""][name].append(row)

    def score(rows):
        passed = sum(row["outcome"] == "passed" for row in rows)
        cases = sum(row["cases"] for row in rows)
        return f"{passed} of {len(rows)} ({cases:,})" if rows else ""

    order = sorted(groups, key=lambda group: (list(SUITES).index(group[0]), group[1]))
    rows = [
        [f"{SUITES[suite]} {dtype}".strip(), *map(score, groups[suite, dtype].values())]
        for suite, dtype in order
    ]
    return table(["Suite", *map(str.capitalize, runs)], rows)


def place(seen):
    """One word for where an entry's samples ran."""
    working = set(seen) - {"no work"}
    if len(working) > 1:
        return "mixed"
    return next(iter(working or seen), "none")


def placement(rows):
    entries = defaultdict(list)
    for test, row in sorted(rows.items()):
        suite, entry, dtype = parts(test)
        if (suite, dtype) == ("test_op", "float32") and row["places"]:
            places = tuple(place(row["places"].get(way, [])) for way in ("forward", "backward"))
            entries[places].append(entry.replace("nn.functional.", "F."))
    order = sorted(entries, key=lambda places: [PLACES.index(each) for each in places])
    rows = [
        [*places, str(len(entries[places])), f"`{'`, `'.join(entries[places])}`"]
        for places in order
    ]
    return table(["Forward", "Backward", "Count", "Entries"], rows)


def exceptions():
    failing = [[f"`{'`, `'.join(tests)}`", reason] for reason, tests in EXCEPTIONS.items()]
    wider = [[f"`{test}`", f"{atol:.0e}", reason] for test, (atol, reason) in WIDER.items()]
    unjudged = [
        [f"`{'`, `'.join(entries)}`", case, reason] for (case, reason), entries in NO_ORACLE.items()
    ]
    return [
        table(["Failing", "Reason"], failing),
        "These have a wider tolerance than PyTorch's.",
        table(["Entry", "Absolute tolerance", "Reason"], wider),
        "These cases are left out, because stock PyTorch has no answer to compare with.",
        table(["Entries", "Case", "Reason"], unjudged),
    ]


def main(page, *ledgers):
    runs = {path.stem: ledger.read(path) for path in ledgers}
    legend = (
        "In float32, on the samples that have elements. *Fused* ran as ingot's kernels and matrix "
        "products. *Host* needed some other kernel of PyTorch's, or a random draw. *Mixed* depends "
        "on the sample. *No work* touches only metadata. *None* has no gradient."
    )
    sections = [
        page.read_text().partition(MARK)[0] + MARK,
        "## Results",
        "Entries that pass, with the number of comparisons in brackets.",
        results(runs),
        "## Exceptions",
        *exceptions(),
        "## What is fused and what runs on the host",
        textwrap.fill(legend, 100),
        placement(next(iter(runs.values()))),
    ]
    page.write_text("\n\n".join(sections) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
