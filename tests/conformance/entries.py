"""Which entries of PyTorch's databases are run, and in which dtypes."""

import random

import pytest
import torch
from exceptions import FAILING

DTYPES = (
    torch.float32,
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.complex64,
    torch.int64,
    torch.bool,
)


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def with_dtypes(entries, config):
    """Parameters from (entry, name, supported dtypes).

    Without --all-dtypes, an entry has float32 and a seeded second one, and any in which it fails.
    """
    parameters = []
    for entry, name, supported in entries:
        others = [dtype for dtype in DTYPES[1:] if dtype in supported]
        if others and not config.getoption("all_dtypes"):
            second = random.Random(name).choice(others)
            others = [d for d in others if d == second or f"{name}-{name_of(d)}" in FAILING]
        dtypes = [torch.float32] * (torch.float32 in supported) + others
        parameters += [pytest.param(entry, each, id=f"{name}-{name_of(each)}") for each in dtypes]
    return parameters
