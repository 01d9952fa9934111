"""Recurrent layers are recorded, and give stock's results and gradients."""

import copy
import itertools
import random
from collections import Counter

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from helpers import CPU, assert_matches_cpu, fetch, noise, put

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections", "ignore:TF32 acceleration")

CLOSE = {"rtol": 1e-4, "atol": 1e-5}
KINDS = {
    "lstm": nn.LSTM,
    "projected": lambda *sizes, **options: nn.LSTM(*sizes, proj_size=2, **options),
    "gru": nn.GRU,
    "tanh": nn.RNN,
    "relu": lambda *sizes, **options: nn.RNN(*sizes, nonlinearity="relu", **options),
}
EACH_KIND = pytest.mark.parametrize("kind", KINDS)
# Only the longer LSTM runs on oneDNN.
KINDS_AND_STEPS = pytest.mark.parametrize(("kind", "steps"), [("lstm", 4), ("lstm", 9), ("gru", 4)])


def make(kind, *sizes, **options):
    torch.manual_seed(0)
    return KINDS[kind](*(sizes or (3, 5)), **options)


def results_of(layer, x, states=None):
    output, last = layer(x, states)
    output = output if isinstance(output, torch.Tensor) else output.data
    return [output, *(last if isinstance(last, tuple) else [last])]


def loss_of(results):
    return sum((r * noise(*r.shape, key=9).to(r.device, r.dtype)).sum() for r in results)


def trained(start, x, dev, call=results_of):
    layer, x = copy.deepcopy(start).to(dev), put(x, dev).requires_grad_()
    results = call(layer, x)
    return [*results, *torch.autograd.grad(loss_of(results), [x, *layer.parameters()])]


def rise(before, key):
    return Counter(torch.ingot.stats()[key]) - Counter(before[key])


class RandomCall:
    def __init__(self, kind, seed):
        chance = random.Random(f"{kind} {seed}")
        flags = {name: chance.random() < 0.5 for name in ("bias", "bidirectional", "batch_first")}
        layers = chance.choice([1, 2, 3])
        dropout = chance.choice([0, 0.4]) if layers > 1 else 0
        sizes = chance.choice([1, 4]), chance.choice([3, 19] if kind == "projected" else [1, 19])
        self.layer = make(kind, *sizes, num_layers=layers, dropout=dropout, **flags)
        for parameter in self.layer.parameters():
            parameter.requires_grad_(chance.random() < 0.8)
        steps, batch = chance.choice([1, 2, 6, 9, 11]), chance.choice([1, 5])
        self.x = noise(*((batch, steps) if flags["batch_first"] else (steps, batch)), sizes[0])
        self.lengths = chance.choice([None, [chance.randint(1, steps) for _ in range(batch)]])
        self.has_states = chance.random() < 0.5
        self.used = chance.choice([slice(None), slice(1), slice(1, 2), slice(-1, None)])

    def __call__(self, dev):
        layer, x = copy.deepcopy(self.layer).to(dev), put(self.x, dev).requires_grad_()
        given = x
        if self.lengths:
            given = pack_padded_sequence(x, self.lengths, layer.batch_first, enforce_sorted=False)
        with torch.no_grad():
            inferred = results_of(layer.eval(), given)
        states = [put(noise(*s.shape).mT.contiguous().mT, dev) for s in inferred[1:]]
        states = [state.requires_grad_() for state in states if self.has_states]
        torch.manual_seed(1)
        first = tuple(states) if len(states) == 2 else next(iter(states), None)
        results = results_of(layer.train(), given, first)
        leaves = [x, *states, *(p for p in layer.parameters() if p.requires_grad)]
        gradients = torch.autograd.grad(loss_of(results[self.used]), leaves, materialize_grads=True)
        strides = torch.tensor(results[0].squeeze().stride(), device=dev)
        return [*inferred, *results, *gradients, strides, torch.rand(2, device=dev)]


@pytest.mark.parametrize(
    ("kind", "onednn"), [*itertools.product(KINDS, [False]), ("lstm", True)], ids=str
)
def test_every_option_matches_stock(device, kind, onednn):
    before = torch.ingot.stats()
    with torch.backends.mkldnn.flags(enabled=onednn):
        for seed in range(24):
            assert_matches_cpu(RandomCall(kind, seed), device, **CLOSE)
    assert not [name for name in rise(before, "host_ops") if name.endswith((".input", ".data"))]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
@EACH_KIND
def test_other_dtypes_are_right_to_their_precision(device, kind, dtype):
    start, x = make(kind, num_layers=2, bidirectional=True).to(dtype), noise(4, 2, 3).to(dtype)
    found = fetch(trained(start, x, device), device)
    assert {tensor.dtype for tensor in found} == {dtype}
    tolerance = 16 * torch.finfo(dtype).eps
    expected = trained(
        start.double(), x.double(), CPU, lambda *a: [r.to(dtype) for r in results_of(*a)]
    )
    assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


@pytest.mark.parametrize(("kind", "gates"), [("lstm", 4), ("gru", 3), ("tanh", 1)])
def test_a_long_sequence_is_two_nodes_and_its_products_are_counted(device, kind, gates):
    layer, steps = make(kind).to(device), 300
    for lengths in (None, [steps, 10, 290], [steps, 150, 150]):
        x = put(noise(steps, 3, 3), device).requires_grad_()
        given = pack_padded_sequence(x, lengths, enforce_sorted=False).data if lengths else x
        given = given.detach().requires_grad_()
        torch.ingot.synchronize()
        before = torch.ingot.stats()
        counts = lengths and (torch.tensor(lengths) > torch.arange(steps)[:, None]).sum(1)
        output = results_of(layer, nn.utils.rnn.PackedSequence(given, counts) if lengths else given)
        gradients = torch.autograd.grad(output[0].sum(), [given, *layer.parameters()])
        assert torch.ingot.stats()["pending_nodes"] < 20
        torch.ingot.synchronize()
        rows = given.numel() // 3
        assert rise(before, "multiply_adds").total() == 3 * rows * gates * 5 * (3 + 5)
        del output, gradients
    assert torch.ingot.stats()["plans_built"] == before["plans_built"], "lengths are in no plan"


