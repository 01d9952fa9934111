"""`ingot run --report`, `--report-json` and `--trace`."""

import json
import signal
from collections import Counter

import pytest

from torch_ingot._tools.advice import advise

# It has SATURN's two habits: anomaly mode left on, and a loop over the elements of a tensor.
TRAIN = """
    import torch
    torch.autograd.set_detect_anomaly(True)
    model = torch.nn.Linear(16, 4).cuda()
    x, labels = torch.randn(300, 16).cuda(), torch.arange(300).cuda() % 4
    torch.ones(2**20, device="cuda").cpu()
    torch.cuda.reset_peak_memory_stats()
    for step in range(3):
        scores = model(x)
        torch.nn.functional.cross_entropy(scores, labels).backward()
        names = [str(label.item()) for label in labels]
        torch.linalg.qr(scores.detach())
    torch.nn.functional.dropout(x)
    hits = sum(bool(value > 0) for value in x[:, 0])
    print(torch.ingot.stats()["flushes"], sum(torch.ingot.stats()["kernels_launched"].values()))
"""

CROWD = """
    import multiprocessing, os, sys, threading, torch

    def work(count):
        for _ in range(count):
            torch.ones(4, device="cuda").sum().item()

    work(2)
    fork = multiprocessing.get_context("fork")
    for count in (0, 5):
        child = fork.Process(target=work, args=(count,))
        child.start()
        child.join()
    threads = [threading.Thread(target=work, args=(50,)) for _ in range(3)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    os.chdir("/")
    sys.stderr = None
    print("ready", flush=True)
    while True:
        torch.ones(4, device="cuda").prod().item()
"""


def load(ingot, name):
    return json.loads((ingot.folder / name).read_text())


def words_of(text):
    return " ".join(text.split())


@pytest.fixture(scope="module")
def training(ingot):
    ingot.write("train.py", TRAIN)
    run = ingot("run", "--report", "--report-json", "r.json", "--trace=t.json", "train.py")
    assert run.returncode == 0, run.stderr
    return run


def test_the_advice_names_each_habit_and_its_line(ingot, training):
    advice = words_of(training.stderr.partition("Advice")[2])
    assert f"anomaly mode is on, from {ingot.line_of('train.py', 'anomaly')}:" in advice
    loop = ingot.line_of("train.py", "label.item")
    assert f"{loop} read 900 single elements: use `.tolist()`" in advice
    comparisons = ingot.line_of("train.py", "value > 0")
    assert f"{comparisons} read 300 single elements and forced 300 flushes" in advice
    assert ingot.line_of("train.py", "backward") not in advice


@pytest.mark.usefixtures("training")
def test_draws_that_hold_up_a_gpu_get_advice(ingot, monkeypatch):
    (report,) = load(ingot, "r.json")
    assert {row["op"]: row["calls"] for row in report["fallback"]}["bernoulli_.float"] == 1
    draws = [{"op": op, "seconds": 0.4} for op in ("normal_", "bernoulli_.float")]

    def is_advised(engine, seconds, setting):
        monkeypatch.setenv("INGOT_RANDOM", setting)
        run = {"seconds": 30, "engines": {engine: {"seconds": seconds}}, "fallback": draws}
        return any("set INGOT_RANDOM=device" in sentence for sentence in advise(report | run))

    assert is_advised("metal", 2, "")
    assert not is_advised("metal", 9, "")
    assert not is_advised("metal", 2, "device")
    assert not is_advised("cpu", 2, "")


def test_the_figures_agree_with_the_counters(ingot, training):
    (report,) = load(ingot, "r.json")
    flushes, launches = map(int, training.stdout.split())
    assert (report["flushes"], report["engines"]["cpu"]["launches"]) == (flushes, launches)
    assert f"{launches:,} kernels in {flushes:,} flushes" in words_of(training.stderr)
    assert 0 < report["engines"]["cpu"]["seconds"] < report["seconds"]
    assert 4 << 20 <= report["peak_memory_bytes"] < 5 << 20
    assert {row["op"]: row["calls"] for row in report["fallback"]}["linalg_qr"] == 3
    assert any("_log_softmax" in kernel["ops"] for kernel in report["kernels"])


