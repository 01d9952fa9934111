"""Draws under INGOT_RANDOM=device. test_draws.py runs these, in a process with that setting."""

import copy
import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_ingot  # noqa: F401 (registers the device)
from helpers import CPU, assert_same, noise, put

COUNT = 40_000
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]

FILLS = {
    "uniform": lambda x, **g: x.uniform_(-1, 3, **g),
    "normal": lambda x, **g: x.normal_(1, 2, **g),
    "exponential": lambda x, **g: x.exponential_(2, **g),
    "bernoulli": lambda x, **g: x.bernoulli_(0.3, **g),
    "bernoulli of each": lambda x, **g: x.bernoulli_(x.new_full(x.shape[-1:], 0.3), **g),
    "integers": lambda x, **g: x.random_(-3, 7, **g),
}
each_fill = pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)


def normal_cdf(x):
    return (1 + torch.erf(x / math.sqrt(2))) / 2


CDFS = {
    "uniform": lambda x: (x + 1) / 4,
    "normal": lambda x: normal_cdf((x - 1) / 2),
    "exponential": lambda x: -torch.expm1(-2 * x),
    "bernoulli": lambda x: 0.7 + 0.3 * x,
    "bernoulli of each": lambda x: 0.7 + 0.3 * x,
    "integers": lambda x: (x + 4) / 10,
}


def assert_distributed(x, cdf):
    """Kolmogorov's test at the level 0.0001, with room for the rounding of a half type."""
    values, counts = x.cpu().double().unique(return_counts=True)
    distance = (counts.cumsum(0) / x.numel() - cdf(values)).abs().max()
    rounding = torch.finfo(x.dtype).eps if x.is_floating_point() else 0
    assert distance < 2.23 / math.sqrt(x.numel()) + rounding


def assert_uncorrelated(x, y):
    correlation = torch.corrcoef(torch.stack([x.cpu(), y.cpu()]).double())[0, 1]
    assert correlation.abs() < 4.5 / math.sqrt(len(x))


def draws_on_the_host():
    counts = torch.ingot.stats()["host_ops"]
    return sum(
        n for op, n in counts.items() if re.search("bernoulli|normal|uniform|rand|expo|multi", op)
    )


@pytest.fixture
def recorded(device):
    """The device, where no draw may be left to the host."""
    before = draws_on_the_host()
    yield device
    assert draws_on_the_host() == before


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", FILLS)
def test_distribution(recorded, name, dtype):
    x, y = (FILLS[name](torch.empty(COUNT, dtype=dtype, device=recorded)) for _ in range(2))
    assert_distributed(x, CDFS[name])
    assert_uncorrelated(x, y)
    assert_uncorrelated(x[1:], x[:-1])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_ends_of_the_ranges(recorded, dtype):
    x = torch.empty(4 * COUNT, dtype=dtype, device=recorded)
    assert 0 <= x.uniform_().min() < x.max() < 1
    assert x.uniform_(2, 2).eq(2).all()
    assert x.exponential_().min() > 0
    assert 4 < x.normal_().abs().max() < 7
    assert x.normal_(5, 0).eq(5).all()
    assert [x.bernoulli_(p).eq(p).all().item() for p in (0, 1)] == [True, True]
    ends = put(torch.tensor([0.0, -0.0, 1.0], dtype=dtype), recorded).expand(COUNT, 3)
    assert torch.bernoulli(ends).eq(ends).all()


@pytest.mark.parametrize(("count", "replacement"), [(1, False), (3, False), (5, True)])
def test_multinomial(recorded, count, replacement):
    weights = torch.tensor([0, 4, 1, 0, 2, 3, 0.0])
    samples = put(weights, recorded).expand(COUNT, -1).multinomial(count, replacement).cpu()
    independent = samples.flatten() if replacement else samples[:, 0]
    assert_distributed(independent, lambda x: weights.cumsum(0)[x.long()] / 10)
    assert weights[samples].all()
    assert replacement or samples.sort().values.diff().all()


