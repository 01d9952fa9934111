"""A program whose sizes keep changing gets stock's results from plans that were made for others."""

import random

import pytest
import torch
import torch.nn.functional as F

from helpers import CPU


def plans():
    stats = torch.ingot.stats()
    return stats["plans_built"], stats["plans_resized"]


def set_rows(x, y, k):
    x = x.clone()
    x[k : k + 2] = y[:2] * 2
    x[1:3] += 1
    return x


def set_columns(x, y, k):
    out = torch.zeros_like(x)
    out[:, ::3] = y[:, ::3]
    out[:, k % 3 :: 3] -= x[:, k % 3 :: 3]
    return out + 1


def slice_gradients(x, y, k):
    x = x.detach().requires_grad_()
    (x[0] * y[0] + x[1] * y[1] + x[k] * y[2] + x[2] * y[3]).sum().backward()
    return x.grad


def places(x, k):
    return (torch.arange(len(x), device=x.device) * k + 1) % len(x)


# Each keeps the shape, and whole numbers, so that every order of summation gives the same bits.
STEPS = [
    lambda x, y, _: x + y,
    lambda x, y, _: x - y.sum(0),
    lambda x, y, _: x - y.amax(1, keepdim=True),
    lambda x, y, _: x + (x * y).sum(),
    lambda x, y, _: x.t().contiguous().view_as(x) + y,
    lambda x, y, _: (x.flatten() + 1).view(x.shape[::-1]).t() * y,
    lambda x, y, k: torch.cat([x[k:] + 1, y[:k] * 2]),
    lambda x, y, _: torch.cat([x[:, 1:], y[:, -1:]], 1) - 1,
    lambda x, y, k: x + (y[:, :1] + x[k]).repeat(2, 1)[k : k + len(x)],
    lambda x, y, k: x + (y[:1] + torch.ones(len(x) + 7, 1, device=x.device))[k : k + len(x)],
    lambda x, _, k: x + torch.arange(x.numel() + k, device=x.device)[k:].view_as(x) % 5,
    lambda x, y, k: x[places(x, k)] + y,
    lambda x, y, k: x.index_add(0, places(x, k), y),
    lambda x, y, _: (x @ (y.t() @ x % 3)).relu(),
    lambda x, y, k: x.clone().mul_(y).t().sub_(y[:, k % 2]).t(),
    set_rows,
    set_columns,
    slice_gradients,
]


def run(program, rows, columns, k, device):
    generator = torch.Generator().manual_seed(rows)
    x, y = torch.randint(5, (2, rows, columns), generator=generator).float().to(device)
    for step in program:
        x, y = step(x, y, k) % 5, x
    return x.cpu()


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_in_random_sizes(device, seed):
    chance = random.Random(seed)
    program = chance.choices(STEPS, k=4)
    # Small sizes are often equal by chance. Large ones have their sums cut into chunks.
    rows, columns = chance.choice([(8, 8), (16, 16), (32, 2), (1100, 32), (32, 1100)])
    sizes = [
        (
            rows + chance.randrange(min(rows, 40)),
            columns + chance.randrange(2) * chance.randrange(6),
        )
        for _ in range(30)
    ]
    before = plans()
    for size in sizes:
        k = chance.randrange(6)
        assert torch.equal(run(program, *size, k, device), run(program, *size, k, CPU)), (size, k)
    assert plans()[1] > before[1]


def decode(device, tokens, on_token):
    torch.manual_seed(0)
    layer = torch.nn.Linear(32, 96).to(device).requires_grad_(False)
    cache = torch.randn(2, 1, 4, 70, 8).to(device)
    x = torch.randn(1, 1, 32).to(device)
    for _ in range(tokens):
        parts = layer(x).view(1, 1, 3, 4, 8).permute(2, 0, 3, 1, 4)
        cache = torch.cat([cache, parts[1:]], 3)
        mixed = F.scaled_dot_product_attention(parts[0], *cache)
        x = F.layer_norm(x + mixed.view_as(x), (32,))
        on_token(x.cpu())


def test_decoding_needs_no_new_plan(device):
    expected, got = [], []
    decode(CPU, 20, expected.append)
    decode(device, 20, lambda x: got.append((x, *plans())))
    values, built, resized = zip(*got, strict=True)
    torch.testing.assert_close(list(values), expected)
    assert built[-1] == built[4]
    assert resized[-1] >= resized[4] + 15


def test_deterministic_algorithms_plan_each_size(device):
    torch.use_deterministic_algorithms(True)
    try:
        before = plans()
        decode(device, 6, lambda _: None)
    finally:
        torch.use_deterministic_algorithms(False)
    assert plans()[1] == before[1]