def test_the_trace_nests_kernels_in_flushes_in_lines(ingot, training):
    events = load(ingot, "t.json")
    spans = [event for event in events if event["ph"] == "X"]
    counts = Counter(span["cat"] for span in spans)
    assert [counts["flush"], counts["kernel"]] == list(map(int, training.stdout.split()))
    assert {"linalg_qr", ingot.line_of("train.py", "backward")} <= {span["name"] for span in spans}
    assert max(event["args"]["bytes"] for event in events if event["ph"] == "C") >= 4 << 20

    def start_and_end(span):
        return round(span["ts"] * 1000), round(span["ts"] * 1000) + round(span["dur"] * 1000)

    flushes = [start_and_end(span) for span in spans if span["cat"] == "flush"]
    for start, end in (start_and_end(span) for span in spans if span["cat"] == "kernel"):
        assert any(outer[0] <= start and end <= outer[1] for outer in flushes)
    for start, end in (start_and_end(span) for span in spans if span["cat"] == "line"):
        assert any(start < inner[0] and inner[1] <= end for inner in flushes)


def test_forks_threads_and_ctrl_c(ingot):
    name = ingot.write('é "crowd".py', CROWD).name
    with ingot.start("run", "--report", "--report-json=c.json", "--trace=ct.json", name) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        try:
            stderr = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == -signal.SIGINT
    assert stderr.count("ingot report for process") == 2
    child, parent = load(ingot, "c.json")
    assert parent["pid"] == process.pid
    reads = [
        row["element_reads"]
        for r in (child, parent)
        for row in r["lines"]
        if "sum" in row["source"]
    ]
    assert reads == [5, 152]
    line = ingot.line_of(name, ".sum()")
    spans = Counter(event["pid"] for event in load(ingot, "ct.json") if event["name"] == line)
    assert spans == {child["pid"]: 5, parent["pid"]: 152}


def test_a_program_that_stays_on_the_cpu_and_files_that_go_bad(ingot):
    program = """
        import shutil, sys, torch
        print(torch.ones(3).sum().item())
        shutil.rmtree("out")
        sys.exit(7)
    """
    (ingot.folder / "out").mkdir()
    run = ingot("run", "--report", "--report-json", "out/r.json", str(ingot.write("a.py", program)))
    assert (run.returncode, run.stdout) == (7, "3.0\n")
    assert "Nothing ran on ingot" in run.stderr
    assert "cannot add the report to" in run.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --reprot a.py", "'--reprot' (did you mean --report?); the options are --report, "),
        ("run --verify=inf a.py", "'--verify=inf' (did you mean --verify=nan?)"),
        ("run --trace -m json", "--trace needs the name of a file"),
        ("run --trace keep.py keep.py", "would replace 'keep.py'"),
        ("run --trace absent/t.json keep.py", "No such file or directory"),
        ("run --report-json . keep.py", "'.' is not a regular file"),
        ("run --trace x.json --report-json x.json keep.py", "need a file each"),
        ("top --onse", "[--once]\ningot top: error: unrecognized arguments: --onse"),
        ("--verison", "unrecognized arguments: --verison"),
    ],
)
def test_a_bad_flag_is_named(ingot, words, message):
    script = ingot.write("keep.py", "print('ran')")
    run = ingot(*words.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
    assert script.read_text() == "print('ran')"


def test_a_bad_setting_is_named_with_all_those_in_the_manual(ingot, request):
    run = ingot("run", "-c", "print('ran')", INGOT_ENGIN="cpu")
    assert (run.returncode, run.stdout) == (1, "")
    complaint, _, valid = run.stderr.strip().partition("; the settings are ")
    assert complaint == "ingot: unknown setting INGOT_ENGIN"
    manual = (request.config.rootpath / "docs/settings.md").read_text().splitlines()
    assert set(valid.split(", ")) == {
        row.split("`")[1] for row in manual if row.startswith("| `INGOT_")
    }
