"""When Metal misbehaves, PyTorch gets the right result from the CPU or a clear exception."""

import sys

import pytest

from torch_ingot._build import ensure_binding
from torch_ingot._cache import BINDINGS


@pytest.fixture(scope="module")
def play(under_harness):
    def run(scenario, cache, **variables):
        if not (cache / BINDINGS).exists():  # or it would be compiled again for each cache
            (cache / BINDINGS).symlink_to(ensure_binding().parent)
        settings = {"INGOT_ENGINE": "metal", "INGOT_CACHE_DIR": str(cache)} | variables
        return under_harness(sys.executable, "tests/metal/scenarios.py", scenario, **settings)

    return run


@pytest.fixture(scope="module")
def warm_cache(play, tmp_path_factory):
    """One in which the self-test has passed, so that a short timeout meets only the fault."""
    cache = tmp_path_factory.mktemp("cache")
    result = play("no_fault", cache)
    assert result.returncode == 0, result.stderr
    return cache


@pytest.mark.parametrize(
    "scenario",
    [
        "bad_kernels",
        "failed_commands",
        "watchdog",
        "ignored",
        "interrupted_hang",
        "interrupted_hang_with_handlers",
        "fork",
        "denormals",
    ],
)
def test_the_program_survives(play, warm_cache, scenario):
    result = play(scenario, warm_cache)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("scenario", ["stuck_compiler", "hang"])
def test_a_wait_times_out(play, warm_cache, scenario):
    result = play(scenario, warm_cache, INGOT_GPU_TIMEOUT="2")
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("fault", "words"), [("no-device", "Metal lists no GPU"), ("wrong-kernel", "self-test failed")]
)
def test_a_gpu_that_is_named_but_unfit_is_an_error(play, tmp_path, fault, words):
    result = play("large_product", tmp_path, METAL_HARNESS_FAULT=fault)
    assert result.returncode == 1
    assert words in result.stderr


@pytest.mark.parametrize(("fault", "warns"), [("no-device", False), ("wrong-kernel", True)])
def test_auto_does_without_an_unfit_gpu(play, tmp_path, fault, warns):
    result = play("large_product", tmp_path, INGOT_ENGINE="auto", METAL_HARNESS_FAULT=fault)
    assert result.returncode == 0, result.stderr
    assert ("metal engine is not used" in result.stdout) == warns
