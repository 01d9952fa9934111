"""Bans variadic and unprototyped function pointers in the given C files: lint_casts.py FILE...

Apple silicon passes variadic arguments on the stack, so such a cast of objc_msgSend garbles them.
Linux passes them in registers, even on arm64, so no test that runs there could notice.
"""

import re
import subprocess
import sys
from pathlib import Path

INEXACT = re.compile(r"\(\s*\*[^()]*\)\s*\((?:\s*|[^()]*\.\.\.\s*)\)")


def expanded(path):
    """The preprocessed text that comes from the file and its neighbours."""
    command = ["cc", "-E", f"-I{path.parents[2]}", "-Icore", "-Icore/include", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    parts = re.split(r'^# \d+ "(.*)".*$', text, flags=re.MULTILINE)
    sections = zip(parts[1::2], parts[2::2], strict=True)
    return " ".join(body for origin, body in sections if Path(origin).parent == path.parent)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if found := INEXACT.search(expanded(Path(name))):
            sys.exit(f"{name}: a function pointer without an exact prototype: {found[0]}")
