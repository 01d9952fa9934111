"""Numbers and tables, for people."""

import contextlib
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_LONGEST_PATH = 40


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" or count >= 100 else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s" if seconds < 100 else f"{seconds:,.0f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def counted(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith(("sh", "ch", "s")) else "s"
    return f"{count:,} {noun}{ending}"


def printable(text: str) -> str:
    """Keep a command line or a file's name from steering the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def wrapped(sentence: str, width: int, first: str, later: str) -> list[str]:
    return textwrap.wrap(
        printable(sentence),
        width,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def table(rows: Sequence[Sequence[str]], alignment: str) -> list[str]:
    """`alignment` has a < or a > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            f"{cell:{side}{width}}"
            for cell, side, width in zip(row, alignment, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def place(where: Mapping[str, Any]) -> str:
    """A `file` and `line`, as short as the file can be named."""
    if not where["file"]:
        return "(no Python line)"
    file = where["file"].rpartition("-packages/")[2]
    with contextlib.suppress(OSError):
        file = file.removeprefix(f"{Path.cwd()}/")
    if len(file) > _LONGEST_PATH:
        file = "/".join(Path(file).parts[-2:])
    return f"{file}:{where['line']}"


def places(where: Mapping[str, Any]) -> str:
    """Its place, and that of the user's own line if it is in an installed package."""
    return place(where) + (f" (from {place(own)})" if (own := where["called_from"]) else "")


def package(where: Mapping[str, Any]) -> str:
    """The installed package that holds the `file`, or ""."""
    _, is_installed, inside = where["file"].rpartition("-packages/")
    return str(inside.partition("/")[0].removesuffix(".py")) if is_installed else ""
