"""The device draws from the CPU's stream, until it is seeded on its own."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from helpers import CPU, assert_same, noise, put


def recurrent_dropout(dev):
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layer = nn.LSTM(3, 3, 2, dropout=0.5)
    return layer.to(dev)(put(noise(4, 2, 3), dev))[0].detach().round(decimals=3)


DRAWS = [
    lambda dev: torch.rand(5, device=dev),
    lambda dev: torch.randn_like(torch.empty(40, device=dev)),
    lambda dev: torch.randint(9, (5,), device=dev),
    lambda dev: torch.randperm(9, device=dev),
    lambda dev: F.dropout(torch.ones(9, device=dev)),
    lambda dev: F.dropout(torch.ones(999, device=dev)),
    lambda dev: F.rrelu(-torch.ones(9, device=dev), training=True),
    lambda dev: torch.ones(9, device=dev).multinomial(3),
    lambda dev: torch.poisson(torch.full((9,), 4.0, device=dev)),
    lambda dev: torch.distributions.Gamma(torch.ones(9, device=dev), 1).sample(),
    recurrent_dropout,
]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_device_that_is_seeded_alone_leaves_the_cpus_stream_alone(device, draw):
    torch.manual_seed(7)
    expected = [draw(CPU), draw(CPU)]
    torch.manual_seed(1)
    state = torch.get_rng_state()
    torch.ingot.manual_seed(7)
    assert_same([draw(device).cpu(), draw(device).cpu()], expected)
    assert_same(torch.get_rng_state(), state)
    assert (torch.initial_seed(), torch.ingot.initial_seed()) == (1, 7)


def test_seeding_the_device_does_not_repeat_a_loaders_order(device):
    loader = torch.utils.data.DataLoader(range(10), batch_size=10, shuffle=True)
    orders, noises = set(), set()
    for _ in range(4):
        orders.add(tuple(next(iter(loader)).tolist()))
        torch.ingot.manual_seed(1234)
        noises.add(torch.rand((), device=device).item())
    assert (len(orders), len(noises)) == (4, 1)


def restore_both(first, second):
    state = torch.Generator().manual_seed(3).get_state()
    first(state)
    second(state)


@pytest.mark.parametrize(
    "join",
    [
        lambda: torch.manual_seed(3),
        lambda: (torch.manual_seed(3), torch.ingot.manual_seed_all(3)),
        lambda: restore_both(torch.set_rng_state, torch.ingot.set_rng_state),
        lambda: restore_both(torch.ingot.set_rng_state, torch.set_rng_state),
    ],
)
def test_the_same_seed_or_state_joins_the_streams_again(device, join):
    torch.ingot.manual_seed(9)
    join()
    drawn = torch.cat([torch.rand(2, device=dev).cpu() for dev in (device, CPU, device)])
    assert_same(drawn, torch.rand(6, generator=torch.Generator().manual_seed(3)))


@pytest.mark.parametrize("device_seed", [0, 5], ids=["joined", "apart"])
def test_recomputation_repeats_its_draws(device, device_seed):
    torch.ingot.manual_seed(device_seed)
    x = torch.ones(99, device=device, requires_grad=True)
    y = checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False)
    state = torch.ingot.get_rng_state()
    y.sum().backward()
    assert_same(x.grad, 2 * y)
    assert_same(torch.ingot.get_rng_state(), state)


@pytest.mark.parametrize("padding", [0, 28, 800], ids=["CUDA", "MPS", "older CUDA"])
def test_the_state_of_a_real_gpu_loads(device, padding):
    def draws(seed, offset):
        position = torch.tensor([seed, offset]).view(torch.uint8)
        torch.ingot.set_rng_state(torch.cat([position.new_zeros(padding), position]))
        assert torch.ingot.initial_seed() == seed
        return tuple(torch.rand(4, device=device).tolist())

    state = torch.get_rng_state()
    assert draws(1234, 400) == draws(1234, 400)
    assert len({draws(1234, 0), draws(1234, 400), draws(1234, 404), draws(1235, 400)}) == 4
    assert_same(torch.get_rng_state(), state)


def test_a_bad_state_is_refused_and_changes_nothing(device):
    with pytest.raises(RuntimeError, match="state"):
        torch.ingot.set_rng_state(torch.zeros(17, dtype=torch.uint8))
    expected = torch.rand(2, generator=torch.Generator().manual_seed(0))
    assert [torch.rand((), device=dev).item() for dev in (device, CPU)] == expected.tolist()


def test_an_offset_cannot_be_read(device):
    with pytest.raises(RuntimeError, match="get_state"):
        torch.Generator(device).get_offset()
