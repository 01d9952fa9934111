"""INGOT_RANDOM=device, which is read once and so needs processes of its own."""

import os
from pathlib import Path

import pytest
import torch

from helpers import assert_same, run_python

DRAW = """
import sys, torch, torch_ingot
generator = torch.Generator("ingot")
generator.set_state(torch.load(sys.argv[1]))
x = torch.empty(4, 333, device="ingot")
x[0].uniform_(generator=generator), x[1].normal_(generator=generator)
x[2].exponential_(generator=generator), x[3].random_(99, generator=generator)
torch.save([x.cpu(), generator], sys.argv[1])
"""


def recording(**settings):
    return os.environ | {"INGOT_RANDOM": "device", "INGOT_ENGINE": "cpu"} | settings


def test_recorded_draws():
    cases = Path(__file__).with_name("recorded_draws.py")
    program = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    run = run_python(program, "-q", "-p", "no:cacheprovider", cases, env=recording())
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.fixture
def draw_from(device, tmp_path):
    def draw(state, tier):
        torch.save(state, file := tmp_path / "state.pt")
        run = run_python(DRAW, file, env=recording(INGOT_TIER=tier))
        assert run.returncode == 0, run.stderr
        numbers, generator = torch.load(file, weights_only=False)
        assert generator.device.type == device.type
        return numbers, generator

    return draw


def test_both_tiers_draw_alike_and_states_pass_between_the_settings(device, draw_from):
    own = torch.Generator(device).manual_seed(8)
    torch.randn(3, generator=own, device=device)
    numbers, generator = draw_from(own.get_state(), "interpreter")
    assert_same(draw_from(own.get_state(), "compiled")[0], numbers)

    stock = torch.Generator().set_state(own.get_state())
    torch.empty(4, dtype=torch.int64).random_(generator=stock)  # 64 bits for each key
    assert_same(generator.get_state(), stock.get_state())
    later = torch.rand(5, generator=generator, device=device)
    assert_same(later.cpu(), torch.rand(5, generator=stock))