def test_float64_has_all_its_bits(recorded):
    for x in (f(99, dtype=torch.float64, device=recorded) for f in (torch.rand, torch.randn)):
        assert x.ne(x.float()).all()


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool, *FLOATS], ids=str)
def test_integers_fill_their_dtype(recorded, dtype):
    if dtype.is_floating_point:
        count = 2 / torch.finfo(dtype).eps + 1
    else:
        count = 2 if dtype == torch.bool else torch.iinfo(dtype).max + 1
    x = torch.empty(COUNT, dtype=dtype, device=recorded).random_().long()
    assert_distributed(x, lambda x: (x + 1) / count)
    assert_distributed(x % 2, lambda x: (x + 1) / 2)


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-5, 2**32), (3, 3 * 2**61), (-(2**63), 2**63 - 1), (-9, None)]
)
def test_integers_are_their_bits_scaled_down(recorded, low, high):
    def draw(*bounds):
        x = torch.empty(200, dtype=torch.int64, device=recorded)
        return x.random_(*bounds, generator=torch.Generator(recorded).manual_seed(1)).tolist()

    # This range has all numbers but one, so it gives the bits less 1.
    bits = [x + 2**63 + 1 for x in draw(-(2**63), 2**63 - 1)]
    count = (2**63 if high is None else high) - low
    assert draw(low, high) == [low + (x * count >> 64) for x in bits]


def test_factories_and_distributions(recorded):
    like = torch.empty(COUNT, device=recorded)
    mean, deviation = put(noise(COUNT), recorded), put(noise(COUNT, key=1).exp(), recorded)
    normals = [
        torch.randn(COUNT, device=recorded),
        torch.randn_like(like),
        torch.normal(0, 1, [COUNT], device=recorded),
        torch.normal(mean, 2) / 2 - mean / 2,
        torch.normal(3, deviation).sub(3) / deviation,
        torch.normal(mean, deviation, out=like.clone()).sub(mean) / deviation,
        torch.distributions.Normal(like.new_zeros(()), 1).sample([COUNT]),
        torch.distributions.Normal(mean, 1).rsample() - mean,
    ]
    for x in normals:
        assert x.shape == (COUNT,)
        assert_distributed(x, normal_cdf)
    for x in (torch.rand(COUNT, device=recorded), torch.rand_like(like)):
        assert_distributed(x, lambda x: x)
    for x in (torch.randint(9, [COUNT], device=recorded), torch.randint_like(like, 9)):
        assert_distributed(x, lambda x: (x + 1) / 9)
    p = mean.sigmoid()
    for x in (torch.bernoulli(p), torch.bernoulli(p, out=like)):
        assert_uncorrelated(x - p, p)
    assert torch.normal(like[:2, None], deviation[:3]).shape == (2, 3)


@each_fill
def test_layout_and_fusion_change_no_number(recorded, fill):
    def draw(x):
        torch.manual_seed(4)
        return fill(x)

    expected = draw(torch.empty(6, 35, 40, device=recorded)).cpu()
    whole = torch.zeros(6, 70, 41, device=recorded)
    assert_same(draw(whole[:, ::2, 1:]).cpu(), expected)
    assert not whole[:, 1::2].any()
    assert_same(draw(torch.empty(40, 6, 35, device=recorded).permute(1, 2, 0)).cpu(), expected)
    assert_same(draw(torch.empty(8400, device=recorded)).cpu(), expected.flatten())
    for use in (lambda x: x.amax(1), lambda x: x.mT[2:, 3::2] * 2, lambda x: x.flip(0) - x):
        assert_same(use(draw(torch.empty(6, 35, 40, device=recorded))).cpu(), use(expected))


@each_fill
def test_empty_and_single(recorded, fill):
    assert fill(torch.empty(0, 3, device=recorded)).shape == (0, 3)
    drawn = []
    for shape in ((), (3,)):
        torch.manual_seed(2)
        drawn.append(fill(torch.empty(shape, device=recorded)).flatten()[0].item())
    assert drawn[0] == drawn[1]


