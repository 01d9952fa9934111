"""A trace holds the ops that ran, and not the values that they had for the example."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import torchscript
from helpers import noise

pytestmark = pytest.mark.filterwarnings("ignore")


class Applied(nn.Module):
    def __init__(self, layer, call=lambda layer, x: layer(x)):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return x.mean() + self.call(self.layer, x)


def first(layer, x):
    return layer(x[0])[0]


MODELS = {
    "convolution": lambda: Applied(nn.Conv2d(4, 4, 3)),
    "transposed": lambda: Applied(nn.ConvTranspose2d(4, 4, 3)),
    "batch norm": lambda: Applied(nn.BatchNorm2d(4)),
    "group norm": lambda: Applied(nn.GroupNorm(2, 4)),
    "layer norm": lambda: Applied(nn.LayerNorm(4)),
    "rms norm": lambda: Applied(nn.RMSNorm(4)),
    "pooling": lambda: Applied(nn.MaxPool2d(2)),
    "linear": lambda: Applied(nn.Linear(4, 4)),
    "lstm": lambda: Applied(nn.LSTM(4, 4), first),
    "gru": lambda: Applied(nn.GRU(4, 4), first),
    "cell": lambda: Applied(nn.LSTMCell(4, 4), lambda layer, x: layer(x[0, 0])[0]),
    "attention": lambda: Applied(None, lambda _, x: F.scaled_dot_product_attention(x, x, x)),
    "encoder": lambda: Applied(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), first),
    "fallback": lambda: Applied(None, lambda _, x: x.kthvalue(2).values.cumprod(0)),
    "copies": lambda: Applied(None, lambda _, x: x.cpu().double().to(x.device).float()),
}
TRACERS = {
    "jit": lambda model, x: torchscript.trace(model, x, check_trace=False),
    "make_fx": lambda model, x: make_fx(model)(x),
    "export": lambda model, x: torch.export.export(model, (x,)).module(),
}


@pytest.mark.parametrize("needs_gradient", [False, True])
@pytest.mark.parametrize("tracer", TRACERS)
@pytest.mark.parametrize("name", MODELS)
def test_a_trace_reads_its_input(device, name, tracer, needs_gradient):
    model = MODELS[name]().eval().requires_grad_(needs_gradient)
    example, other = noise(2, 2, 4, 4, 4)
    expected = model(other)
    traced = TRACERS[tracer](model.to(device), example.to(device))
    assert_close(traced(other.to(device)).cpu(), expected)


def test_a_trace_under_autocast_reads_its_input(device):
    model = Applied(nn.Conv2d(4, 4, 3)).to(device).requires_grad_(False)
    example, other = noise(2, 2, 4, 4, 4).to(device)
    with torch.autocast(device.type):
        traced, expected = torchscript.trace(model, example, check_trace=False), model(other)
    assert_close(traced(other), expected)
