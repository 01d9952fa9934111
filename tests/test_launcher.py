"""The `ingot` command. Where a program can see how it was started, `python` is the oracle."""

import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import torch_ingot

INGOT = [sys.executable, "-m", "torch_ingot"]
INTROSPECT = """
    import sys
    print(sys.argv, sys.path, __name__, globals().get("__file__"), sys.flags, sys.stdin.read())
    print(sys.modules["__main__"].__dict__ is globals(), "torch" in sys.modules)
"""
PRINT_DEVICE = "import torch; print(torch.ones(1, device='cuda').device)"


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(torch_ingot.__file__).resolve().parents[1]))
    monkeypatch.chdir(tmp_path)


def write(name, source, mode=0o644):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(source).lstrip())
    path.chmod(mode)


def outcome(*command, stdin="", **variables):
    done = subprocess.run(
        command,
        input=stdin,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
    )
    return done.returncode, done.stdout, done.stderr


def output(*command, **variables):
    status, stdout, stderr = outcome(*command, **variables)
    assert status == 0, stderr
    return stdout


def assert_refused(result, status, words):
    assert result[:2] == (status, "")
    assert words in result[2]
    assert "Traceback" not in result[2]


@pytest.mark.parametrize(
    "program",
    [
        ["app/__main__.py"],
        ["app"],
        ["no_suffix"],
        ["-m", "app"],
        ["-mapp"],
        ["-c", textwrap.dedent(INTROSPECT)],
    ],
    ids=["script", "folder", "no suffix", "module", "joined module", "code"],
)
def test_a_program_starts_as_under_python(program):
    write("app/__main__.py", INTROSPECT)
    write("no_suffix", INTROSPECT)
    words = [*program, "--help", "--", "-m", "two words", "", "--version"]
    assert output(*INGOT, "run", *words, stdin="in") == output(sys.executable, *words, stdin="in")


def test_a_program_may_come_from_stdin():
    assert output(*INGOT, "run", "-", "a", stdin="import sys; print(sys.argv)") == "['-', 'a']\n"


def test_options_of_the_interpreter_reach_the_program():
    assert output(sys.executable, "-O", *INGOT[1:], "run", "-c", "print(__debug__)") == "False\n"


@pytest.mark.parametrize(
    "source",
    [
        "raise SystemExit(7)",
        "raise SystemExit('a reason')",
        "def fail():\n    1 / 0\nfail()",
        "def broken(:",
        "raise KeyboardInterrupt",
        "import os, signal; os.kill(os.getpid(), signal.SIGKILL)",
    ],
)
def test_a_program_ends_as_under_python(source):
    write("ends.py", source)
    expected = outcome(sys.executable, "ends.py")
    assert expected[0] != 0
    assert outcome(*INGOT, "run", "ends.py") == expected


