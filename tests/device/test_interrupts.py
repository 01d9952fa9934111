"""Ctrl-C during a long flush does what it does in stock PyTorch, and loses no work."""

import os
import textwrap

import pytest

from helpers import run_python

PRELUDE = """
import faulthandler, os, signal, subprocess, threading, timeit, pytest, torch, torch_ingot

SIZE = 1536
x = torch.arange(SIZE * SIZE, dtype=torch.float32).view(SIZE, SIZE)
STEPS = max(8, int(1.5 / min(timeit.repeat(lambda: x @ x, number=1, repeat=3))))  # for 1.5 s
shift = torch.eye(SIZE).roll(1, 1).to("ingot")


def pending():
    return torch.ingot.stats()["pending_nodes"]


def chain():
    result = x.to("ingot")
    for _ in range(STEPS):
        result = result @ shift
    assert pending() >= STEPS
    return result


def press_ctrl_c_soon():
    # From another process, since some reads hold the GIL.
    return subprocess.Popen(["sh", "-c", f"sleep 0.2; kill -INT {os.getpid()}"])


def check(result):
    assert torch.equal(result.cpu(), x.roll(STEPS, 1))


def check_it_stops(read=torch.Tensor.cpu, kind=KeyboardInterrupt):
    result = chain()
    with pytest.raises(kind) as raised:
        press_ctrl_c_soon()
        read(result)
    assert raised.value.__context__ is None
    assert pending() > 0
    check(result)
    return raised.value
"""

READS = {
    "cpu": "torch.Tensor.cpu",
    "host op": "lambda result: result.erfc()",
    "data_ptr": "lambda result: result.untyped_storage().data_ptr()",
    "share_memory_": "torch.Tensor.share_memory_",
    "synchronize": "lambda _: torch.ingot.synchronize()",
    "empty_cache": "lambda _: torch.ingot.empty_cache()",
    "set_flush_denormal": "lambda _: torch.set_flush_denormal(False)",
}


def run(program, **settings):
    environment = os.environ | {"INGOT_ENGINE": "cpu", "OMP_NUM_THREADS": "1"} | settings
    done = run_python(PRELUDE + textwrap.dedent(program), env=environment)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("read", READS)
def test_a_flush_stops_and_can_be_finished(read):
    run(f"check_it_stops({READS[read]})")


def test_it_stops_under_report():
    run("check_it_stops()", INGOT_REPORT="1")


def test_it_stops_after_the_default_handler_is_installed_again():
    run("""
        for _ in range(2):  # as Jupyter does for each cell
            signal.signal(signal.SIGINT, signal.default_int_handler)
            check_it_stops()
    """)


def test_it_stops_in_backward():
    run("""
        weight = torch.ones(SIZE, SIZE, device="ingot", requires_grad=True)

        def read(result):  # an FFT is a host op, and only its gradient needs the result
            torch.fft.fft(weight).real.backward(result)

        check_it_stops(read)
    """)


def test_the_exception_of_a_handler_comes_out():
    run("""
        error = SystemExit(3)

        def handler(*_):
            raise error

        signal.signal(signal.SIGINT, handler)
        assert check_it_stops(kind=SystemExit) is error
    """)


@pytest.mark.parametrize("read", ["cpu", "host op", "set_flush_denormal"])
def test_the_call_completes_after_a_handler_that_returns(read):
    run(f"""
        seen = []

        def handler(*_):
            leaf = torch.ones(1, requires_grad=True)
            seen.append((pending() > 0, (leaf * 2).requires_grad))

        signal.signal(signal.SIGINT, handler)
        result = chain()
        press_ctrl_c_soon()
        ({READS[read]})(result)
        assert (seen, pending()) == ([(True, True)], 0)
        check(result)
    """)


def test_a_handler_that_frees_the_storage_gets_an_error():
    run("""
        result = chain()
        signal.signal(signal.SIGINT, lambda *_: result.set_())
        with pytest.raises(RuntimeError, match="signal handler freed"):
            press_ctrl_c_soon()
            result.cpu()
    """)


def test_a_ctrl_c_that_was_handled_does_not_count():
    run("""
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        result = chain()
        before = torch.ingot.stats()["flushes"]
        check(result)
        assert torch.ingot.stats()["flushes"] == before + 1
    """)


def test_another_thread_is_not_interrupted():
    run("""
        result, done = chain(), threading.Event()
        before = torch.ingot.stats()["flushes"]
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=lambda: (result.cpu(), done.set())).start()
            press_ctrl_c_soon().wait()
            threading.Event().wait(60)
        assert done.wait(200)
        assert torch.ingot.stats()["flushes"] == before + 1
        check(result)
    """)


def test_a_handler_that_chains_to_ours_is_called_once(tmp_path):
    run(f"""
        with open({str(tmp_path / "dump")!r}, "w") as dump:
            faulthandler.register(signal.SIGINT, dump, all_threads=False, chain=True)
            check(chain())  # a flush may put our handler back
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
    """)
    assert (tmp_path / "dump").read_text().count("most recent call first") == 1
