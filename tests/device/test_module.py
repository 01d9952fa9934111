"""torch.ingot: counters, memory, streams and random numbers."""

import pytest
import torch
import torch.nn.functional as F

from helpers import assert_matches_cpu, assert_same, noise, put

pytestmark = pytest.mark.usefixtures("device")


def test_counters_follow_the_work(device):
    x = put(noise(50), device)
    torch.ingot.synchronize()
    before = torch.ingot.stats()
    y = x.exp() + 1
    recorded = torch.ingot.stats()
    assert recorded["ops_recorded"] == before["ops_recorded"] + 2
    assert recorded["kernels_launched"] == before["kernels_launched"]
    y.histc(3)
    after = torch.ingot.stats()
    assert sum(after["kernels_launched"].values()) == sum(before["kernels_launched"].values()) + 1
    assert after["host_ops"]["aten::histc"] == (before["host_ops"].get("aten::histc", 0) + 1)


def test_memory_counters(device):
    torch.ingot.empty_cache()
    torch.ingot.reset_peak_memory_stats()
    start, size = torch.ingot.memory_allocated(), 1 << 22
    x = torch.ones(size, dtype=torch.uint8, device=device)
    torch.ingot.synchronize()
    assert torch.ingot.memory_allocated() >= start + size
    free, total = torch.ingot.mem_get_info()
    assert total - free == torch.accelerator.memory_allocated()
    del x
    torch.ingot.empty_cache()
    assert torch.ingot.memory_allocated() <= start
    assert torch.ingot.max_memory_allocated() >= start + size


def test_timed_events_enclose_their_work(device):
    start, end = (torch.ingot.Event(enable_timing=True) for _ in range(2))
    side = torch.ingot.Stream()
    start.record()
    with torch.ingot.device(0), torch.ingot.stream(side):
        x = torch.ones(9, device=device) * 2
        x.record_stream(side)
    torch.ingot.current_stream().wait_stream(side)
    end.record()
    assert torch.ingot.stats()["pending_nodes"] == 0
    assert start.elapsed_time(end) > 0
    assert x.tolist() == [2] * 9


@pytest.mark.parametrize("other", [1, "ingot:1", "cpu"])
def test_there_is_one_device(other):
    with pytest.raises(ValueError, match="ingot:0"):
        torch.ingot.set_device(other)


def test_pinned_memory(device):
    pinned = noise(5).pin_memory()
    assert [pinned.is_pinned(), pinned[2:].is_pinned(), noise(5).is_pinned()] == [True, True, False]
    there_and_back = pinned.to(device, non_blocking=True).to("cpu", non_blocking=True)
    assert_same(there_and_back, noise(5))


def test_rng_state_repeats_draws(device):
    state = torch.ingot.get_rng_state()
    first = torch.randn(40, device=device)
    torch.ingot.set_rng_state(state)
    assert_same(torch.randn(40, device=device), first)


@pytest.mark.parametrize("p", [0.0, 0.1, 0.7, 1.0])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_dropout_has_the_values_and_stream_of_the_cpu(device, dtype, p):
    def run(dev):
        torch.manual_seed(3)
        x = put(noise(40, 30, dtype=dtype), dev)
        return [
            F.dropout(x, p),
            F.dropout(x.t(), p),
            F.dropout(x[::2], p),
            torch.rand(3, device=dev),
        ]

    assert_matches_cpu(run, device, rtol=0, atol=0)


def distributions(dev, scale=None):
    """One of each of torch.distributions' samplers."""
    d = torch.distributions
    a, b = (put(noise(4, 3, key=key).abs() + 0.5, dev) for key in (1, 2))
    if scale is not None:
        a, b = a.to(scale) * scale, b.to(scale)
    chance, covariance = a / (a + b), a.T @ a + torch.eye(3, device=dev)
    for kind in (d.Beta, d.Cauchy, d.FisherSnedecor, d.Gamma, d.Gumbel, d.InverseGamma, d.Laplace):
        yield kind(a, b)
    for kind in (d.Kumaraswamy, d.LogNormal, d.Normal, d.Pareto, d.StudentT, d.VonMises, d.Weibull):
        yield kind(a, b)
    for kind in (d.Chi2, d.Dirichlet, d.Exponential, d.HalfCauchy, d.HalfNormal, d.Poisson):
        yield kind(a)
    for kind in (d.Bernoulli, d.Categorical, d.ContinuousBernoulli, d.Geometric):
        yield kind(chance)
    for kind in (d.Binomial, d.Multinomial, d.NegativeBinomial):
        yield kind(7, chance)
    for kind in (d.RelaxedBernoulli, d.RelaxedOneHotCategorical):
        yield kind(a[0, 0], chance)
    yield d.OneHotCategorical(chance)
    yield d.OneHotCategoricalStraightThrough(chance)
    yield d.Uniform(a, a + b)
    yield d.GeneralizedPareto(a, b, chance / 2)
    yield d.LogisticNormal(a, b)
    yield d.Independent(d.Normal(a, b), 1)
    yield d.MixtureSameFamily(d.Categorical(chance), d.Normal(a, b))
    yield d.TransformedDistribution(d.Normal(a, b), [d.SigmoidTransform()])
    yield d.LKJCholesky(3, a[0])
    yield d.MultivariateNormal(a, covariance)
    yield d.LowRankMultivariateNormal(a[0], b.T, b[0])
    yield d.Wishart(a[0, 0] + 9, covariance)


def test_every_distribution_draws_as_on_the_cpu(device):
    def run(dev):
        torch.manual_seed(1)
        return {type(each).__name__: each.sample((5,)) for each in distributions(dev)}

    assert_matches_cpu(run, device, rtol=1e-4, atol=1e-5)


def test_every_distribution_is_listed():
    d = torch.distributions
    kinds = {kind for kind in vars(d).values() if isinstance(kind, type)}
    samplers = {kind for kind in kinds if issubclass(kind, d.Distribution)}
    assert samplers - set(map(type, distributions("cpu"))) == {d.Distribution, d.ExponentialFamily}


def test_densities_and_reparameterised_gradients(device, request):
    torch.set_default_dtype(torch.float64)  # some of these gradients are ill-conditioned
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))

    def run(dev):
        torch.manual_seed(1)
        scale = torch.ones((), device=dev, requires_grad=True)
        results = {}
        for each in distributions(dev, scale):
            # Wishart's sampler overwrites a mask that its gradient needs, on any device.
            smooth = each.has_rsample and not isinstance(each, torch.distributions.Wishart)
            draws = each.rsample((2,)) if smooth else each.sample((2,))
            density = each.log_prob(draws)
            (gradient,) = torch.autograd.grad(density.sum(), scale, retain_graph=True)
            results[type(each).__name__] = [density, gradient]
        return results

    assert_matches_cpu(run, device)


def test_deterministic_mode_fills_new_memory(device, request):
    torch.use_deterministic_algorithms(True)
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))

    def run(dev):
        x = put(noise(2, 3), dev)
        return [x.new_empty(3, dtype=torch.int32), torch.empty_like(x.t()), (x * 2).resize_(9)]

    assert_matches_cpu(run, device, equal_nan=True)


def test_the_counts_outlive_a_custom_op(device):
    library = torch.library.Library("short_lived", "DEF")
    library.define("double(Tensor x) -> Tensor")
    library.impl("double", lambda x: x * 2, "CPU")
    assert torch.ops.short_lived.double(torch.ones(1, device=device)).item() == 2
    library._destroy()
    assert torch.ingot.stats()["host_ops"]["short_lived::double"] == 1
