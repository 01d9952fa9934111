"""A program that profiles CUDA sees ingot's kernels."""

import torch
from torch.profiler import ProfilerActivity, profile


def test_cuda_time_is_under_the_op():
    x = torch.ones(32, 32, device="cuda")
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        (x @ x).sum().item()
    rows = profiler.key_averages()
    assert {row.key: row for row in rows}["aten::mm"].device_time_total > 0
    assert "ingot::mm" in rows.table(sort_by="self_cuda_time_total")


def test_cuda_alone_gives_the_kernels_alone():
    x = torch.ones(32, 32, device="cuda")
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        x @ x
    assert [row.key for row in profiler.key_averages()] == ["ingot::mm"]
