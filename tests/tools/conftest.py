"""Runs the `ingot` command in a scratch folder."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import torch_ingot


class Command:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            **{name: value for name, value in os.environ.items() if name != "INGOT_SYNC"},
            "PYTHONPATH": str(Path(torch_ingot.__file__).resolve().parents[1]),
            "INGOT_ENGINE": "cpu",
        }

    def write(self, name, source):
        path = self.folder / name
        path.write_text(textwrap.dedent(source).lstrip())
        path.chmod(0o755)
        return path

    def line_of(self, name, words):
        """Such as "train.py:12", for the one line that holds the words."""
        lines = (self.folder / name).read_text().splitlines()
        (number,) = (number for number, line in enumerate(lines, 1) if words in line)
        return f"{name}:{number}"

    def start(self, *words, variables=None, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-m", "torch_ingot", *words],
            cwd=self.folder,
            env=self.environment | (variables or {}),
            text=True,
            **pipes | options,
        )

    def __call__(self, *words, **variables):
        with self.start(*words, variables=variables) as process:
            stdout, stderr = process.communicate(timeout=600)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)


@pytest.fixture(scope="module")
def ingot(tmp_path_factory):
    return Command(tmp_path_factory.mktemp("tools"))


@pytest.fixture
def no_opencl(tmp_path):
    return {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
