"""Fixtures for all tests. INGOT_TEST_DEVICE=cpu checks the cases themselves, on stock PyTorch."""

import gc
import os
import signal
from pathlib import Path

import pytest
import torch


def pytest_configure(config):
    config.addinivalue_line("markers", "representative: stands for a family of ops in core/ops")
    # A shell's background jobs ignore Ctrl-C, and so would the programs that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def note_running(config, what):
    if path := config.getoption("running"):
        Path(path).write_text(f"pytest died in {what}\n")


def pytest_sessionstart(session):
    note_running(session.config, "collection")


def pytest_runtest_protocol(item):
    note_running(item.config, item.nodeid)


def pytest_sessionfinish(session):
    note_running(session.config, "its exit, after the last test")


@pytest.fixture
def device():
    name = os.environ.get("INGOT_TEST_DEVICE", "ingot")
    if name.partition(":")[0] == "ingot":
        from torch_ingot import _native  # importing the package registers the device

        _native.core().ingot_set_timing(False)  # an earlier test may have synchronised
    torch.manual_seed(0)
    return torch.device(name)


@pytest.fixture
def allow(device):  # noqa: ARG001 (it registers the device)
    """Lowers the limit to so many MiB beyond what is in use."""
    gc.collect()
    torch.ingot.empty_cache()

    def lower(mib):
        limit = torch.ingot.memory_allocated() + mib * 2**20
        torch.ingot.set_per_process_memory_fraction(limit / torch.ingot.recommended_max_memory())
        torch.ingot.reset_peak_memory_stats()

    yield lower
    peak, (_, limit) = torch.ingot.max_memory_reserved(), torch.ingot.mem_get_info()
    torch.ingot.set_per_process_memory_fraction(1)
    assert peak <= limit


def pytest_addoption(parser):
    parser.addoption("--running", metavar="FILE", help="names the running test, in case of a crash")
    add = parser.getgroup("conformance", "conformance (see docs/internals/ops.md)").addoption
    add("--samples", type=int, default=2, help="seeded samples for each entry and dtype")
    add("--exhaustive", action="store_true", help="all samples, each in two layouts")
    add("--all-dtypes", action="store_true", help="all seven, not float32 and a seeded one")
    add("--functional", action="store_true", help="leave out the out= and in-place forms")
    add("--ledger", help="a file that gets a line for each test")
    add("--resume", action="store_true", help="leave out what the ledger shows as passed")
    add("--lowered-in", metavar="LEDGER", help="only the tests that launched a kernel in that run")
