"""`ingot run --verify`. Faults are planted by a C compiler that edits each kernel's source."""

import sys

import pytest

# lgamma is wrong everywhere, and tanh only in a kernel that also has a sine.
FAULTY_COMPILER = f"""
    #!{sys.executable} -S
    import os, sys
    (path,) = (word for word in sys.argv if word.endswith(".c"))
    prelude, mark, kernel = open(path).read().rpartition("#endif")
    kernel = kernel.replace("v_lgamma_f32(", "1.001F * v_lgamma_f32(")
    if "v_sin_f32(" in kernel:
        kernel = kernel.replace("v_tanh_f32(", "v_erf_f32(")
    open(path, "w").write(prelude + mark + kernel)
    os.execvp("cc", ["cc", *sys.argv[1:], "-O0"])
"""

FAULTS = """
    import torch
    x = torch.arange(3.0, 9.0).reshape(2, 3).cuda()
    x.tanh().tolist()
    try:
        x.sin().tanh().tolist()
    except RuntimeError as error:
        print(error)
    total = x.t().expand(4, 3, 2).lgamma().exp()
    print("read", total.tolist())
"""

# Sound, but with each thing that could pass for a difference.
SOUND = """
    import torch
    from torch import nn
    torch.manual_seed(0)
    layers = nn.Linear(8, 16), nn.BatchNorm1d(16), nn.GELU(), nn.Dropout(), nn.Linear(16, 3)
    model = nn.Sequential(*layers).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    x, y = torch.randn(64, 8).cuda(), torch.randint(3, (64,)).cuda()
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        with torch.autocast("cuda", dtype, enabled=dtype != torch.float32):
            loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    big = torch.randn(64, 20000).cuda() * 1000
    (big - big.mean(1, keepdim=True)).sum(1)
    big.double().sub_(big.double().mean()).sum()
    x[y == 1] = x[0].cos()
    x.add_(x).unfold(1, 4, 2).sum(-1)
    (torch.complex(x, x.exp()) * 1j).abs()
    with torch.inference_mode():
        model.eval()(x).softmax(-1).argmax(-1)
    print(loss.item(), torch.rand(()).item())
"""

NANS = """
    import torch

    def attempt(work):
        try:
            work().tolist()
        except RuntimeError as error:
            print(error, end="\\n\\n")

    attempt(lambda: torch.tensor([1.0, torch.nan]).cuda().exp().nan_to_num())
    x = torch.tensor([[1.0, 0.0], [2.0, 3.0]], device="cuda", requires_grad=True)
    attempt(lambda: torch.autograd.grad((x.sqrt() * 0).sum(), x)[0] + 1)
    attempt(lambda: torch.special.ndtri(x.detach()) * 2)
"""


def test_planted_faults_are_named(ingot):
    ingot.write("faults.py", FAULTS)
    compiler = ingot.write("faulty-cc", FAULTY_COMPILER)
    run = ingot("run", "--verify", "faults.py", CC=str(compiler), INGOT_TIER="compiled")
    assert run.returncode == 1
    assert run.stdout.startswith("--verify: aten::tanh differs from stock PyTorch\n")
    assert ingot.line_of("faults.py", "x.sin()") in run.stdout
    assert "read" not in run.stdout
    assert (
        "RuntimeError: --verify: aten::lgamma differs from stock PyTorch\n"
        f"  called at {ingot.folder / ingot.line_of('faults.py', 'lgamma')}\n"
        "  self: float32, shape [4, 3, 2], strides [0, 1, 3]\n"
    ) in run.stderr
    assert "24 of 24 elements, first at [0, 0, 0]: ingot has 0.6938" in run.stderr
    assert "stock has 0.693147182, from 3\n" in run.stderr


def test_a_sound_program_passes_and_is_not_changed(ingot):
    ingot.write("sound.py", SOUND)
    run = ingot("run", "--verify=nan", "sound.py")
    assert run.returncode == 0, run.stderr
    checked, _, verdict = run.stderr.removeprefix("ingot: --verify checked ").partition(" ")
    assert verdict == "ops, and found nothing wrong\n"
    assert int(checked) > 100
    plain = ingot("run", "sound.py").stdout
    assert [*map(float, run.stdout.split())] == pytest.approx([*map(float, plain.split())], 1e-3)


def test_the_op_that_makes_a_nan_is_named_and_a_caught_finding_still_fails(ingot):
    ingot.write("nans.py", NANS)
    run = ingot("run", "--verify=nan", "nans.py")
    in_backward, in_fallback, _ = run.stdout.split("\n\n")
    assert in_backward.startswith("--verify: aten::div.Tensor made a NaN")
    assert f"{ingot.line_of('nans.py', 'sqrt')}, in SqrtBackward0" in in_backward
    assert in_backward.endswith("1 of 4 elements, first at [0, 1]: ingot has NaN, from 0 and 0")
    assert in_fallback.startswith("--verify: aten::special_ndtri made a NaN")
    assert "aten::exp was given NaN" in run.stderr
    assert run.stderr.endswith(f"ingot: {in_backward}\n")
    assert run.returncode == 1


def test_only_what_was_checked_is_called_fine(ingot):
    program = """
        import multiprocessing, torch

        def in_a_child(work):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()

        x = torch.arange(4.0, device="cuda").view(2, 2).sin()
        in_a_child(lambda: None)
        in_a_child(lambda: torch.rand(3, device="cuda"))
        in_a_child(lambda: torch.rand(3, device="cuda").cos())
        raise ValueError
    """
    ingot.write("little.py", program)
    run = ingot("run", "--verify", "little.py", INGOT_RANDOM="device")
    verdicts = [line for line in run.stderr.splitlines() if line.startswith("ingot: --verify")]
    starts = ("nothing: its 1 op could not", "only 1 of 2 ops", "2 ops, which agreed, before")
    for verdict, start in zip(verdicts, starts, strict=True):
        assert verdict.startswith(f"ingot: --verify checked {start}")
    on_the_cpu = ingot("run", "--verify", "-c", "import torch; torch.ones(3).sum()")
    assert on_the_cpu.stderr.startswith("ingot: --verify checked nothing: this process recorded")
