"""`ingot run`: replaces this process with the program, so that all else is as with `python`.

The redirect travels in PYTHONPATH, as _site/sitecustomize.py, and so reaches child processes too.
"""

import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path
from typing import NoReturn

from torch_ingot import _native
from torch_ingot._errors import UsageError
from torch_ingot._tools import flags

_SITE = str(Path(__file__).resolve().with_name("_site"))


def _python_path() -> list[str]:
    return os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []


def redirect_child_processes() -> None:
    folders = _python_path()
    if folders[:1] != [_SITE]:
        os.environ["PYTHONPATH"] = os.pathsep.join([_SITE, *folders])


def run(words: list[str], tool_settings: dict[str, str]) -> NoReturn:
    command = _command(words[1:] if words[:1] == ["--"] else words)
    _refuse_isolated_python(command)
    _native.check_settings()
    compares = tool_settings.pop(flags.COMPARE, None)
    flags.apply(tool_settings)
    plain_path = os.pathsep.join(folder for folder in _python_path() if folder != _SITE)
    redirect_child_processes()
    if compares:
        from torch_ingot._tools.compare.command import main

        sys.exit(main(command, plain_path))
    # Python ignores these two, and an ignored signal would stay ignored in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execv(command[0], command)
    except OSError as error:
        raise UsageError(f"cannot run '{command[0]}': {error.strerror}") from None


def _command(words: list[str]) -> list[str]:
    if not words:
        raise UsageError("name a script, a module or a command")
    target = words[0]
    python = [sys.executable, *_interpreter_options(), *words]
    if words in (["-m"], ["-c"]):
        raise UsageError(f"{target} needs an argument")
    if target == "-" or target.startswith(("-m", "-c")):
        return python
    if target.startswith("-"):
        raise flags.unknown(target)
    if not target.endswith(".py") and (program := _find_program(target)):
        return [program, *words[1:]]
    if Path(target).exists():
        return python
    raise UsageError(f"no such script or command: '{target}'")


def _find_program(name: str) -> str | None:
    """Look in ingot's own environment first, since it need not be the active one."""
    return shutil.which(
        name, path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    )


def _interpreter_options() -> list[str]:
    """Return, for example, the -u of `python -u -m torch_ingot run`."""
    before_arguments = sys.orig_argv[1 : -len(sys.argv)]
    return before_arguments[:-1] if before_arguments[-1:] == ["-m"] else []


def _refuse_isolated_python(command: list[str]) -> None:
    """Such an interpreter would miss the redirect, and most programs then use the CPU quietly."""
    if not Path(command[0]).name.startswith("python"):
        return
    words = iter(command[1:])
    for word in words:
        if word in {"-W", "-X"}:
            next(words, None)
        elif not word.startswith("-") or word[1:2] in {"", "-", "c", "m"}:
            return
        elif word[1] not in "WX" and set(word) & set("EIS"):
            raise UsageError(f"`python {word}` skips the start-up hook that the redirect needs")
