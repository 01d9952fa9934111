"""Building and loading the binding, and what is said when that fails."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

import torch_ingot
from helpers import run_python
from torch_ingot import SetupError, _build, _cache, _native

FAKE_COMPILER = """
import pathlib, sys, time
with open(sys.argv[1], "a") as calls:
    calls.write("x")
time.sleep(0.2)
output = pathlib.Path(sys.argv[sys.argv.index("-o") + 1])
if "full" in output.parts:
    sys.exit("ld: final link failed: No space left on device")
output.write_text("built")
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty default cache, and a binding that nobody has built."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for name in ("XDG_CACHE_HOME", "INGOT_CACHE_DIR", "CXX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(_build, "LANGUAGE_FLAGS", ("-DUNSEEN",))
    return tmp_path


@pytest.fixture
def compiler_calls(cache, monkeypatch):
    (cache / "compiler.py").write_text(FAKE_COMPILER)
    calls = cache / "calls"
    monkeypatch.setenv("CXX", f"'{sys.executable}' '{cache / 'compiler.py'}' '{calls}'")
    return lambda: len(calls.read_text())


def test_concurrent_first_uses_share_one_build(compiler_calls, capsys):
    found = []
    threads = [
        threading.Thread(target=lambda: found.append(_build.ensure_binding())) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [path.read_text() for path in found] == ["built"] * 3
    assert compiler_calls() == 1
    assert capsys.readouterr().err.count("compiling the binding") == 1


def test_an_empty_kernel_cache_needs_no_second_build(cache, compiler_calls, monkeypatch):
    first = _build.ensure_binding()
    monkeypatch.setenv("INGOT_CACHE_DIR", str(cache / "empty"))
    assert _build.ensure_binding() == first
    assert compiler_calls() == 1


def test_another_pytorch_gets_its_own_build(compiler_calls, monkeypatch):
    first = _build.ensure_binding()
    monkeypatch.setattr(torch.version, "git_version", "another")
    assert _build.ensure_binding() != first
    assert compiler_calls() == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda binding: binding.write_text("bu"),
        lambda binding: Path(f"{binding}.sum").unlink(),
        lambda binding: binding.parent.chmod(0o777),
        lambda binding: binding.parents[1].chmod(0o777),
    ],
    ids=["truncated", "unrecorded", "open to others", "in an open folder"],
)
def test_a_doubtful_binding_costs_one_rebuild(compiler_calls, damage):
    damage(_build.ensure_binding())
    assert [_build.ensure_binding().read_text() for _ in range(2)] == ["built"] * 2
    assert compiler_calls() == 2


def test_a_machine_with_another_c_library_gets_its_own_build(compiler_calls, monkeypatch):
    first = _build.ensure_binding()
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", "1.0"))
    assert _build.ensure_binding() != first
    assert first.exists()
    assert compiler_calls() == 2


def test_a_killed_build_holds_up_nobody(cache, compiler_calls):
    (cache / "stall").write_text("kill -9 $PPID")
    killed = run_python("import torch_ingot", env={**os.environ, "CXX": f"sh '{cache / 'stall'}'"})
    assert killed.returncode == -signal.SIGKILL
    assert list(cache.rglob("binding-draft-*"))
    assert _build.ensure_binding().read_text() == "built"
    assert not list(cache.rglob("binding-draft-*"))
    assert compiler_calls() == 1


@pytest.mark.parametrize("trouble", ["full", "file"])
def test_a_cache_without_room_is_passed_over(cache, compiler_calls, monkeypatch, trouble):
    monkeypatch.setenv("INGOT_CACHE_DIR", str(cache / trouble / "disk"))
    (cache / "file").touch()
    assert _build.ensure_binding().is_relative_to(_cache.roots()[1])
    calls = compiler_calls()
    _build.ensure_binding()
    assert compiler_calls() == calls


def test_only_the_last_few_bindings_are_kept(cache, compiler_calls, monkeypatch):
    monkeypatch.setattr(_cache, "KEPT_BINDINGS", 2)
    built = []
    for age in (3, 2, 1):
        monkeypatch.setattr(torch.version, "git_version", str(age))
        built.append(_build.ensure_binding())
        os.utime(built[-1], (1000 - age, 1000 - age))
    assert set(cache.rglob(f"*.{_native.SUFFIX}")) == set(built[1:])
    assert compiler_calls() == 3


