"""`with torch_ingot.report():`, what a report says of a fallback, and who its advice is for."""

import runpy

import pytest
import torch

import torch_ingot
from torch_ingot._tools.advice import advise

LIBRARY = """
import torch
def count(values):
    return [value.item() for value in values]
def factor(matrix):
    return torch.linalg.qr(matrix)
def debug():
    torch.autograd.set_detect_anomaly(True)
"""


def calls_in(report):
    return {row["op"]: row["calls"] for row in report["fallback"]}


def test_a_block_has_its_own_work_and_memory_and_blocks_nest(capsys):
    torch.ones(2**22, device="ingot").cpu()
    x = torch.rand(8, 8).to("ingot")
    earlier = x @ x
    held = torch.ingot.memory_allocated()
    with torch_ingot.report() as outer:
        torch.linalg.qr(x)
        with torch_ingot.report() as inner:
            unread = torch.ones(2**18, device="ingot")
        torch.linalg.qr(earlier)
    assert [kernel["bytes"] for kernel in outer["kernels"]] == [unread.nbytes]
    assert inner["kernels"] == outer["kernels"]
    assert (calls_in(inner), calls_in(outer)) == ({}, {"linalg_qr": 2})
    assert unread.nbytes <= inner["peak_memory_bytes"] - held < 2 * unread.nbytes
    assert torch.ingot.max_memory_allocated() >= 2**24
    assert capsys.readouterr().err.count("the block at tests/tools/test_block.py:") == 2


def test_a_block_that_fails_is_reported_and_the_next_starts_afresh(capsys):
    with pytest.raises(RuntimeError, match="positive-definite"), torch_ingot.report() as failed:
        torch.linalg.cholesky(torch.zeros(2, 2, device="ingot"))
    assert "linalg_cholesky_ex" in calls_in(failed)
    with torch_ingot.report():
        torch.ones(3).sum()
    assert capsys.readouterr().err.endswith("no op was given a tensor on the device.\n")


def test_a_fallback_has_its_arguments_and_line(capsys):
    sparse, dense = torch.eye(50).to_sparse().to("ingot"), torch.ones(4, 50, device="ingot").t()
    with torch_ingot.report() as report:
        torch.mm(sparse, dense)
    (row,) = (row for row in report["fallback"] if row["op"] == "mm")
    (line,) = row["lines"]
    arguments = "sparse_coo float32 [50, 50] with 50 entries; float32 [50, 4] with strides [1, 50]"
    assert (line["arguments"], line["source"]) == (arguments, "torch.mm(sparse, dense)")
    shown = " ".join(capsys.readouterr().err.split())
    assert f"mm, at tests/tools/test_block.py:{line['line']} {arguments}" in shown
    (advice,) = advise(report | {"seconds": 1, "fallback": [row | {"seconds": 1}]})
    assert f"test_block.py:{line['line']}, on {arguments}: convert the sparse tensor" in advice


def test_advice_on_an_installed_package_asks_for_no_edit_to_it(tmp_path):
    (tmp_path / "site-packages/stats").mkdir(parents=True)
    (path := tmp_path / "site-packages/stats/core.py").write_text(LIBRARY)
    library = runpy.run_path(str(path))
    with torch_ingot.report() as report:
        library["count"](torch.arange(300).to("ingot"))
        library["factor"](torch.eye(3).to("ingot"))
        library["debug"]()
    torch.autograd.set_detect_anomaly(False)
    slow = [row | {"seconds": 1} for row in report["fallback"]]
    anomaly, loop, fallback = advise(report | {"seconds": 1, "fallback": slow})
    for sentence, line in ((anomaly, 8), (loop, 4), (fallback, 6)):
        assert f"stats/core.py:{line} (from tests/tools/test_block.py:" in sentence
    assert "with stats's option" in anomaly
    assert "inside stats" in loop
    assert "tolist" not in loop
    assert "look for an option of stats" in fallback
