"""The check of the core's includes, which `make lint` runs."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def check(core):
    command = [sys.executable, ROOT / "tools/check_layers.py", core]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_core_passes():
    assert check(ROOT / "core").stderr == ""


@pytest.mark.parametrize(
    ("source", "included", "words"),
    [
        ("engine/memory.c", "backends/gpu/residence.h", "points up"),
        ("plan/fuse.c", "backends/registry.h", "points up"),
        ("nodes/loop.c", "tape/tape.h", "points up"),
        ("base/text.h", "../ir/ir.h", "name of a layer"),
        ("ops/nonzero.c", "backends/cpu/cpu.h", "must not know"),
        ("exec/run.c", "backends/gpu/gpu.h", "only the registry"),
        ("backends/registry.h", "backends/gpu/gpu.h", "only the registry"),
        ("backends/gpu/trial.c", "backends/registry.h", "leaves the gpu"),
        ("backends/cpu/grid.c", "backends/gpu/gpu.h", "leaves the cpu"),
    ],
)
def test_a_planted_include_fails(tmp_path, source, included, words):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "ingot.h"\n#include "{included}"\n')
    result = check(tmp_path)
    assert result.returncode == 1
    assert f"{source}:2:" in result.stderr
    assert words in result.stderr