def test_a_draw_fuses_and_needs_no_new_plan(recorded):
    x = put(noise(64, 64), recorded)

    def step(p):
        before = torch.ingot.stats()
        total = (F.dropout(x, p) * torch.randn_like(x) + torch.rand_like(x)).sum(1).tolist()
        after = torch.ingot.stats()
        launches = [sum(stats["kernels_launched"].values()) for stats in (before, after)]
        return total, launches[1] - launches[0], after["plans_built"] - before["plans_built"]

    first, second = step(0.1), step(0.2)
    assert first[0] != second[0]
    assert second[1:] == (1, 0)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_dropout_and_its_gradient(recorded, dtype):
    x = torch.ones(COUNT, dtype=dtype, device=recorded, requires_grad=True)
    y = F.dropout(x, 0.75)
    y.sum().backward()
    assert_same(x.grad, y.detach())
    assert_distributed(y.detach(), lambda y: 0.75 + y / 16)


def recorded_and_not(device, **generator):
    return [
        torch.randn(9, device=device, **generator).tolist(),
        torch.randperm(9, device=device, **generator).tolist(),
        torch.rand(9, dtype=torch.complex64, device=device, **generator).tolist(),
        torch.randint(99, [9], device=device, **generator).tolist(),
    ]


@pytest.mark.parametrize("seed", [torch.manual_seed, torch.ingot.manual_seed])
def test_seeds_and_states(device, seed):
    seed(5)
    first, state = recorded_and_not(device), torch.ingot.get_rng_state()
    with torch.random.fork_rng(device_type="ingot"):
        second = recorded_and_not(device)
    assert recorded_and_not(device) == second != first
    torch.ingot.set_rng_state(state)
    assert recorded_and_not(device) == second
    seed(5)
    assert recorded_and_not(device) == first
    seed(6)
    assert recorded_and_not(device)[0] != first[0]


def test_a_generator_of_its_own(device):
    states = torch.get_rng_state(), torch.ingot.get_rng_state()
    generator = torch.Generator(device).manual_seed(5)
    first = recorded_and_not(device, generator=generator)
    twin = copy.deepcopy(generator)
    assert recorded_and_not(device, generator=twin) == recorded_and_not(device, generator=generator)
    assert_same((torch.get_rng_state(), torch.ingot.get_rng_state()), states)
    torch.manual_seed(5)
    assert recorded_and_not(device) == first


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("device_seed", [0, 5], ids=["joined", "apart"])
def test_recomputation_repeats_its_draws(recorded, device_seed, reentrant):
    torch.ingot.manual_seed(device_seed)
    x = torch.ones(99, device=recorded, requires_grad=True)
    y = checkpoint(lambda x: F.dropout(x) * x * torch.rand_like(x), x, use_reentrant=reentrant)
    torch.rand_like(x)
    y.sum().backward()
    assert_same(x.grad, 2 * y)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: x.uniform_(1, 0),
        lambda x: x.uniform_(0, math.inf),
        lambda x: x.half().uniform_(-6e4, 6e4),
        lambda x: x.long().uniform_(),
        lambda x: x[:1].expand(4).uniform_(),
        lambda x: x.normal_(0, -1),
        lambda x: x.normal_(0, math.nan),
        lambda x: torch.normal(x, -x),
        lambda x: torch.normal(x, x[:3]),
        lambda x: x.exponential_(0),
        lambda x: x.bernoulli_(1.5),
        lambda x: torch.bernoulli(x + x),
        lambda x: torch.bernoulli(x.half() * math.nan),
        lambda x: x[:1].bernoulli_(x),
        lambda x: x.random_(3, 3),
        lambda x: x.byte().random_(-1, 3),
        lambda x: x.char().random_(129),
        lambda x: x.bool().random_(3),
    ],
)
def test_bad_arguments_get_stocks_error(device, draw):
    with pytest.raises(RuntimeError) as stock:
        draw(torch.ones(4, device=CPU))
    with pytest.raises(stock.type, match=re.escape(str(stock.value))):
        draw(torch.ones(4, device=device)).cpu()
