"""Two ranks on the loopback interface, over gloo."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from helpers import run_python

RANK = Path(__file__).with_name("two_ranks.py")
SCRIPT = Path(__file__).with_name("data_parallel.py")
ENVIRONMENT = {
    **os.environ,
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "OMP_NUM_THREADS": "1",
    "PYTHONPATH": os.pathsep.join(sys.path),
}


def test_two_ranks_match_the_cpu_and_notice_a_loss(tmp_path):
    def run_rank(rank):
        return run_python(RANK.read_text(), rank, tmp_path / "rendezvous", env=ENVIRONMENT)

    with ThreadPoolExecutor(2) as pool:
        runs = list(pool.map(run_rank, range(2)))
    assert [run.stdout for run in runs] == ["done\n"] * 2, "".join(run.stderr for run in runs)


def train_under_torchrun(launcher, folder, *arguments):
    """What each rank saved."""
    with socket.create_server(("127.0.0.1", 0)) as vacant:
        port = vacant.getsockname()[1]
    command = [sys.executable, *launcher, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", SCRIPT, folder, *arguments]
    subprocess.run(command, env=ENVIRONMENT, timeout=600, check=True)
    return [torch.load(folder / f"{rank}.pt", map_location="cpu") for rank in range(2)]


def test_a_cuda_script_under_torchrun_ends_with_the_weights_of_stock_ranks(tmp_path):
    stock = train_under_torchrun([], tmp_path, "gloo", "cpu")
    ours = train_under_torchrun(["-m", "torch_ingot", "run"], tmp_path, "nccl", "cuda")
    assert [rank["device"] for rank in stock + ours] == ["cpu", "cpu", "ingot:0", "ingot:0"]
    torch.testing.assert_close(ours[0]["weights"], ours[1]["weights"], rtol=0, atol=0)
    torch.testing.assert_close(ours[0]["weights"], stock[0]["weights"])
