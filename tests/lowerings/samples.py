"""Collects real calls: those that PyTorch makes for op_db's samples and their gradients."""

import contextlib
import functools
import random
import warnings
from collections import defaultdict

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from lowerings.calls import Call, copy_to, lowered_ops, stem, tensors_in

aten = torch.ops.aten
MAX_ELEMENTS = 20000
MAX_SAMPLES = 100  # of one entry

# Entries of op_db that reach lowered ops with other names.
OTHER_ENTRIES = {
    "__getitem__", "batch_norm", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "group_norm", "layer_norm", "log_softmax", "logsigmoid",
    "max_pool2d", "nll_loss", "prelu", "scaled_dot_product_attention", "softmax", "to",
    "vector_norm", "xlog1py",
    "adaptive_avg_pool2d", "adaptive_avg_pool3d", "interpolate", "max_pool3d", "pad",
}  # fmt: skip


def is_plain(tensor):
    return (
        type(tensor) is torch.Tensor
        and tensor.is_cpu
        and tensor.layout == torch.strided
        and not (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())
        and tensor.numel() <= MAX_ELEMENTS
    )


class Collector(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = defaultdict(list)

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        names = [argument.name for argument in op._schema.arguments]
        arguments = dict(zip(names, args, strict=False)) | (kwargs or {})
        name = stem(op.name())
        modest = name != "arange" or abs(arguments["end"]) <= MAX_ELEMENTS
        if name in lowered_ops() and modest and all(map(is_plain, tensors_in(arguments))):
            self.calls[name].append(Call(op, copy_to(arguments, "cpu")))
        return op(*args, **(kwargs or {}))


def run_with_gradient(function, args, kwargs):
    outputs = [output for output in tensors_in(function(*args, **kwargs)) if output.requires_grad]
    if outputs:
        torch.autograd.backward(outputs[0], torch.randn_like(outputs[0]))


def collect_entry(collector, entry):
    dtypes = entry.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in dtypes else torch.int64
    differentiable = entry.supports_autograd and dtype.is_floating_point
    samples = list(entry.sample_inputs_func(entry, "cpu", dtype, differentiable))
    samples = random.Random(entry.name).sample(samples, min(len(samples), MAX_SAMPLES))
    if entry.error_inputs_func:
        samples += [error.sample_input for error in entry.error_inputs_func(entry, "cpu")]
    for sample in samples:
        with collector, contextlib.suppress(RuntimeError, TypeError, ValueError, IndexError):
            run_with_gradient(entry.op, (sample.input, *sample.args), sample.kwargs)


def call_optimizers():
    def lists(count):
        return [[torch.rand(5, 3), torch.rand(7)] for _ in range(count)]

    scaling = {"grad_scale": torch.tensor(4.0), "found_inf": torch.tensor(0.0)}
    for extra in ({}, scaling, scaling | {"found_inf": torch.tensor(1.0)}):
        for on, decay in ((False, 0.0), (True, 0.1), (False, 0.1)):
            options = {"lr": 0.1, "weight_decay": decay, "maximize": on, **extra}
            steps = [torch.tensor(1.0), torch.tensor(30.0)]
            for adam in (aten._fused_adam_, aten._fused_adamw_):
                state = [*lists(4), lists(1)[0] if on else [], steps]
                adam(*state, beta1=0.9, beta2=0.999, eps=1e-8, amsgrad=on, **options)
            for momentum, first in ((0.0, False), (0.9, False), (0.9, True)):
                state = [*lists(2), lists(1)[0] if momentum else []]
                options |= {"dampening": decay, "nesterov": on, "is_first_step": first}
                aten._fused_sgd_(*state, momentum=momentum, **options)


def call_the_rest():
    """Ops, and kinds of argument, that op_db's samples do not reach."""
    x, rows = torch.randn(4, 5), torch.tensor([3, 0, 1])
    for mask in (x > 0, x < 9, x > 9):
        aten._is_all_true(mask)
        aten._is_any_true(mask)
    for values in (torch.tensor(2.0), torch.randn(5), torch.randn(3, 5)):
        for accumulate in (False, True):
            aten._index_put_impl_(x.clone(), [rows], values, accumulate)
    aten.index_put(x, [x > 0], torch.tensor(2.0))
    aten.index_put(x, [None, x[0] > 0], torch.tensor(2.0))
    for indices in ([rows, None, rows[:, None]], [None, rows, -rows], [None, None, rows]):
        aten.index(torch.randn(4, 5, 6, 2), indices)
    aten._conj_physical(torch.randn(3, 4, dtype=torch.complex64))
    torch.randn(3, 4, dtype=torch.complex64).conj_physical_()
    for source in (x[0], x.double(), x > 0, torch.tensor(3)):
        x.clone().copy_(source)
    for order in (None, 1, 3):
        aten.norm(x, order, [1], False)
    for memory_format in (torch.contiguous_format, torch.channels_last, torch.preserve_format):
        torch.randn(2, 3, 4, 5).clone(memory_format=memory_format)
    x.clone().zero_()
    torch.arange(7)
    torch.arange(2, 9)
    query, key, value = torch.randn(3, 2, 4, 6, 8).requires_grad_()
    for options in ({}, {"is_causal": True}, {"attn_mask": torch.randn(6, 6), "scale": 0.3}):
        run_with_gradient(F.scaled_dot_product_attention, (query, key, value), options)
    call_optimizers()


@functools.cache
def sample_calls():
    """Calls on the CPU, valid or not, by stem."""
    from torch.testing._internal.common_methods_invocations import op_db

    collector = Collector()
    with warnings.catch_warnings(action="ignore"), torch.random.fork_rng([]):
        for entry in op_db:
            name = entry.name.rpartition(".")[2]
            if name in lowered_ops() or name in OTHER_ENTRIES:
                torch.manual_seed(0)
                collect_entry(collector, entry)
        with collector:
            call_the_rest()
    return collector.calls
