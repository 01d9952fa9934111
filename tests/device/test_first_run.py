"""What a program's first run relies on: the interpreter, the common kernels and the finisher."""

import os
import subprocess
import time

import pytest

from helpers import run_python
from torch_ingot import _build, _cache, _common_kernels, _native

# Lengths around a vector's, a stacked run's and a tile's, and counts around the carry of a sum.
SHORT_ROWS = """
import zlib, torch, torch_ingot
def swap(a, b):
    torch.ingot.synchronize()
    kept = a.clone()
    a.copy_(b), b.copy_(kept)
    del kept
    torch.ingot.synchronize()
    return a - b
torch.manual_seed(0)
for lanes in (2, 3, 4, 7, 8, 16, 17, 32, 40, 64, 100, 128, 129):
    for rows in (2, 5, 33, 70):
        x, bias, scale = (torch.randn(s).to("ingot") for s in ((3, rows, lanes), lanes, (rows, 1)))
        index = torch.randint(2, (rows,)).to("ingot")
        spread = torch.randint(lanes, x.shape).to("ingot")
        wide, gapped, tables = x.double(), x.repeat(1, 1, 2), x[:, :2].clone()
        torch.ingot.synchronize()
        for work in (
            lambda: (x + bias) * scale.exp() + torch.arange(rows, device="ingot")[:, None],
            lambda: (wide * scale).softmax(-1),
            lambda: (x * scale).log_softmax(-1),
            lambda: (x * scale.sin() + bias).softmax(1),
            lambda: x.argmax(-1),
            lambda: swap(x.flatten() * 2, x.flatten() * 3),
            lambda: (x - x.mean((0, 2), keepdim=True)).square().sum((0, 2)),
            lambda: (y := gapped[..., :lanes].exp()) / y.sum((1, 2), keepdim=True),
            lambda: (x[:, index] * bias).half(),
            lambda: tables.index_add(1, index, x * bias),
            lambda: x.scatter_add(2, spread, x.gather(2, spread)),
        ):
            print(lanes, rows, zlib.crc32(work().cpu().contiguous().numpy()))
"""

HOT_KERNELS = """
import torch, torch_ingot
x = torch.rand(70000).to("ingot")
for function in 2 * [torch.sin, torch.cos, torch.erf, torch.log1p, torch.expm1]:
    torch.testing.assert_close(function(x).cpu(), function(x.cpu()))
print(torch.ingot.stats()["compiles"])
"""

GATED_COMPILER = """#!/bin/sh
for _ in $(seq 2000); do [ -e "$INGOT_CACHE_DIR/go" ] || sleep 0.05; done
echo >>"$INGOT_CACHE_DIR/calls"
exec cc "$@"
"""


@pytest.fixture
def run(tmp_path):
    """Runs a program on the CPU engine, with an empty kernel cache."""
    (tmp_path / _cache.BINDINGS).symlink_to(_build.ensure_binding().parent)

    def run(program, **settings):
        given = {"INGOT_CACHE_DIR": tmp_path, "INGOT_ENGINE": "cpu", "INGOT_TIER": "auto"}
        done = run_python(program, env=os.environ | given | settings)
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout

    return run


def test_the_interpreter_gives_the_bits_of_compiled_code(run):
    interpreted = run(SHORT_ROWS, INGOT_TIER="interpreter").splitlines()
    assert interpreted == run(SHORT_ROWS, INGOT_TIER="compiled").splitlines()
    assert len(interpreted) == 13 * 4 * 11


def test_one_call_after_the_exit_builds_what_was_waiting(run, tmp_path):
    compiler = tmp_path / "gated cc"
    compiler.write_text(GATED_COMPILER)
    compiler.chmod(0o700)
    assert run(HOT_KERNELS, CC=compiler) == "5\n"
    assert not (tmp_path / "calls").exists()
    (tmp_path / "go").touch()
    deadline = time.monotonic() + 120
    while len(list(tmp_path.glob("cpu-1/" + "?" * 32))) < 5:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert run(HOT_KERNELS, CC=compiler) == "0\n"
    assert (tmp_path / "calls").read_text() == "\n"


def test_the_finisher_does_not_bring_back_a_cache_that_was_removed(tmp_path):
    def finish():
        words = [_native.LIB / "ingot-finish", "0", tmp_path, "9999999", "cc", "baseline"]
        subprocess.run(words, input=b"void ingot_kernel(void) {}\0", check=False)
        return sorted(path.suffix for path in tmp_path.rglob("*"))

    assert finish() == []
    (tmp_path / "cpu-1").mkdir(mode=0o700)
    assert finish() == ["", "", ".so"]


def test_common_kernels_need_no_compiler(run):
    _common_kernels.ensure(_build.ensure_binding())
    program = """
import torch, torch_ingot
x, y = torch.randn(300, 70), torch.randn(70)
for work in (torch.add, lambda x, _: x.relu(), lambda x, _: x.softmax(1), lambda x, _: x.sum(1)):
    torch.testing.assert_close(work(x.to("ingot"), y.to("ingot")).cpu(), work(x, y))
print(torch.ingot.stats()["compiles"])
"""
    assert run(program, CC="no-such-compiler", INGOT_TIER="compiled") == "0\n"
