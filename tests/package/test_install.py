"""ingot, installed outside the checkout in each way, runs the demo. `make test-package` runs this.

Each environment borrows PyTorch and the demo's libraries from the one that runs the tests.
"""

import os
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import torch

from torch_ingot._torch_version import NEWEST

CHECKOUT = Path(__file__).parents[2]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder, symlinks=True)
        self.packages = next(folder.glob("lib/python*/site-packages"))
        (self.packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        shutil.copy(CHECKOUT / "examples/train_digits.py", folder)

    def run(self, program, *arguments, **settings):
        dropped = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}
        inherited = {name: value for name, value in os.environ.items() if name not in dropped}
        run = subprocess.run(
            [self.folder / "bin" / program, *arguments],
            cwd=self.folder,
            env=inherited | settings,
            capture_output=True,
            text=True,
            check=False,
        )
        assert run.returncode == 0, run.stdout + run.stderr
        return run

    def install(self, *arguments):
        # Optimised code is the wheel's to show, and takes three times as long to compile.
        self.run("python", "-m", "pip", "install", "--no-compile", *arguments, CFLAGS="-O0")

    def install_ingot(self, source):
        self.install("--no-deps", "--ignore-installed", "--no-cache-dir", source)

    def train(self, *launcher):
        run = self.run(*launcher, "train_digits.py", "--epochs", "1")
        return dict(line.split(": ") for line in run.stdout.splitlines()), run.stderr


@pytest.fixture
def environment(tmp_path):
    yield Environment(tmp_path / "it's a venv, too")
    shutil.rmtree(tmp_path)  # it may hold gigabytes


@pytest.fixture(scope="module")
def stock_likelihood(tmp_path_factory):
    results, _ = Environment(tmp_path_factory.mktemp("stock")).train("python")
    return pytest.approx(float(results["held-out log-likelihood"]), rel=1e-3)


def source_of(kind):
    if kind != "git":
        (built,) = CHECKOUT.glob(f"dist/*.{kind}")
        return built
    if not (CHECKOUT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("kind", ["whl", "tar.gz", "git"])
def test_the_demo_runs(environment, stock_likelihood, kind):
    environment.install_ingot(source_of(kind))
    results, _ = environment.train("ingot", "run")
    assert results["device"] == "ingot:0"
    assert float(results["held-out log-likelihood"]) == stock_likelihood
    for program in ("ingot-probe", "ingot-finish"):
        assert os.access(environment.packages / "torch_ingot/lib" / program, os.X_OK)


def test_the_wheel_holds_every_source_file():
    wanted = {
        str(path.relative_to(CHECKOUT / "src"))
        for path in CHECKOUT.glob("src/torch_ingot/**/*")
        if path.suffix in {".py", ".cpp", ".h", ".typed"}
    }
    with zipfile.ZipFile(source_of("whl")) as wheel:
        assert wanted <= set(wheel.namelist())


def test_upgrading_pytorch_rebuilds_the_binding(environment, stock_likelihood):
    environment.install_ingot(source_of("whl"))
    before = Path(environment.run("ingot", "build").stdout.strip())
    assert torch.__version__ in before.name

    newer = os.environ["INGOT_TEST_NEWER_TORCH"]
    assert newer.startswith("torch=={}.{}.".format(*NEWEST))
    environment.install(newer)
    results, _ = environment.train("ingot", "run")
    assert results["device"] == "ingot:0"
    assert float(results["held-out log-likelihood"]) == stock_likelihood
    after = environment.run("ingot", "build")
    assert f"binding-{newer.partition('==')[2]}" in after.stdout
    assert "compiling" not in after.stderr

    tests = CHECKOUT / "tests"
    near_pytorch = "autocast distributed files interchange memory module seeds sharing"
    near_pytorch += " timing tracing training"
    on_the_device = ["cases", "released", *(f"device/test_{n}.py" for n in near_pytorch.split())]
    as_cuda = ("test_files.py", "test_gpu_modules.py", "test_naming.py", "test_pytorch_features.py")
    pytest_options = ("-m", "pytest", "-q", "-p", "no:cacheprovider")
    environment.run("python", *pytest_options, *(tests / name for name in on_the_device))
    environment.run("ingot", "run", *pytest_options, *(tests / "redirected" / n for n in as_cuda))
