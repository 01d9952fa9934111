"""A pytest plugin, `-p gpu.on_engine`, for running suites on the GPU that INGOT_ENGINE names.

A kernel that the GPU gets wrong or passes over moves to the CPU, where its test passes.
This fails it instead.
"""

import os
import zlib
from collections import Counter
from contextlib import nullcontext

import pytest
import torch

import torch_ingot  # noqa: F401 (registers the device)
from gpu.ties import TIED_OPS, EarliestTies

ENGINE = os.environ["INGOT_ENGINE"]
LEAST_SHARE = 0.75  # of a suite's launches


def pytest_addoption(parser):
    parser.addoption(
        "--share", default="1/1", metavar="I/N", help="run the I-th of N fixed parts of the tests"
    )


def pytest_collection_modifyitems(config, items):
    part, parts = map(int, config.getoption("share").split("/"))
    shares = [zlib.crc32(item.name.encode()) % parts + 1 for item in items]
    pairs = list(zip(items, shares, strict=True))
    config.hook.pytest_deselected(items=[item for item, share in pairs if share != part])
    items[:] = [item for item, share in pairs if share == part]


def counts():
    stats = torch.ingot.stats()
    return Counter(stats["kernels_launched"], refused=stats["kernels_refused"])


def runs_on_engine(dtype):
    x = torch.tensor([1.0, 2.0], dtype=dtype, device="cpu").to("ingot")
    before = counts()
    assert x.neg().tolist() == [-1.0, -2.0]
    return (counts() - before)[ENGINE] > 0


@pytest.fixture(scope="session")
def has_float64():
    return runs_on_engine(torch.float64)


@pytest.fixture(scope="session")
def suite():
    """The counts of all tests, but for those in a dtype that the engine lacks."""
    total = Counter()
    yield total
    assert total[ENGINE] > LEAST_SHARE * (total[ENGINE] + total["cpu"]), total


@pytest.fixture(autouse=True)
def _kernels_run_on_the_engine(request, has_float64, suite):
    before = counts()
    yield
    test = counts() - before
    if has_float64 or "float64" not in request.node.name:
        suite.update(test)
    assert not test["refused"]
    # Any sample may convert to float64, so without it only the suite's share can be checked.
    assert not has_float64 or not test["cpu"], "kernels ran on the CPU"
    # A GPU that timed out leaves all later tests to the CPU, and the suites ignore warnings.
    assert runs_on_engine(torch.float32)


@pytest.fixture(autouse=True)
def _stock_breaks_ties_as_a_gpu_does(request, has_float64):
    is_tied = any(name in request.node.name for name in TIED_OPS)
    with EarliestTies(has_float64) if is_tied else nullcontext():
        yield


def pytest_terminal_summary(terminalreporter):
    stats = torch.ingot.stats()
    terminalreporter.write_line(
        f"{stats['compiles']} kernels; launches: {stats['kernels_launched']}"
    )
