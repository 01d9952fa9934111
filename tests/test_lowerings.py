"""Every overload in the op table, against stock PyTorch.

INGOT_TEST_LOWERINGS=N tries N times as many calls; from 20 on, that is all of the samples.
"""

import os
import random
import re
from pathlib import Path

import pytest
import torch

import torch_ingot  # noqa: F401 (registers the device)
from lowerings.calls import lowered_names, lowered_ops
from lowerings.oracle import judge
from lowerings.samples import sample_calls
from lowerings.variations import as_overload, retyped, vary

SCALE = int(os.environ.get("INGOT_TEST_LOWERINGS", "1"))

# An op of each family, for engines that build kernels too slowly to try them all.
REPRESENTATIVES = {
    "activation": "_prelu_kernel_backward",
    "arithmetic": "rsub",
    "attention": "_scaled_dot_product_flash_attention_for_cpu",
    "convolution": "convolution",
    "copy": "cat",
    "extremum": "aminmax",
    "fill": "full_like",
    "gather": "index",
    "logic": "where",
    "loss": "nll_loss_forward",
    "matmul": "addmm",
    "nonzero": "nonzero",
    "norm": "native_layer_norm",
    "optimizer": "_fused_sgd",
    "padding": "reflection_pad1d_backward",
    "pooling": "max_pool2d_with_indices",
    "reduction": "sum",
    "scan": "cumsum",
    "scatter": "scatter_add",
    "search": "bucketize",
    "softmax": "_log_softmax",
    "sort": "topk",
    "unary": "erf",
    "upsampling": "upsample_linear1d",
}


def marked(name):
    return pytest.param(
        name, marks=[pytest.mark.representative] * (name in REPRESENTATIVES.values())
    )


def test_each_family_has_a_representative():
    sources = (Path(__file__).parents[1] / "core" / "ops").rglob("*.c")
    tables = [re.findall(r"ingot_(\w+)_rows\[\] =", path.read_text()) for path in sources]
    # Stock is no oracle for the draws, which tests/gpu/test_draws.c tries on each engine.
    assert {family for table in tables for family in table} == {*REPRESENTATIVES, "random"}
    assert set(REPRESENTATIVES.values()) <= set(lowered_ops())


def test_each_name_is_listed_once():
    assert len(set(lowered_names())) == len(lowered_names())


def test_no_lowering_hides_a_derivative():
    """Autograd differentiates an implicit composite through the ops that it is made of."""
    implicit = torch._C.DispatchKey.CompositeImplicitAutograd
    ops = [op for ops in lowered_ops().values() for op in ops]
    listed = {op.name() for op in ops if op.has_kernel_for_dispatch_key(implicit)}
    assert {
        name for name in listed if not torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU")
    } == set()


@pytest.mark.parametrize("name", [marked(name) for name in lowered_ops()])
def test_lowering_agrees_with_stock(name):
    chance = random.Random(name)
    samples = sample_calls()[name]
    faults, idle = [], []
    for op in lowered_ops()[name]:
        quota, taken = 6 * SCALE, 0
        for sample in chance.sample(samples, len(samples)):
            call = as_overload(sample, op)
            if call is None:
                continue
            for variant in (call, retyped(call, chance), *(vary(call, chance) for _ in range(3))):
                lowered, fault = judge(variant)
                faults += [f"{variant}: {fault}"] if fault else []
                taken += lowered
            if taken >= 3 * quota:
                break
        idle += [] if taken else [str(op)]
    assert not faults, "\n".join(faults[:10])
    assert not idle, f"no call reached {idle}"
