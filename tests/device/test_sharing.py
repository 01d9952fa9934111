"""Tensors that several processes share."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.reduction import ForkingPickler

import pytest
import torch

from helpers import assert_same, noise, put, run_python

PROGRAM = """
import sys, torch, torch.multiprocessing as mp

def train(model, _device):
    model(torch.ones(2, device=_device)).sum().backward()
    torch.optim.SGD(model.parameters(), 1).step()  # and nothing reads the result

def consume(inbox, outbox):
    whole, part = inbox.get()
    part.mul_(2)
    outbox.put(whole.tolist())
    inbox.get()
    outbox.put(whole.tolist())

if __name__ == "__main__":
    import torch_ingot
    context = mp.get_context(sys.argv[1])
    mp.set_sharing_strategy(sys.argv[2])
    model = torch.nn.Linear(2, 1, bias=False).to("ingot")
    torch.nn.init.zeros_(model.weight)
    model.share_memory()
    earlier = model.weight + 1
    for _ in range(2):
        worker = context.Process(target=train, args=(model, torch.device("ingot")))
        worker.start()
        worker.join()
    print(model.weight.tolist(), earlier.tolist())

    inbox, outbox = context.SimpleQueue(), context.SimpleQueue()
    worker = context.Process(target=consume, args=(inbox, outbox))
    worker.start()
    x = torch.arange(3, device="ingot") + 1
    inbox.put((x, x[1:]))
    print(outbox.get(), x.tolist())
    x.neg_()
    inbox.put(None)
    print(outbox.get())
    worker.join()
"""


@pytest.mark.parametrize(
    ("method", "strategy"),
    [
        ("spawn", "file_system"),
        ("fork", torch.multiprocessing.get_sharing_strategy()),
        ("forkserver", torch.multiprocessing.get_sharing_strategy()),
    ],
)
def test_processes_see_each_others_updates(tmp_path, method, strategy):
    (tmp_path / "program.py").write_text(PROGRAM)
    start = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    run = run_python(start, tmp_path / "program.py", method, strategy)
    lines = ["[[-2.0, -2.0]] [[1.0, 1.0]]", "[1, 4, 6] [1, 4, 6]", "[-1, -4, -6]"]
    assert run.stdout.splitlines() == lines, run.stderr


def test_sharing_keeps_values_and_views(device):
    x = put(noise(6), device) * 2
    view = x[2:]
    assert not x.is_shared()
    assert x.share_memory_() is x
    assert view.is_shared()
    view.zero_()
    assert_same(x.cpu(), torch.cat([noise(6)[:2] * 2, torch.zeros(4)]))
    assert not x.clone().is_shared()


def test_no_update_is_lost_while_another_thread_shares_the_tensor(device):
    """A queue pickles on a thread of its own."""
    with ThreadPoolExecutor(1) as pool:
        for _ in range(100):
            x = torch.zeros(1 << 16, device=device)
            shared = pool.submit(x.share_memory_)
            for _ in range(50):
                x.add_(1)
            assert shared.result().unique().tolist() == [50]


def test_the_address_of_a_shared_tensor_is_its_memory(device):
    x = torch.zeros(4, device=device)
    x.data_ptr()
    x.share_memory_().add_(1)
    assert ctypes.c_float.from_address(x.data_ptr()).value == 1
    assert torch.from_dlpack(x[1:]).share_memory_().tolist() == [1, 1, 1]


def test_a_storage_that_comes_back_is_the_same_one(device):
    x, empty = torch.ones(3, device=device), torch.ones(0, device=device)
    returned = ForkingPickler.loads(ForkingPickler.dumps([x, empty]))
    assert returned[0].is_set_to(x)
    assert_same(returned[1], empty)


def test_a_resized_storage_is_shared_anew(device):
    x = torch.ones(3, device=device).share_memory_().resize_(9).fill_(2)
    assert not x.is_shared()
    assert ForkingPickler.loads(ForkingPickler.dumps(x)).tolist() == [2] * 9