def test_a_signal_reaches_the_program():
    source = """
        import signal, sys, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
        print(flush=True)
        time.sleep(60)
    """
    write("waits.py", source)
    with subprocess.Popen([*INGOT, "run", "waits.py"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait() == 42


def test_a_command_gets_the_default_sigpipe():
    assert outcome(*INGOT, "run", "sh", "-c", "kill -PIPE $$")[0] == -signal.SIGPIPE


def test_another_sitecustomize_still_runs():
    write("theirs/sitecustomize.py", "print('theirs')")
    path = os.pathsep.join([os.environ["PYTHONPATH"], "theirs"])
    once_in_the_launcher = "theirs\n"
    assert output(*INGOT, "run", "-c", "pass", PYTHONPATH=path) == once_in_the_launcher + "theirs\n"


def test_a_console_script_is_redirected():
    write("bin/tool", f"#!{sys.executable}\n{PRINT_DEVICE}", mode=0o755)
    path = os.pathsep.join(["bin", os.environ["PATH"]])
    assert output(*INGOT, "run", "tool", PATH=path) == "ingot:0\n"


def test_children_are_redirected():
    source = f"""
        import multiprocessing, subprocess, sys

        def child():
            import torch_ingot  # before PyTorch, which is the other order of imports
            {PRINT_DEVICE}

        if __name__ == "__main__":
            process = multiprocessing.get_context("spawn").Process(target=child)
            process.start()
            process.join()
            subprocess.run([sys.executable, "-c", {PRINT_DEVICE!r}])
    """
    write("parent.py", source)
    assert output(*INGOT, "run", "python", "parent.py") == "ingot:0\ningot:0\n"


def test_redirect_starts_only_when_called_and_reaches_earlier_imports():
    source = """
        import torch, torch_ingot
        from safetensors.torch import load_file, save_file

        made_earlier = torch.device("mps")
        print(torch.cuda.FloatTensor.is_cuda, made_earlier, torch.device("cuda"))
        torch_ingot.redirect()
        torch_ingot.redirect()
        save_file({"x": torch.ones(1)}, "file")
        print(torch.ones(1).to(made_earlier).device, load_file("file", "cuda")["x"].device)
    """
    pytest.importorskip("safetensors")
    write("notebook.py", source)
    assert output(sys.executable, "notebook.py") == "True mps cuda\ningot:0 ingot:0\n"


def test_version_and_help():
    assert output(*INGOT, "--version") == f"ingot {torch_ingot.__version__}\n"
    assert "build" in output(*INGOT, "--help")
    assert "ingot run [TOOLS] -m MODULE" in output(*INGOT, "run", "--help")


def test_build_names_the_binding():
    assert Path(output(*INGOT, "build").strip()).is_file()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "required: COMMAND"),
        (["walk"], "invalid choice: 'walk'"),
        (["build", "--fast"], "unrecognized arguments: --fast"),
        (["run"], "name a script"),
        (["run", "--"], "name a script"),
        (["run", "-m"], "-m needs an argument"),
        (["run", "--fast", "x.py"], "unknown option '--fast'"),
        (["run", "absent.py"], "no such script or command: 'absent.py'"),
        (["run", "absent-command"], "no such script or command: 'absent-command'"),
        (["run", "./garbage"], "cannot run './garbage'"),
        (["run", "python", "-uI", "x.py"], "`python -uI` skips the start-up hook"),
        (["run", "python", "-W", "error", "-E", "x.py"], "`python -E` skips the start-up hook"),
    ],
)
def test_a_bad_command_line_gets_a_message(words, cause):
    write("garbage", "neither a script nor a program", mode=0o755)
    assert_refused(outcome(*INGOT, *words), 2, cause)


@pytest.mark.parametrize("name", ["INGOT_ENGINE", "INGOT_TIER", "INGOT_MEMORY_LIMIT"])
def test_a_bad_setting_gets_a_message_before_the_program_starts(name):
    assert_refused(outcome(*INGOT, "run", "-c", "print(1)", **{name: "bogus"}), 1, f"{name}: ")


@pytest.mark.parametrize(
    "words", [["build"], ["run", "-c", "try:\n import torch\nexcept Exception:\n pass"]]
)
def test_a_missing_compiler_gets_a_message(words, tmp_path):
    no_caches = {"HOME": str(tmp_path), "XDG_CACHE_HOME": "", "INGOT_CACHE_DIR": ""}
    result = outcome(*INGOT, *words, CXX="absent-compiler", **no_caches)
    assert_refused(result, 1, "absent-compiler")


def test_the_demo_trains_on_ingot_and_agrees_with_stock():
    pytest.importorskip("sklearn")
    demo = Path(__file__).parents[1] / "examples" / "train_digits.py"
    status, stdout, stderr = outcome(*INGOT, "run", "--compare", demo, "--epochs=1")
    assert status == 0, stderr
    assert "  stock: device: cpu\n  ingot: device: ingot:0\n" in stdout
    stock, ingot = map(float, re.findall(r"^held-out log-likelihood: (.*)", stderr, re.MULTILINE))
    assert ingot == pytest.approx(stock, abs=0.02)
