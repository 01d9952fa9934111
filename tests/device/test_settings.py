"""Settings as people really write them, and compilers that would compute in another way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import run_python
from torch_ingot import _build, _cache

KERNEL = """
import torch, torch_ingot
torch.manual_seed(0)
x = torch.cat([torch.randn(999), torch.tensor([torch.nan, torch.inf, -0.0, 1e-40])]).to("ingot")
y = (x.sin() * x.tanh() + 1e8 - 1e8 + x / 3).nan_to_num() * x.abs().sqrt().nan_to_num()
print(y.view(torch.int32).tolist(), torch.tensor(1e-40).mul(2).item())
"""


@pytest.fixture
def run_with(tmp_path):
    def run(program, **settings):
        base = {"INGOT_CACHE_DIR": str(tmp_path / "cache"), "INGOT_ENGINE": "cpu"}
        return run_python(program, env=os.environ | base | settings, cwd=tmp_path)

    return run


def test_flags_in_cc_change_no_bit(run_with):
    expected = run_with(KERNEL, INGOT_TIER="interpreter")
    flags = "-Ofast -ffast-math -ffp-contract=fast -fsingle-precision-constant -Dfloat=double"
    run = run_with(KERNEL, INGOT_TIER="compiled", CC=f"'cc' {flags}")
    assert (run.returncode, run.stdout) == (0, expected.stdout), run.stderr


def test_a_compiler_that_insists_on_fast_math_is_refused(run_with, tmp_path):
    (tmp_path / "fast cc").write_text('#!/bin/sh\nexec cc "$@" -ffast-math\n')
    (tmp_path / "fast cc").chmod(0o700)
    run = run_with(KERNEL, INGOT_TIER="compiled", CC=str(tmp_path / "fast cc"))
    assert "the compiler named by CC insists on fast" in run.stderr


def test_fast_math_does_not_reach_the_binding(monkeypatch):
    monkeypatch.setenv("CXX", " c++ -Ofast -g -ffast-math\r")
    assert _build.find_compiler() == ["c++", "-g"]


@pytest.mark.parametrize("form", [" {} ", "{}\r", "\t{}\r\n", '"{}"', "'{}'\r"])
def test_white_space_quotes_and_a_tilde(tmp_path, form):
    (work := tmp_path / "work").mkdir()
    settings = {
        "INGOT_MEMORY_LIMIT": "2 GB",
        "INGOT_ENGINE": "cpu",
        "INGOT_TIER": "compiled",
        "INGOT_SYNC": "0",
        "INGOT_DEBUG": "",
        "INGOT_GPU_TIMEOUT": "5",
        "INGOT_REPORT": "0",
        "INGOT_CACHE_DIR": "~/my cache",
        "INGOT_TRACE": "~/trace.json",
        "CC": "cc",
    }
    environment = os.environ | {name: form.format(value) for name, value in settings.items()}
    environment["HOME"] = str(tmp_path)
    default = _cache.roots()[-2]
    if default.is_relative_to(Path.home()):  # which saves building the binding
        link = tmp_path / default.relative_to(Path.home())
        link.parent.mkdir(parents=True)
        link.symlink_to(default)
    program = """
import torch
print(torch.ones(8, device="cuda").exp().sum().item() > 0, torch.cuda.mem_get_info()[1] >> 30)
"""
    command = [sys.executable, "-m", "torch_ingot", "run", "--report-json=~/r", "-c", program]
    run = subprocess.run(
        command, env=environment, cwd=work, capture_output=True, text=True, check=False
    )
    assert (run.stdout, run.stderr) == ("True 2\n", "")
    assert not list(work.iterdir())
    assert list((tmp_path / "my cache").rglob("*.so"))
    assert {"r", "trace.json"} <= {path.name for path in tmp_path.iterdir()}
