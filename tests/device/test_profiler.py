"""torch.profiler sees ingot's kernels, under the ops that recorded them."""

import gzip
import json

import pytest
import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function, schedule

BOTH = [ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]


def kernels_in(profiler):
    return [event for event in profiler.events() if event.device_type == DeviceType.PrivateUse1]


def launches():
    return sum(torch.ingot.stats()["kernels_launched"].values())


@pytest.fixture
def x(device):
    return torch.rand(64, 64).to(device)


def test_each_kernel_is_shared_among_its_ops_and_not_given_to_the_read(x):
    earlier = x.tanh()
    with profile(activities=BOTH) as profiler:
        before = launches()
        with record_function("step"):
            total = (x @ x).lgamma().neg().sum()
        total.item()
        x.cos()  # dropped unread
        torch.ingot.synchronize()
        launched = launches() - before
    rows = {row.key: row for row in profiler.key_averages()}
    kernels = kernels_in(profiler)
    assert len(kernels) == launched
    whole = sum(kernel.device_time_total for kernel in kernels)
    ops = {key: row.self_device_time_total for key, row in rows.items() if key.startswith("aten::")}
    assert {key for key, time in ops.items() if time} == {
        f"aten::{op}" for op in ("mm", "lgamma", "neg", "sum", "cos")
    }
    assert sum(ops.values()) == pytest.approx(whole)
    assert rows["step"].device_time_total == pytest.approx(whole - ops["aten::cos"])
    assert not any("call" in key for key in rows)
    assert "Self INGOT time total" in profiler.key_averages().table(sort_by="device_time_total")
    assert torch.allclose(earlier.cpu(), x.cpu().tanh())


@pytest.mark.filterwarnings("ignore:.*Profiler clears events")
def test_a_backward_pass_and_a_schedule(x):
    weight = x.clone().requires_grad_()
    counts = []

    def count(profiler):
        rows = {row.key: row for row in profiler.key_averages()}
        assert rows["MmBackward0"].device_time_total > 0
        counts.append(sum("mm" in kernel.name for kernel in kernels_in(profiler)))

    steps = schedule(wait=1, warmup=1, active=2)
    with profile(schedule=steps, on_trace_ready=count) as profiler:
        for _ in range(8):
            (x @ weight).sin().sum().backward()
            profiler.step()
    assert counts == [4, 4]


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz"])
def test_the_chrome_trace_has_an_arrow_from_each_op_to_its_kernel(x, tmp_path, name):
    with profile(activities=BOTH) as profiler:
        (x @ x).sin().cpu()
    profiler.export_chrome_trace(str(tmp_path / name))
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name) as file:
        events = json.load(file)["traceEvents"]

    def around(arrow):
        spans = (e for e in events if e["ph"] == "X" and e["tid"] == arrow["tid"])
        inside = [e for e in spans if e["ts"] <= arrow["ts"] < e["ts"] + e["dur"]]
        return min(inside, key=lambda event: event["dur"])

    arrows = [event for event in events if event.get("cat") == "ac2g"]
    ends = [(around(a), around(b)) for a, b in zip(arrows[::2], arrows[1::2], strict=True)]
    assert [op["name"] for op, _ in ends] == ["aten::mm", "aten::sin"]
    assert all(kernel["cat"] == "kernel" for _, kernel in ends)
    assert ends[0][1]["name"] == "ingot::mm"
    assert ends[0][1]["args"]["sizes"] == [1, 64, 64, 64]
    assert not any("ingot call" in event["name"] for event in events)


def test_what_is_not_asked_for_is_left_out(x):
    with profile(activities=[ProfilerActivity.CPU]) as profiler:
        x.sin().cpu()
    assert all(event.name.startswith("aten::") for event in profiler.events())
    with profile(activities=BOTH) as profiler:
        profiler.toggle_collection_dynamic(False, [ProfilerActivity.PrivateUse1])
        x @ x
        profiler.toggle_collection_dynamic(True, [ProfilerActivity.PrivateUse1])
        x.sum()
    assert len(kernels_in(profiler)) == 1
    with torch.autograd.profiler.profile(use_device="ingot") as legacy:
        x @ x
    assert {row.key: row for row in legacy.key_averages()}["aten::mm"].device_time_total > 0
