"""`ingot doctor`: whether ingot can run here, on what, and what to do about each problem."""

import dataclasses
import json
import os
import platform
import shutil
import sys
import textwrap
from collections.abc import Iterator

from torch_ingot import __version__, _cache, _native, _settings
from torch_ingot._errors import SetupError
from torch_ingot._tools import engine_checks
from torch_ingot._tools.check import Check
from torch_ingot._tools.child import Child
from torch_ingot._tools.text import printable

_COLOURS = {"ok": 32, "absent": 2, "warning": 33, "failed": 31}
_STATUS_WIDTH, _NAME_WIDTH = 9, 15


def main(*, as_json: bool) -> int:
    checks = []
    for check in _all_checks():
        checks.append(check)
        if not as_json:
            _show(check)
    statuses = [check.status for check in checks]
    can_run = "failed" not in statuses
    if as_json:
        rows = [dataclasses.asdict(check) for check in checks]
        print(json.dumps({"can_run": can_run, "checks": rows}, indent=1))
    elif can_run:
        print("\ningot can run" + (", but see the warnings." if "warning" in statuses else "."))
    else:
        print("\ningot cannot run until what failed is put right.")
    return 0 if can_run else 1


def _show(check: Check) -> None:
    status = f"{check.status:<{_STATUS_WIDTH}}"
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        status = f"\x1b[{_COLOURS[check.status]}m{status}\x1b[0m"
    indent = _STATUS_WIDTH + _NAME_WIDTH
    width = max(shutil.get_terminal_size((100, 24)).columns - indent, 30)
    paragraphs = [*check.detail.splitlines(), check.advice and f"-> {check.advice}"]
    lines = [
        line
        for paragraph in paragraphs
        for line in textwrap.wrap(
            printable(paragraph), width, break_long_words=False, break_on_hyphens=False
        )
    ]
    print(f"{status}{check.name:<{_NAME_WIDTH}}" + f"\n{'':{indent}}".join(lines), flush=True)


def _all_checks() -> Iterator[Check]:
    library = _check_library()
    yield library
    if library.status == "failed":
        return
    settings = _check_settings()
    yield settings
    yield _check_cache()
    yield from engine_checks.run()
    yield from _checks_with_torch()


def _check_library() -> Check:
    facts = {
        "version": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    try:
        _native.core()
    except SetupError as error:
        return Check("ingot", "failed", str(error), facts=facts)
    return Check("ingot", "ok", "{version}, Python {python}, {system}".format(**facts), facts=facts)


def _check_settings() -> Check:
    names = sorted(name for name in os.environ if name.startswith("INGOT_"))
    chosen = {name: value for name in names if (value := _settings.text(name))}
    try:
        _native.check_settings()
    except SetupError as error:
        return Check("settings", "failed", str(error), "correct that variable, or unset it", chosen)
    detail = " ".join(f"{name}={value}" for name, value in chosen.items()) or "all are the defaults"
    if chosen.get("INGOT_SYNC") == "1":
        return Check("settings", "warning", detail, "unset INGOT_SYNC, or nothing fuses", chosen)
    return Check("settings", "ok", detail, facts=chosen)


def _check_cache() -> Check:
    try:
        root = _cache.roots()[0]
    except SetupError as error:
        return Check("cache", "failed", str(error), "correct that variable, or unset it")
    try:
        with _cache.locked(root / _cache.BINDINGS):
            return Check("cache", "ok", str(root), facts={"path": str(root)})
    except OSError as error:
        return Check(
            "cache",
            "warning",
            f"{root} cannot be used, so each run compiles its kernels again: "
            f"{error.strerror or error}",
            "set INGOT_CACHE_DIR to a folder that only you can write to",
            {"path": str(root)},
        )


def _checks_with_torch() -> Iterator[Check]:
    child = Child("torch_checks.run")
    yield from (Check(**fields) for fields in child.run())
    if child.crash:
        yield Check(
            "crash",
            "failed",
            f"the process that ran the next check ended early: {child.crash}",
            "if `python -c 'import torch'` fails too, reinstall PyTorch; otherwise run "
            "`ingot cache clear`, then try INGOT_ENGINE=cpu",
        )
