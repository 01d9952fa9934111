"""`ingot doctor`."""

import json
import sys

import torch


def with_fake_torch(ingot, source):
    (ingot.folder / "fake").mkdir(exist_ok=True)
    ingot.write("fake/torch.py", source)
    return {"PYTHONPATH": f"{ingot.folder / 'fake'}:{ingot.environment['PYTHONPATH']}"}


def test_it_can_run_without_a_c_compiler_or_a_gpu(ingot, no_opencl):
    run = ingot("doctor", "--json", CC="no-such-compiler", INGOT_TIER="auto", **no_opencl)
    result = json.loads(run.stdout)
    checks = {check["name"]: check for check in result["checks"]}
    assert (run.returncode, result["can_run"]) == (0, True)
    assert checks["C compiler"]["status"] == "warning"
    assert "no-such-compiler" in checks["C compiler"]["detail"]
    assert "set CC" in checks["C compiler"]["advice"]
    assert checks["PyTorch"]["facts"]["version"] == torch.__version__
    assert {checks[name]["status"] for name in ("cpu engine", "binding", "device")} == {"ok"}
    assert all(min(times.values()) > 0 for times in checks["speed"]["facts"].values())
    if sys.platform == "linux":
        assert checks["metal engine"]["status"] == checks["opencl engine"]["status"] == "absent"
        assert "OpenCL" in checks["opencl engine"]["detail"]


def test_an_old_pytorch_fails(ingot, no_opencl):
    run = ingot("doctor", **with_fake_torch(ingot, "__version__ = '2.4.1'"), **no_opencl)
    words = " ".join(run.stdout.split())
    assert run.returncode == 1
    assert "ok C compiler" in words
    assert "failed PyTorch ingot needs PyTorch 2.13 or later, and found 2.4.1: run `pip" in words
    assert "ingot cannot run" in words


def test_a_bad_setting_and_a_crash_are_findings(ingot):
    crash = with_fake_torch(ingot, "import os; os.kill(os.getpid(), 9)")
    run = ingot("doctor", INGOT_TIER="fast", **crash)
    words = " ".join(run.stdout.split())
    assert run.returncode == 1
    assert "failed settings INGOT_TIER: unknown value 'fast'" in words
    assert "failed crash the process that ran the next check ended early: Killed" in words
