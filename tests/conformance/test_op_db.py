"""PyTorch's own operator samples give the same results on the device as on the CPU."""

from contextlib import nullcontext

import pytest
import torch
from entries import with_dtypes
from exceptions import has_oracle
from layouts import emptied, given, laid_out, layouts_for, paired
from tally import tally
from tolerances import declared
from torch.testing._internal.common_methods_invocations import op_db
from trees import leaves_of, with_tensors
from twins import assert_conforms, gradients

pytestmark = pytest.mark.filterwarnings("ignore")

OPS = [op for op in op_db if not op.name.startswith("jiterator")]  # those exist only for CUDA

UNINITIALISED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}


def pytest_generate_tests(metafunc):
    if "dtype" in metafunc.fixturenames:
        entries = [(op, op.full_name, op.supported_dtypes("cpu")) for op in OPS]
        metafunc.parametrize(("op", "dtype"), with_dtypes(entries, metafunc.config))


def inputs_of(sample, layout, op):
    """The sample's input, arguments and keywords."""
    inputs = laid_out((sample.input, sample.args, dict(sample.kwargs)), sample.input, layout)
    has_tensors = any(isinstance(leaf, torch.Tensor) for leaf in leaves_of(inputs))
    if not has_tensors and op.name != "broadcast_shapes":
        inputs[2].setdefault("device", "cpu")  # which `transplant` replaces
    return inputs


def detached(inputs):
    return with_tensors(torch.Tensor.detach, inputs)


def variants(op, sample):
    """Each way to call the op, as a function of the input, the arguments and the keywords."""

    def forward(x, args, kwargs):
        if op.name == "tensor_split":  # takes its positions from the CPU, whatever the device
            args = with_tensors(torch.Tensor.cpu, args)
        return op(x, *args, **kwargs)

    def backward(*inputs):
        result = forward(*inputs)
        return result, gradients(sample.output_process_fn_grad(result), inputs)

    def into(make_out):
        def out(*inputs):
            x, args, kwargs = detached(inputs)
            outs = with_tensors(make_out, forward(x, args, kwargs))
            outs = tuple(outs) if isinstance(outs, tuple) else outs
            torch.default_generator.manual_seed(0)
            return op(x, *args, **kwargs, out=outs), outs

        return out

    def in_place(*inputs):
        x, args, kwargs = detached(inputs)
        return op.inplace_variant(x, *args, **kwargs)

    yield "forward", lambda *inputs: forward(*detached(inputs))
    if any(
        getattr(leaf, "requires_grad", False) for leaf in leaves_of(inputs_of(sample, given, op))
    ):
        yield "backward", backward
    if op.supports_out:
        yield "out, resized", into(lambda like: like.new_empty(0))
        yield "out, stepped", into(lambda like: like.new_ones(*like.shape, 2)[..., 1])
    if op.inplace_variant:
        yield "in place", in_place


def is_large(sample):
    """A few samples take seconds each."""
    return isinstance(sample.input, torch.Tensor) and sample.input.numel() > 100_000


def cases_of(op, dtype, config):
    differentiable = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    # `op.sample_inputs` would inspect the stack, which takes longer than the test.
    samples = list(op.sample_inputs_func(op, "cpu", dtype, differentiable))
    if not config.getoption("exhaustive"):
        samples = [sample for sample in samples if not is_large(sample)] or samples
    return paired(samples, layouts_for(dtype), f"{op.full_name} {dtype}", config)


def is_uninitialised(op, layout, variant):
    """The entry for resize_ resizes a clone, and an empty one has no values to keep."""
    grows = op.name == "resize_" and layout is emptied and variant != "in place"
    return grows or op.name in UNINITIALISED


def test_op(op, dtype, device, pytestconfig):
    reported = dtype == torch.float32 and pytestconfig.getoption("ledger")
    declared_tolerance = declared(op, dtype)
    for sample, layout in cases_of(op, dtype, pytestconfig):
        inputs = inputs_of(sample, layout, op)
        for variant, function in variants(op, sample):
            functional = variant in ("forward", "backward")
            wanted = functional or not pytestconfig.getoption("functional")
            if not wanted or not has_oracle(op.name, layout.__name__, variant):
                continue
            valid = layout is given and functional
            tolerance = None if is_uninitialised(op, layout, variant) else declared_tolerance
            try:
                with tally.placing(variant, inputs) if reported and valid else nullcontext():
                    assert_conforms(function, inputs, device, tolerance, may_raise=not valid)
            except (AssertionError, RuntimeError) as error:
                pytest.fail(f"{variant}, {layout.__name__}: {error}\n{sample.summary()}")


@pytest.mark.parametrize(
    "op", [op for op in OPS if op.error_inputs_func], ids=lambda op: op.full_name
)
def test_op_errors(op, device):
    for case in op.error_inputs_func(op, "cpu"):
        inputs = inputs_of(case.sample_input, given, op)
        assert_conforms(
            lambda x, args, kwargs: op(x, *args, **kwargs), inputs, device, may_raise=True
        )
