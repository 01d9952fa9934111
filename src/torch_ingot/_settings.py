"""Reads the environment variables that Python needs, by the rules of core/base/settings.c."""

import os
import re
from pathlib import Path


def text(name: str) -> str:
    """Without the white space and the quotes that a .env file may leave around it."""
    value = os.environ.get(name, "").strip()
    quoted = re.fullmatch(r""""([^"]*)"|'([^']*)'""", value)
    return quoted[0][1:-1].strip() if quoted else value


def path(name: str) -> str:
    """Absolute, since the program may change directory. Empty if the variable is unset."""
    return absolute(value) if (value := text(name)) else ""


def absolute(name: str) -> str:
    # Unlike pathlib's expanduser, this leaves a name such as "~draft" as it is.
    return str(Path(os.path.expanduser(name)).absolute())  # noqa: PTH111
