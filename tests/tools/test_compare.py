"""`ingot run --compare`."""

import os
import random
import re
import signal
import subprocess
import sys

import pytest

from torch_ingot._tools.compare import lines

# It insists on a GPU, in many ways, and chooses no seed.
INSISTENT = """
    import io, random, numpy
    random.seed(5)
    import torch
    assert torch.cuda.is_available() and torch.backends.mps.is_available()
    torch.cuda.set_device(0)
    device = torch.device("cuda:0")
    model = torch.nn.Sequential(torch.nn.LazyLinear(4), torch.nn.ReLU()).to(device)
    x = torch.randn(8, 4, pin_memory=True).cuda(non_blocking=True).to("mps", torch.float32)
    x = x + torch.zeros_like(x, device=0) + x.new_ones(4, device="cuda")
    generator = torch.Generator(device="cuda").manual_seed(1)
    assert isinstance(generator, torch.Generator)
    with torch.device("cuda"):
        x = x + torch.rand(4, generator=generator) + torch.cuda.FloatTensor([1])
    start, end = (torch.cuda.Event(enable_timing=True) for _ in "ab")
    start.record()
    with torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream()):
        y = model(x)
    scaler = torch.amp.GradScaler()
    scaler.scale(y.float().sum()).backward()
    end.record()
    torch.cuda.synchronize(), torch.mps.synchronize(), torch.cuda.empty_cache()
    assert start.elapsed_time(end) > 0 and scaler.is_enabled()
    torch.save(x, file := io.BytesIO())
    file.seek(0)
    x = torch.load(file, map_location=device)
    print(y.dtype, f"{x.sum().item():.3f}", random.random(), numpy.random.rand(), hash("a"))
    print("on", x.is_cpu, any("libingot" in line for line in open("/proc/self/maps")))
"""

AWKWARD = """
    import os, subprocess, sys, time
    side = "ingot" if '"ingot"' in os.environ["TORCH_INGOT_COMPARE"] else "stock"
    # In one piece, since the other stream may be shown between two.
    sys.stdout.write(f"{sys.stdin.readline()} {len(sys.stdin.read(100000))}\\n")
    for step in range(3 if side == "stock" else 9):
        print(f"\\r\\x1b[1m{side} {step}", end="", file=sys.stderr)
    print(f"\\r100%| 9/9 [00:0{len(side)}<00:00, {os.getpid()}.5it/s]", file=sys.stderr)
    sys.stdout.flush()
    os.write(1, b"\\xff\\x00" + side.encode() + b"\\n" + b"again\\n" * 50000)
    hold = "import sys; data = b'x' * (100 << 20); print(flush=True); sys.stdin.read()"
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    children = [subprocess.Popen([sys.executable, "-c", hold], **pipes) for _ in range(3)]
    [child.stdout.readline() for child in children]
    time.sleep(1)
    sys.exit(3 if side == "stock" else 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc for the library")
def test_a_program_that_insists_on_a_gpu_has_a_baseline(ingot):
    ingot.write("insistent.py", INSISTENT)
    run = ingot("run", "--compare", "--report", "-m", "insistent")
    assert run.returncode == 0, run.stderr
    assert run.stderr.startswith("ingot: the program runs twice")
    assert run.stderr.count("\ntorch.float16 ") == 2
    assert f" {random.Random(5).random()} " in run.stderr
    assert run.stderr.count("ingot report for process") == 1
    assert re.search(
        r"\nwall time +[\d.]+ m?s +[\d.]+ m?s\npeak memory .*\nspeed-up +[\d.]+x\n", run.stdout
    )
    assert run.stdout.endswith(
        "The standard output differs in 1 of 2 lines:\n"
        "  stock: on True False\n"
        "  ingot: on False True\n"
    )


def test_input_bars_bytes_children_and_a_failure(ingot):
    ingot.write("awkward.py", AWKWARD)
    with subprocess.Popen(["yes", "endless"], stdout=subprocess.PIPE) as source:
        words = "run", "--compare", "awkward.py"
        with ingot.start(*words, stdin=source.stdout, errors="replace") as process:
            stdout, stderr = process.communicate(timeout=120)
        source.kill()
    assert process.returncode == 3
    assert stderr.count("endless\n 100000\n") == 2
    assert re.search(r"exit status +3 +0\nspeed-up +none\n\nThe program failed on stock Py", stdout)
    peaks = re.search(r"peak memory +(\d+) MiB +(\d+) MiB", stdout).groups()
    assert all(300 <= int(peak) < 400 for peak in peaks)
    assert "differs in 1 of 50,003 lines:\n  stock: \\xff stock\n  ingot: \\xff ingot\n" in stdout
    assert stdout.endswith("error is the same (1 line, apart from clock times and rates).\n")


def test_ctrl_c_ends_the_comparison_and_leaves_nothing(ingot, tmp_path):
    words = "run", "--compare", "sh", "-c", "echo $$; exec sleep 600"
    options = {"variables": {"TMPDIR": str(tmp_path)}, "start_new_session": True}
    with ingot.start(*words, **options) as process:
        pid = next(int(line) for line in process.stderr if line.strip().isdecimal())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
        assert process.stderr.read() == "ingot: stopped, so there is no comparison.\n"
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not any(tmp_path.iterdir())


def test_a_program_that_never_uses_the_device_gets_no_speed_up(ingot):
    run = ingot("run", "--compare", "-c", "import torch, torch_ingot; torch.ones(3).sum()")
    assert (run.returncode, run.stdout.count("Nothing ran on ingot: the program kept")) == (0, 1)
    assert re.search(r"speed-up +none", run.stdout)
    assert run.stdout.endswith("Neither run printed anything, so no results were compared.\n")


def test_lines_are_put_beside_their_like(tmp_path):
    def differences(stock, ingot):
        for name, text in (("stock", stock), ("ingot", ingot)):
            (tmp_path / name).write_text(text)
        return lines.compare(tmp_path / "stock", tmp_path / "ingot")

    found = differences("a\nloss 1.0\nloss 2.0\nz\r\nend", "a\nwarning\nloss 1.1\nloss 2.1\nz\n")
    pairs = [(None, b"warning"), (b"loss 1.0", b"loss 1.1"), (b"loss 2.0", b"loss 2.1")]
    assert (found.same, found.first) == (2, [*pairs, (b"end", None)])
    assert not differences("2026-01-01 10:00:01,5 a 1\n", "2026-01-01 10:00:09,7 a 1\n").count
    assert differences("10:00:01 a 1\n", "10:00:09 a 2\n").count == 1
    long = differences(*("".join(f"{n} {side}\n" for n in range(2000)) for side in "ab"))
    assert (long.count, long.last[-1]) == (2000, (b"1999 a", b"1999 b"))
    assert lines.relative_difference(b"x1 = -2e3, 4", b"x1 = -1e3, 4") == 0.5
    assert lines.relative_difference(b"x = 1", b"x = nan") is None
