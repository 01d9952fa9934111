"""Marks the known exceptions, and keeps the ledger of a whole run."""

import random
from collections import Counter
from pathlib import Path

import ledger
import numpy as np
import pytest
import torch
from exceptions import reason_for
from tally import tally

import torch_ingot  # noqa: F401 (registers the device)

HERE = Path(__file__).parent


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent == HERE and (reason := reason_for(item.name)):
            mark = pytest.mark.xfail(reason=reason, raises=pytest.fail.Exception, strict=True)
            item.add_marker(mark)
    if guide := config.getoption("lowered_in"):
        rows = ledger.read(guide)
        items[:] = [item for item in items if rows.get(item.name, {}).get("kernels")]
    if config.getoption("resume"):
        rows = ledger.read(config.getoption("ledger"))
        done = {name for name, row in rows.items() if row["outcome"] == "passed"}
        items[:] = [item for item in items if item.name not in done]


@pytest.fixture(autouse=True)
def _seed_the_samples():
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 (the generator that PyTorch's samples use)


@pytest.fixture(autouse=True)
def _exceptions_get_every_sample(request, monkeypatch):
    """They must fail, and a choice of samples might miss those that do."""
    if reason_for(request.node.name):
        monkeypatch.setattr(request.config.option, "exhaustive", True)


def launches():
    return Counter(torch.ingot.stats()["kernels_launched"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    path = item.config.getoption("ledger")
    if not path:
        return (yield)
    tally.reset()
    ledger.append(path, item.name, "crashed", **tally.facts())  # unless a later line says otherwise
    before, outcome = launches(), "failed"
    try:
        yield
        outcome = "passed"
    finally:
        ledger.append(path, item.name, outcome, kernels=launches() - before, **tally.facts())
    return None
