"""`ingot cache`, and what may reach the files that are kept there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import run_python
from torch_ingot import _build, _cache

KEY = "0123456789abcdef" * 2

RECORDING_COMPILER = """#!/bin/sh
for word; do case $word in *.c) cat "$word" >>"$SOURCES";; esac; done
exec cc "$@"
"""


@pytest.fixture
def ingot(tmp_path):
    def run(*words, **settings):
        folders = {"INGOT_CACHE_DIR": tmp_path, "XDG_CACHE_HOME": tmp_path / "default"}
        command = [sys.executable, "-m", "torch_ingot", *words]
        env = os.environ | folders | settings
        return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    return run


def make_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        (root / name).write_bytes(os.urandom(2**19))


def test_it_is_shown_and_cleared(ingot, tmp_path):
    foreign = ["thesis.tex", "rates/2026.csv", f"photos/{KEY}"]
    make_files(tmp_path, f"cpu-1/{KEY}", f"cpu-1/{KEY}.so", f"cpu-1/{KEY}.a1B2c3/kernel.c")
    make_files(tmp_path, f"verdicts/{KEY}", *foreign)
    shown = ingot("cache", INGOT_CACHE_LIMIT="2 GiB").stdout
    assert re.search(r"CPU kernels +1 +1\.0 MiB\n.*GPU kernels +1 +0\.5 MiB\n", shown)
    assert "2048.0 MiB" in shown

    assert ingot("cache", "clear").stdout == f"Removed 1.5 MiB from {tmp_path}\n"
    left = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()}
    assert left == set(foreign)


def test_a_folder_that_is_not_private_is_pointed_out(ingot, tmp_path):
    make_files(tmp_path, f"cpu-1/{KEY}")
    (tmp_path / "cpu-1").chmod(0o777)
    assert "another user can write" in ingot("cache").stdout


def test_mistakes_are_named(ingot):
    assert re.search("'clean'.*clear", ingot("cache", "clean").stderr)
    assert "INGOT_CACHE_LIMIT: 'lots'" in ingot("cache", INGOT_CACHE_LIMIT="lots").stderr


def test_every_kind_of_entry_in_the_core_is_known():
    core = "".join(path.read_text() for path in Path(__file__).parents[2].glob("core/**/*.[ch]"))
    kinds = re.findall(
        r'(?:ingot_cache_(?:get|put|path)\(|CACHE_KIND\[\] = |LIBRARY_KIND )"([^"]+)"', core
    )
    assert {*kinds, _cache.BINDINGS} == set(_cache.KINDS)


def test_no_text_of_the_user_reaches_a_shell_or_a_kernel(tmp_path):
    folder = tmp_path / "mine \"*/ 'x' $(touch ran) `touch ran`; touch ran"
    make_files(folder, "cc")
    (folder / "cc").write_text(RECORDING_COMPILER)
    (folder / "cc").chmod(0o700)
    (folder / _cache.BINDINGS).symlink_to(_build.ensure_binding().parent)
    program = """
import torch, torch_ingot
with torch.profiler.record_function("mine"):
    mine = torch.div(torch.full((98765,), 8642.0, device="ingot"), 4321, rounding_mode="floor")
print(mine.sum().item())
"""
    settings = {"INGOT_CACHE_DIR": folder, "CC": folder / "cc", "SOURCES": tmp_path / "sources"}
    settings |= {"INGOT_TIER": "compiled", "INGOT_ENGINE": "cpu"}
    run = run_python(program, env=os.environ | settings, cwd=tmp_path)
    assert run.stdout == "197530.0\n", run.stderr
    assert list(folder.glob("cpu-1/*.so"))
    assert not re.search(r"\b(mine|98765|8642|4321)\b", (tmp_path / "sources").read_text())
    assert not list(tmp_path.rglob("ran"))
