"""PyTorch programs during which Metal misbehaves: scenarios.py NAME, on the harness."""

import os
import signal
import sys
import threading
import warnings

import pytest
import torch

SIZES = (100, 1 << 16)  # small tensors are copied to the GPU, and large ones shared with it


def inject(fault):
    os.environ["METAL_HARNESS_FAULT"] = fault


def launches(engine):
    return torch.ingot.stats()["kernels_launched"][engine]


def check(function, engine, size=SIZES[0]):
    x = torch.linspace(1, 2, size)
    before = launches(engine)
    torch.testing.assert_close(function(x.to("ingot")).cpu(), function(x))
    assert launches(engine) == before + 1


def check_warns_once(function, words, capture):
    check(function, "cpu")
    check(function, "cpu")
    assert capture().count(words) == 1


def no_fault(_):
    check(torch.neg, "metal")


def bad_kernels(capture):
    """Each fault meets a kernel that is new."""
    check(torch.neg, "metal")
    for fault, function, words in [
        ("wrong-kernel", torch.exp, "kernel for exp gave wrong results"),
        ("build-error", torch.log, "error: injected"),
        ("pipeline-error", torch.sin, "internal error"),
        ("few-threads", torch.cos, "too few threads"),
        ("command-error", torch.sqrt, "Address Fault"),
        ("no-command-buffer", torch.neg, "could not start a command buffer"),
    ]:
        inject(fault)
        check_warns_once(function, words, capture)
    inject("no-memory")
    check(torch.neg, "cpu", size=12345)
    inject("")
    check(torch.tanh, "metal")


def stuck_compiler(capture):
    inject("build-hang")
    check_warns_once(torch.exp, "did not answer within", capture)


def run_with_fault(fault, size):
    """Weights that are updated in place, and a result made from them, which the fault will hit."""

    def step(weights):
        weights.mul_(3)
        return -weights

    inject("")
    weights = torch.ones(size).to("ingot")
    result = step(weights)
    torch.ingot.synchronize()
    result = step(weights)
    inject(fault)
    return weights, result


def check_intact(weights, result):
    assert torch.equal(result.cpu(), torch.full(result.shape, -9.0))
    assert torch.equal(weights.cpu(), torch.full(result.shape, 9.0))


def failed_commands(capture):
    for fault, size in zip(("command-error", "command-memory"), SIZES, strict=True):
        check_intact(*run_with_fault(fault, size))
    inject("")
    check(torch.neg, "metal")
    assert not capture()


def train(device, before_step):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(20, 30), torch.nn.Tanh(), torch.nn.Linear(30, 1))
    x = torch.randn(50, 20).to(device)
    optimizer = torch.optim.Adam(model.to(device).parameters(), lr=0.01)
    for step in range(8):
        before_step(step)
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()
    return [parameter.detach().cpu() for parameter in model.parameters()]


def watchdog(capture):
    """It kills work twice, after which the harness ignores all that is submitted."""

    def before_step(step):
        if step == 3:
            os.environ["METAL_HARNESS_WATCHDOG"] = "3000"
        if step == 5:
            del os.environ["METAL_HARNESS_WATCHDOG"]

    torch.testing.assert_close(train("ingot", before_step), train("cpu", lambda _: None))
    assert launches("metal") > 0
    check(torch.neg, "cpu")
    assert capture().count("Work goes on without the GPU") == capture().count("keeps failing") == 1
    assert "issue tracker" not in capture()


def ignored(capture):
    """New kernels are not refused because of it."""
    unread = -torch.ones(SIZES[0]).to("ingot")
    torch.ingot.synchronize()
    check_intact(*run_with_fault("ignored", SIZES[0]))
    for function in (torch.erf, torch.floor, torch.neg):
        check(function, "cpu")
    assert capture().count("keeps failing") == capture().count("Ignored") == 1
    assert torch.equal(unread.cpu(), -torch.ones(SIZES[0]))


def hang(capture):
    unread = [-torch.ones(size).to("ingot") for size in SIZES]
    torch.ingot.synchronize()
    check_intact(*run_with_fault("hang", SIZES[1]))
    assert "did not answer within" in capture()
    assert all(torch.equal(result.cpu(), -torch.ones(result.shape)) for result in unread)
    check(torch.neg, "cpu")


def press_ctrl_c_soon():
    """After the first second of a wait, in which libingot does not look for it."""
    threading.Timer(2, os.kill, (os.getpid(), signal.SIGINT)).start()


def interrupted_hang(_):
    weights, result = run_with_fault("hang", SIZES[1])
    press_ctrl_c_soon()
    with pytest.raises(KeyboardInterrupt) as raised:
        result.cpu()
    assert raised.value.__context__ is None
    inject("")
    check_intact(weights, result)


def interrupted_hang_with_handlers(_):
    """The reads go through PyTorch's dispatcher and through ctypes."""
    for read in (torch.Tensor.cpu, lambda _: torch.set_flush_denormal(False)):
        weights, result = run_with_fault("hang", SIZES[1])
        signal.signal(signal.SIGINT, lambda *_: sys.exit(3))
        press_ctrl_c_soon()
        with pytest.raises(SystemExit) as raised:
            read(result)
        assert (raised.value.code, raised.value.__context__) == (3, None)

        signal.signal(signal.SIGINT, lambda *_: inject(""))  # so only the handler ends the hang
        press_ctrl_c_soon()
        read(result)
        assert not os.environ["METAL_HARNESS_FAULT"]
        check_intact(weights, result)
    check(torch.neg, "metal")


def fork(_):
    """The harness ends a child that sends Metal any message."""
    results = [-torch.ones(size).to("ingot") for size in SIZES]
    torch.ingot.synchronize()
    torch.set_num_threads(1)
    if (child := os.fork()) == 0:
        assert all((result + 1).cpu().count_nonzero() == 0 for result in results)
        check(torch.neg, "cpu")
        results.clear()
        torch.ingot.empty_cache()
        return
    assert os.waitpid(child, 0)[1] == 0
    check(torch.neg, "metal")


def denormals(capture):
    """Copies keep them, and arithmetic, comparisons and casts to bool take them for zeros."""
    for dtype, bits in ((torch.float32, torch.int32), (torch.bfloat16, torch.int16)):
        x = torch.arange(1, 101, dtype=bits).view(dtype).view(10, 10)
        index = torch.arange(9, -1, -1)
        for move in (
            lambda x, _: x.t().contiguous(),
            lambda x, _: torch.cat([x, x]),
            lambda x, index: x[index],
            lambda x, index: torch.where(index > 4, x, x.t()),
        ):
            before = launches("metal")
            moved = move(x.to("ingot"), index.to("ingot")).cpu()
            assert torch.equal(moved.view(bits), move(x, index).view(bits))
            assert launches("metal") > before
        on_gpu = x.to("ingot")
        for flushed in (on_gpu > 0, on_gpu.bool(), on_gpu * 2**30):
            assert not flushed.cpu().any()
    assert not capture()


def large_product(_):
    """Enough work for `auto` to look for a GPU."""
    x = torch.ones(1024, 1024).to("ingot")
    for _ in range(10):
        assert (x @ x).mean().item() == 1024
    assert launches("metal") == 0


if __name__ == "__main__":
    import torch_ingot  # noqa: F401 (registers the device)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        globals()[sys.argv[1]](lambda: " ".join(str(warning.message) for warning in caught))
    print(*(warning.message for warning in caught), sep="\n")
