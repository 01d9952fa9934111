"""The simulator, and the counters that it is there to read."""

import json
import sys

from torch_ingot import _build

# Two products forward, and three back, since the input needs no gradient.
WIDE_LSTM = 5 * 8 * 512 * 4 * 1024**2
LONG_GRU = 5 * 2048 * 8 * 3 * 64**2


def count(simulate, chip, *scenes, **variables):
    run = simulate(chip, sys.executable, "tests/simulator/scenes.py", *scenes, **variables)
    assert (run.returncode, run.stderr) == (0, "")
    return json.loads(run.stdout)


def test_waits_and_multiply_adds(simulate):
    expected = {
        "product": {"value": 1, "waits": 1, "metal": 64 * 32 * 48},
        "two_reads": {"value": 2, "waits": 1},
        "detour": {"value": 0, "waits": 2, "metal": 2 * 64**3},
        "wide_product": {"value": None, "waits": 0, "cpu": 64 * 32 * 48},
        "wide_convolution": {"value": None, "waits": 0, "cpu": 2 * 8 * 8 * 8 * 27},
        "long_product": {"value": None, "waits": 1, "metal": 2**38},
        "wide_lstm": {"value": None, "waits": 1, "metal": WIDE_LSTM},
        "long_gru": {"value": None, "waits": 1, "metal": LONG_GRU},
    }
    assert count(simulate, "m4", *expected, INGOT_ENGINE="metal") == expected


def test_auto_places_by_the_chips_rates_and_caches_nothing(simulate, tmp_path):
    (tmp_path / "bindings").symlink_to(_build.ensure_binding().parent)
    expected = {
        "long_product": {"value": None, "waits": 1, "metal": 2**38},
        "small_product": {"value": None, "waits": 0, "cpu": 128 * 108 * 64},
        "wide_lstm": {"value": None, "waits": 1, "metal": WIDE_LSTM},
        "long_gru": {"value": None, "waits": 0, "cpu": LONG_GRU},
    }
    settings = {"INGOT_ENGINE": "auto", "INGOT_CACHE_DIR": str(tmp_path)}
    assert count(simulate, "m1", *expected, **settings) == expected
    assert [entry.name for entry in tmp_path.iterdir()] == ["bindings"]


def test_deterministic_algorithms_ignore_learnt_rates(simulate):
    scenes = "long_product", "convolution", "deterministic_convolution"  # the first opens the GPU
    counts = count(simulate, "m1", *scenes, INGOT_ENGINE="auto")
    assert [counts[name]["value"] for name in scenes[1:]] == [False, True]


def test_a_model_is_counted_under_the_launcher(simulate):
    launcher = [sys.executable, "-m", "torch_ingot", "run"]
    run = simulate(
        "m4-max", *launcher, "bench/gpu/gpu_steps.py", "half-linear", INGOT_ENGINE="metal"
    )
    assert run.returncode == 0, run.stderr
    assert "waits=1 on_cpu=0.0 " in run.stdout


def test_an_unknown_chip_is_refused(simulate):
    run = simulate("m9", "true")
    assert run.returncode == 2
    assert "m1|m4|m4-max" in run.stderr


def test_ingot_bench_finds_that_the_results_are_wrong(simulate):
    run = simulate("m4", sys.executable, "-m", "torch_ingot", "bench", "reads", "--seconds=1000")
    assert run.returncode == 1, run.stderr
    assert "ingot metal: simulated m4\n" in run.stdout
    assert "ingot metal: reads: 2 of 2 numbers differ, as 1000 for" in run.stdout
    assert "1 result DIFFERED" in run.stdout