def through_checkpoint(layer, x):
    return checkpoint(results_of, layer, x, use_reentrant=False)


def saved_elsewhere(layer, x):
    with torch.autograd.graph.save_on_cpu():
        return results_of(layer, x)


def changed_in_place(layer, x):
    output, *states = results_of(layer, x)
    return [output.mul_(2) if x.device != CPU else output * 2, *states]


def applied_twice(layer, x):
    return results_of(layer, layer(x)[0][..., :3])


@pytest.mark.parametrize(
    "call", [through_checkpoint, saved_elsewhere, changed_in_place, applied_twice]
)
@KINDS_AND_STEPS
def test_gradients_do_not_depend_on_how_tensors_are_kept(device, kind, steps, call):
    start = make(kind, num_layers=2, batch_first=True)
    assert_matches_cpu(lambda dev: trained(start, noise(2, steps, 3), dev, call), device, **CLOSE)


@EACH_KIND
def test_an_input_stored_by_columns_gets_a_gradient_laid_out_as_on_stock(device, kind):
    def strides(dev):
        x = noise(4, 6).to(dev).T.requires_grad_()
        return torch.autograd.grad(make(kind, 4, 3).to(dev)(x)[0].sum(), x)[0].stride()

    assert strides(device) == strides(CPU)


def test_the_arguments_of_a_frozen_layer_may_change_in_place(device):
    start = make("gru", 5, 5).requires_grad_(False)

    def run(dev):
        leaf, state = put(noise(4, 2, 5), dev).requires_grad_(), put(noise(1, 2, 5), dev)
        x = leaf * 2
        x += copy.deepcopy(start).to(dev)(x, state)[0]
        state.zero_()
        return torch.autograd.grad(loss_of([x]), leaf)

    assert_matches_cpu(run, device, **CLOSE)


@KINDS_AND_STEPS
def test_a_retained_graph_serves_again(device, kind, steps):
    layer = make(kind).to(device)
    loss = loss_of(results_of(layer, put(noise(steps, 2, 3), device)))
    first = fetch(torch.autograd.grad(loss, layer.parameters(), retain_graph=True), device)
    assert_close(fetch(torch.autograd.grad(loss, layer.parameters()), device), first)


@pytest.mark.parametrize("lengths", [None, [4, 2, 1]], ids=str)
@EACH_KIND
def test_second_derivatives_in_both_directions(device, kind, lengths):
    start = make(kind, num_layers=2, bidirectional=True)

    def slope(layer, x):
        given = pack_padded_sequence(x, lengths) if lengths else applied_twice(layer, x)[0][..., :3]
        return torch.autograd.grad(loss_of(results_of(layer, given)).sin(), x, create_graph=True)

    assert_matches_cpu(lambda dev: trained(start, noise(4, 3, 3), dev, slope), device, **CLOSE)


def test_transforms_and_forward_mode(device):
    start, x = make("gru"), noise(3, 2, 3)

    def run(dev):
        layer = copy.deepcopy(start).to(dev)

        def function(x):
            return layer(x)[0]

        with forward_ad.dual_level():
            dual = forward_ad.make_dual(put(x, dev), put(x, dev).cos())
            tangent = forward_ad.unpack_dual(function(dual)).tangent
        jacobian = torch.autograd.functional.jacobian(function, put(x, dev), vectorize=True)
        return [tangent, jacobian, torch.func.grad(lambda x: function(x).sum())(put(x, dev))]

    assert_matches_cpu(run, device, **CLOSE)


@EACH_KIND
def test_values_that_are_not_finite_spread_as_on_stock(device, kind):
    start, x = make(kind), noise(4, 3, 3)
    x[1, 0, 0], x[2, 1, 1], x[0, 2] = torch.nan, torch.inf, 1e4

    def run(dev):
        return results_of(copy.deepcopy(start).to(dev), put(x, dev))

    with torch.backends.mkldnn.flags(enabled=False):
        assert_matches_cpu(run, device, equal_nan=True, **CLOSE)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x, counts, h, w: (x, counts, h, [w[0][1:], *w[1:]]),
        lambda x, counts, h, w: (x, counts, h, [*w[:3], w[3][:4]]),
        lambda x, counts, h, w: (x, counts, h.double(), w),
        lambda x, counts, h, w: (x, counts, h, w[:3]),
        lambda x, counts, h, w: (x[:4], counts, h, w),
        lambda x, counts, h, w: (x, counts.flip(0), h, w),
        lambda x, counts, h, w: (x, counts * 2, h, w),
    ],
)
def test_a_bad_call_raises_what_stock_raises(device, spoil):
    def message(dev):
        weights = [put(weight, dev) for weight in make("gru").parameters()]
        x, hidden = put(noise(5, 3), dev), put(noise(1, 3, 5), dev)
        with pytest.raises(RuntimeError) as caught:
            torch.gru(*spoil(x, torch.tensor([3, 2]), hidden, weights), True, 1, 0.0, False, False)
        return str(caught.value)

    assert message(device) == message(CPU)