def test_a_binding_in_the_package_needs_no_compiler_or_cache(cache, compiler_calls, monkeypatch):
    monkeypatch.setattr(_build, "LIB", Path(shutil.copytree(_native.LIB, cache / "lib")))
    prebuilt = _build.build_in_package()
    assert (prebuilt.parent, _build.ensure_binding()) == (cache / "lib", prebuilt)
    assert compiler_calls() == 1


def test_no_compiler(cache, monkeypatch):
    monkeypatch.setenv("PATH", str(cache))
    with pytest.raises(SetupError, match=r"no C\+\+ compiler.*set CXX"):
        _build.ensure_binding()


def test_failed_compile_is_quoted_and_leaves_no_binding(cache, monkeypatch):
    monkeypatch.setenv("CXX", "sh -c 'echo error: too old >&2; exit 1'")
    with pytest.raises(SetupError, match=r"ingot .* for PyTorch .*C\+\+20: error: too old .*\.log"):
        _build.ensure_binding()
    assert not list(cache.rglob(f"*.{_native.SUFFIX}"))


def test_a_stub_for_a_compiler_counts_as_none(cache, monkeypatch):
    """A Mac without the developer tools has one."""
    (cache / "c++").write_text("#!/bin/sh\necho 'No developer tools were found' >&2\nexit 1\n")
    (cache / "c++").chmod(0o700)
    monkeypatch.setenv("PATH", str(cache))
    monkeypatch.setattr(_build, "ON_MACOS", True)
    with pytest.raises(SetupError, match="xcode-select --install"):
        _build.ensure_binding()


def both_versions():
    return f"ingot {torch_ingot.__version__} does not work with PyTorch {torch.__version__}: "


@pytest.mark.usefixtures("cache")
def test_a_later_pytorch_that_breaks_the_binding_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "sh -c 'echo error: no member named x >&2; exit 1'")
    monkeypatch.setattr(torch, "__version__", "9.0.0")
    with pytest.raises(SetupError, match=re.escape(both_versions())):
        _build.ensure_binding()


@pytest.mark.parametrize(
    "change",
    [
        "del torch._C._ImperativeEngine",
        "del torch.serialization._maybe_decode_ascii",
        "sys.modules['torch.distributed.utils'] = None",
        "del torch.cuda.FloatTensor",
    ],
)
def test_a_later_pytorch_that_lacks_a_name_is_named(change):
    run = run_python(f"import sys, torch\n{change}\nimport torch_ingot\ntorch_ingot.redirect()")
    assert f"SetupError: {both_versions()}" in run.stderr.splitlines()[-1]
    assert run.stderr.count("Traceback") == 1


def test_only_one_file_of_the_binding_has_pytorchs_private_names():
    private = re.compile(r"\b(detail|impl|native|autocast|autograd)::|(\.|->|at::)_[a-z]")
    sources = [path for path in _build.SOURCES.iterdir() if private.search(path.read_text())]
    assert [path.name for path in sources] == ["internals.h"]


def test_no_folder_to_build_in(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("HOME", str(cache / "file"))
    monkeypatch.setenv("TMPDIR", str(cache / "file"))
    with pytest.raises(SetupError, match="set INGOT_CACHE_DIR"):
        _build.ensure_binding()


@pytest.mark.parametrize(
    "command",
    [
        ["-c", "import torch_ingot"],
        ["-m", "torch_ingot", "build"],
        ["-m", "torch_ingot", "run", "-c", "import torch"],
    ],
)
def test_old_pytorch_is_named_before_any_of_it_is_used(tmp_path, command):
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1+cpu'")
    run = subprocess.run(
        [sys.executable, *command], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert run.returncode == 1
    assert "needs PyTorch 2.13 or later, and found 2.9.1+cpu" in run.stderr


def test_missing_core(cache, monkeypatch):
    monkeypatch.setattr(_native, "LIB", cache)
    with pytest.raises(SetupError, match=r"libingot.* is missing: run `make`"):
        _build.ensure_binding()


def test_bad_setting_is_named():
    run = run_python("import torch_ingot", env={**os.environ, "INGOT_ENGINE": "abacus"})
    assert run.returncode == 1
    assert "SetupError: INGOT_ENGINE: unknown value 'abacus'" in run.stderr


def test_import_after_pytorch_has_been_used():
    run = run_python("""
import concurrent.futures, torch
torch.ones((), requires_grad=True).exp().backward()
with torch.inference_mode():
    import torch_ingot
x = torch.ones(2, device="ingot", requires_grad=True)
concurrent.futures.ThreadPoolExecutor().submit((3 * x).sum().backward).result()
print(x.grad.tolist())
""")
    assert (run.stdout, run.stderr) == ("[3.0, 3.0]\n", "")
