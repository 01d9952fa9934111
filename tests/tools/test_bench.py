"""`ingot bench`."""

import json
import math
import os
import time
from pathlib import Path

import pytest
import torch

import torch_ingot
from torch_ingot._tools import bench, bench_text
from torch_ingot._tools.bench_results import Result, Side, compare

# It takes the place of the module that needs PyTorch, in each child.
FAULTY_SIDE = """
import os, sys, time, types

def measure(device, names, deadline):
    for name in names:
        yield {"starts": name}
        if name == "crashes":
            print("last words", flush=True)
            os.kill(os.getpid(), 9)
        if name == "hangs":
            time.sleep(600)
        yield {"case": name, "seconds": 0.5, "sample": [1, 1], "gpu_share": None}

sys.modules["torch_ingot._tools.bench_side"] = types.SimpleNamespace(measure=measure)
"""


def test_each_side_is_timed_and_checked(ingot, no_opencl):
    run = ingot("bench", "--json", "mlp", "--seconds=1000", **no_opencl)
    assert run.returncode == 0, run.stderr
    report = json.loads(run.stdout)
    assert report["passed"]
    assert report["machine"]["torch"] == torch.__version__
    assert list(report["cases"]) == ["mlp"]
    results = {side["name"]: side["results"]["mlp"] for side in report["sides"]}
    for name in ("stock cpu", "ingot cpu"):
        assert results[name]["status"] == "ok"
        assert results[name]["seconds"] > 0
    assert (results["stock cpu"]["gpu_share"], results["ingot cpu"]["gpu_share"]) == (None, 0)


def test_a_crash_costs_one_case_and_a_hang_is_ended(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(FAULTY_SIDE)
    folders = [str(tmp_path), str(Path(torch_ingot.__file__).parents[1])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(folders))
    side = Side("ingot cpu", "ingot", "cpu")
    bench._run_side(side, ["first", "crashes", "third"], time.monotonic() + 300)
    statuses = {name: result.status for name, result in side.results.items()}
    assert statuses == {"first": "ok", "crashes": "crashed", "third": "ok"}
    assert side.output == ["last words"]
    assert side.has_failed()

    side = Side("ingot cpu", "ingot", "cpu")
    bench._run_side(side, ["hangs", "second"], time.monotonic() + 1)
    assert "ran out" in side.stopped
    assert all(result.status == "timed out" for result in side.results.values())
    assert not side.has_failed()


@pytest.mark.parametrize(
    ("samples", "status"),
    [
        ([[2, 1e-4, 4.0001]], "ok"),
        ([[2, 0, 4.01]], "wrong"),
        ([[2, 0, math.nan]], "wrong"),
        ([[2, 0]], "wrong"),
        ([[2, 4, 0], [2, 0, 4]], "wrong"),
    ],
)
def test_every_run_must_agree_with_stock(samples, status):
    stock = Side("stock cpu", "cpu", results={"a": Result(seconds=3, samples=[[2, 0, 4]])})
    results = {name: Result(seconds=1.5, samples=samples) for name in "ab"}
    side = Side("stock mps", "mps", results=results)
    compare(side, stock, {"a": 1e-4, "b": 1e-4})
    assert (results["a"].status, results["b"].status) == (status, "unchecked")
    assert side.has_failed() == (status == "wrong")
    cells = [bench_text._cell(side, name, stock).split() for name in "abc"]
    first = ["1.50", "s", "2.00x"] if status == "ok" else ["WRONG"]
    assert cells == [first, ["1.50", "s", "unchecked"], ["not", "run"]]


@pytest.mark.parametrize("seconds", ["0", "nan", "soon"])
def test_a_bad_budget_is_refused(ingot, seconds):
    run = ingot("bench", "--seconds", seconds)
    assert run.returncode == 2
    assert "--seconds" in run.stderr
