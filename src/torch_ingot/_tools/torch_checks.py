"""`ingot doctor`'s checks that need PyTorch. They run in a child, and stop at the first failure."""

import dataclasses
import math
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch_ingot
from torch_ingot._errors import SetupError
from torch_ingot._tools.check import Check
from torch_ingot._tools.text import counted, duration
from torch_ingot._torch_version import require_supported_torch

_SECONDS_FOR_EACH_TIMING = 0.25


def run() -> Iterator[dict[str, Any]]:
    return map(dataclasses.asdict, _checks())


def prepare_bench() -> Iterator[dict[str, Any]]:
    """What `ingot bench` must know of PyTorch, or why it cannot run."""
    for name, step in (("PyTorch", _check_torch), ("binding", _check_binding)):
        if (check := _attempt(name, step)).status == "failed":
            yield {"error": check.detail}
            return
    from torch_ingot._tools import bench_side

    yield bench_side.describe()


def _checks() -> Iterator[Check]:
    steps: dict[str, Callable[[str], Check]] = {
        "PyTorch": _check_torch,
        "C++ compiler": _check_compiler,
        "binding": _check_binding,
        "device": _check_device,
        "speed": _check_speed,
    }
    for name, step in steps.items():
        check = _attempt(name, step)
        yield check
        if check.status == "failed":
            return


def _attempt(name: str, step: Callable[[str], Check]) -> Check:
    try:
        return step(name)
    except SetupError as error:  # which says what to do
        return Check(name, "failed", str(error))
    except Exception as error:  # noqa: BLE001 (any failure is a finding)
        advice = {
            "PyTorch": "reinstall PyTorch",
            "speed": "raise INGOT_MEMORY_LIMIT if memory ran out",
        }.get(name, "run `ingot cache clear`, then try INGOT_ENGINE=cpu and INGOT_TIER=interpreter")
        status: Any = "warning" if name == "speed" else "failed"
        return Check(name, status, f"{type(error).__name__}: {error}", advice)


def _check_torch(name: str) -> Check:
    require_supported_torch()
    import torch

    facts = {"version": str(torch.__version__), "threads": torch.get_num_threads()}
    return Check(
        name,
        "ok",
        f"{facts['version']}, on {counted(torch.get_num_threads(), 'thread')}",
        facts=facts,
    )


def _check_compiler(name: str) -> Check:
    from torch_ingot._build import find_compiler

    try:
        command = find_compiler()
        run = subprocess.run([*command, "--version"], capture_output=True, check=False)
    except (SetupError, OSError) as error:
        return Check(name, "warning", str(error))
    version = run.stdout.decode(errors="replace").partition("\n")[0]
    facts = {"command": shlex.join(command), "version": version}
    if run.returncode:
        advice = "repair it or set CXX: the binding is compiled once for each PyTorch"
        return Check(name, "warning", f"`{facts['command']} --version` failed", advice, facts)
    return Check(name, "ok", version, facts=facts)


def _check_binding(name: str) -> Check:
    from torch_ingot._build import ensure_binding

    path = str(ensure_binding())
    return Check(name, "ok", path, facts={"path": path})


def _training_step(device: str) -> list[Any]:
    import torch

    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Embedding(50, 24), torch.nn.Linear(24, 40), torch.nn.LayerNorm(40), torch.nn.GELU()
    ).to(device)
    words = torch.randint(40, (33,)).to(device)
    scores = model(words)
    loss = torch.nn.functional.cross_entropy(scores, words) + scores.exp().lgamma().mean()
    return [tensor.cpu() for tensor in (loss, *torch.autograd.grad(loss, [*model.parameters()]))]


def _check_device(name: str) -> Check:
    import torch

    torch_ingot.register()
    torch.testing.assert_close(_training_step("ingot"), _training_step("cpu"))
    return Check(name, "ok", "a training step gives the same results as on stock PyTorch")


def _best_time(work: Callable[[Any], Any], tensor: Any) -> float:
    best = math.inf
    deadline = time.perf_counter() + _SECONDS_FOR_EACH_TIMING
    runs = 0
    while (start := time.perf_counter()) < deadline or runs < 3:
        work(tensor).sum().item()
        best = min(best, time.perf_counter() - start)
        runs += 1
    return best


def _check_speed(name: str) -> Check:
    import torch

    cases: dict[str, tuple[Callable[[Any], Any], Any]] = {
        "six ops on 1M floats": (lambda x: (x * x + 1).log() * x.sigmoid() - x, torch.randn(2**20)),
        "a 512 x 512 matmul": (lambda x: x @ x, torch.randn(512, 512)),
    }
    facts = {
        case: {
            "ingot_seconds": _best_time(work, tensor.to("ingot")),
            "stock_seconds": _best_time(work, tensor),
        }
        for case, (work, tensor) in cases.items()
    }
    lines = [
        "{}: {}; stock takes {}".format(case, *map(duration, times.values()))
        for case, times in facts.items()
    ]
    return Check(name, "ok", "\n".join(lines), facts=facts)
