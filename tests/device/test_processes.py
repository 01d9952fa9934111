"""The device in several threads and processes."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import torch

from helpers import assert_same, fetch, noise, put, run_python


def test_backward_runs_on_the_thread_that_asks(device):
    def gradient(scale):
        x = put(noise(50), device).requires_grad_()
        threads = []
        x.register_hook(lambda _: threads.append(threading.current_thread()))
        for _ in range(20):
            (x * scale).sum().backward()
        assert set(threads) == {threading.current_thread()}
        return x.grad

    with ThreadPoolExecutor(4) as pool:
        gradients = list(pool.map(gradient, range(8)))
    assert_same(fetch(gradients, device), [torch.full((50,), 20.0 * scale) for scale in range(8)])


WORKERS = """
import multiprocessing, torch, torch_ingot

class Squares(torch.utils.data.Dataset):
    def __init__(self):
        self.roots = torch.arange(6.0, device="ingot") + 1

    def __len__(self):
        return 6

    def __getitem__(self, index):
        root = self.roots[index].clone().requires_grad_()
        (root**3 / 3).backward()
        return root.grad, root.grad.cpu()

if __name__ == "__main__":
    torch.set_num_threads(1)
    Squares()[0]
    for method in ("fork", "spawn"):
        loader = torch.utils.data.DataLoader(
            Squares(), 3, num_workers=1, multiprocessing_context=method, timeout=100
        )
        for batches in zip(*loader):
            print(batches[0].device, torch.cat(batches).round().int().tolist())
"""


def test_data_loader_workers_compute_and_return_device_tensors(tmp_path):
    script = tmp_path / "workers.py"
    script.write_text(WORKERS)
    run = run_python("import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')", script)
    squares = [1, 4, 9, 16, 25, 36]
    assert run.stdout == f"ingot:0 {squares}\ncpu {squares}\n" * 2, run.stderr


def test_a_forked_child_reads_its_parents_results():
    run = run_python("""
import multiprocessing, torch, torch_ingot
torch.set_num_threads(2)
x = torch.ones(2000, 2000).to("ingot")
computed = x.sum()
computed.item()  # the thread pool starts
pending = [(x * 2).sum(), (x @ x)[0, 0], x.cumprod(0).sum()]
read = lambda: print([value.item() for value in (computed, *pending)], flush=True)
child = multiprocessing.get_context("fork").Process(target=read)
child.start()
child.join(100)
child.kill()
read()
""")
    assert run.stdout == "[4000000.0, 8000000.0, 2000.0, 4000000.0]\n" * 2, run.stderr


def test_the_compiler_is_not_the_programs_child(tmp_path):
    started = tmp_path / "started"
    (tmp_path / "cc").write_text(f"#!/bin/sh\ntouch '{started}'\nexec cc \"$@\"\n")
    (tmp_path / "cc").chmod(0o700)
    program = """
import os, sys, torch, torch_ingot
x = torch.randn(1 << 20).to("ingot")
while not os.path.exists(sys.argv[1]):
    (x.cos().erf() * x.tanh()).sum().item()
os.wait()
"""
    settings = {"CC": str(tmp_path / "cc"), "INGOT_TIER": "auto", "INGOT_ENGINE": "cpu"}
    run = run_python(program, started, env=os.environ | settings)
    assert "ChildProcessError" in run.stderr
