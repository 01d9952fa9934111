"""Prints, as JSON, how the counters rise in a few small programs. It is run on the simulator."""

import json
import sys
from collections import Counter

import torch
import torch.nn.functional as F

import torch_ingot  # noqa: F401


def given(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype).to("ingot")


def product():
    return (given(64, 32) @ given(32, 48))[3, 5].item()


def two_reads():
    x = given(40, 50) * 2
    return x[0, 0].item() + x[1, 1].item()


def detour():
    """The GPU has no float64."""
    x = given(64, 64)
    return ((x @ x).double().sin().float() @ x).argmax().item()


def wide_product():
    (given(64, 32, dtype=torch.float64) @ given(32, 48, dtype=torch.float64)).cpu()


def wide_convolution():
    images, weight = (
        given(2, 3, 10, 10, dtype=torch.float64),
        given(8, 3, 3, 3, dtype=torch.float64),
    )
    F.conv2d(images, weight).cpu()


def long_product():
    """It takes four times as many batches as may be in flight."""
    (given(4096, 8192) @ given(8192, 8192))[0, 0].item()


def small_product():
    (given(128, 108) @ given(108, 64)).cpu()


def convolution():
    """Whether the host's kernel ran it, as it would if it had the rate of the host's matmul."""
    images, weight = given(1, 256, 16, 16), given(256, 256, 3, 3)
    before = Counter(torch.ingot.stats()["kernels_launched"])
    F.conv2d(images, weight, padding=1).cpu()
    return Counter(torch.ingot.stats()["kernels_launched"]) - before == {"cpu": 1}


def deterministic_convolution():
    torch.use_deterministic_algorithms(True)
    return convolution()


def recurrence(kind, steps, batch, units):
    with torch.device("meta"):
        layer = kind(units, units)
    layer.to_empty(device="ingot")
    layer(given(steps, batch, units))[0].sum().backward()
    torch.ingot.synchronize()


def wide_lstm():
    recurrence(torch.nn.LSTM, 8, 512, 1024)


def long_gru():
    """It has enough work for a GPU, in launches that are each too short."""
    recurrence(torch.nn.GRU, 2048, 8, 64)


def rise(scene):
    before = torch.ingot.stats()
    value = scene()
    after = torch.ingot.stats()
    multiply_adds = Counter(after["multiply_adds"]) - Counter(before["multiply_adds"])
    return {"value": value, "waits": after["waits"] - before["waits"], **multiply_adds}


if __name__ == "__main__":
    print(json.dumps({name: rise(globals()[name]) for name in sys.argv[1:]}))
