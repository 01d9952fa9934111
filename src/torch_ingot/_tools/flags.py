"""The flags of `ingot run`, which come before the program."""

import os
from pathlib import Path

from torch_ingot import _settings, _tools
from torch_ingot._errors import UsageError

COMPARE = "--compare"  # the launcher acts on it, so it is no setting

_SWITCHES = {
    "--report": (_tools.REPORT, "1"),
    "--verify": (_tools.VERIFY, "1"),
    "--verify=nan": (_tools.VERIFY, "nan"),
    COMPARE: (COMPARE, "1"),
}
# Each file starts as an empty JSON array, which every process adds to.
_FILES = {"--report-json": _tools.REPORT_JSON, "--trace": _tools.TRACE}
_HELP = {
    "--report": "at exit, say where the time went and what would help",
    "--report-json FILE": "write that report as JSON",
    "--trace FILE": "write a timeline that Perfetto opens",
    "--verify": "check each op against stock PyTorch, and stop at a difference",
    "--verify=nan": "also stop at the first op that makes a NaN",
    COMPARE: "run it twice, on stock PyTorch and on ingot, and compare time and output",
}


def describe() -> str:
    return "tools:\n" + "\n".join(f"  {flag:<20}{meaning}" for flag, meaning in _HELP.items())


def split(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """The settings that the leading flags stand for, and the program's own words."""
    settings: dict[str, str] = {}
    rest = list(words)
    while rest and rest[0].startswith("--") and rest[0] not in {"--", "--help"}:
        word = rest.pop(0)
        flag, has_value, value = word.partition("=")
        if word in _SWITCHES:
            settings.update([_SWITCHES[word]])
        elif flag in _FILES:
            if not has_value and rest and not rest[0].startswith("-"):
                value = rest.pop(0)
            settings[_FILES[flag]] = _output_path(flag, value)
        else:
            raise unknown(word)
    return settings, rest


def unknown(word: str) -> UsageError:
    import difflib

    near = difflib.get_close_matches(word, [*_SWITCHES, *_FILES], n=1)
    hint = f" (did you mean {near[0]}?)" if near else ""
    message = f"unknown option '{word}'{hint}; the options are {', '.join(_HELP)}"
    if not near:
        message += f". Python's own options go in `ingot run python {word} ...`"
    return UsageError(message)


def apply(settings: dict[str, str]) -> None:
    files = {flag: settings[name] for flag, name in _FILES.items() if name in settings}
    if len(set(files.values())) < len(files):
        raise UsageError(f"{' and '.join(files)} need a file each")
    for flag, path in files.items():
        _start_file(flag, path)
    os.environ.update(settings)


def _start_file(flag: str, path: str) -> None:
    try:
        Path(path).write_text("[\n]\n")
    except OSError as error:
        raise UsageError(f"{flag}: cannot write '{path}': {error.strerror}") from None


def _output_path(flag: str, name: str) -> str:
    """Refuse to replace anything but a JSON array: `--trace train.py` is an easy slip."""
    if not name:
        raise UsageError(f"{flag} needs the name of a file to write")
    path = Path(_settings.absolute(name))
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{flag}: '{name}' is not a regular file")
        with path.open("rb") as file:
            is_ours = file.read(2) in {b"", b"[\n"}
    except FileNotFoundError:
        is_ours = True
    except OSError as error:
        raise UsageError(f"{flag}: cannot write '{name}': {error.strerror}") from None
    if not is_ours:
        raise UsageError(
            f"{flag} FILE would replace '{name}', which ingot did not write: name another file"
        )
    return str(path)
