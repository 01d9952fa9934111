"""A pytest plugin, `-p gpu.on_engine`, for running suites on the GPU that INGOT_ENGINE names.

A kernel that the GPU gets wrong moves to the CPU, where its test passes. This fails it instead.
"""

import os
import zlib

import pytest
import torch

import torch_ingot  # noqa: F401 (registers the device)

ENGINE = os.environ["INGOT_ENGINE"]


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


@pytest.fixture(autouse=True)
def _no_kernel_is_refused():
    before = torch.ingot.stats()["kernels_refused"]
    yield
    assert torch.ingot.stats()["kernels_refused"] == before


def launches():
    return torch.ingot.stats()["kernels_launched"][ENGINE]


@pytest.fixture(autouse=True, scope="session")
def _the_engine_is_used(request):
    yield
    assert launches() > request.session.testscollected  # the check below adds one to each test


@pytest.fixture(autouse=True)
def _the_engine_still_works():
    """A GPU that timed out leaves all later tests to the CPU, and the suites ignore warnings."""
    yield
    x = torch.tensor([1.0, 2.0], device="cpu").to("ingot")
    before = launches()
    assert x.neg().tolist() == [-1.0, -2.0]
    assert launches() > before


def pytest_terminal_summary(terminalreporter):
    stats = torch.ingot.stats()
    terminalreporter.write_line(
        f"{stats['compiles']} kernels; launches: {stats['kernels_launched']}"
    )
