"""Builds the simulator."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def simulate():
    """Returns a function that runs `build/simulate`, with further environment variables."""
    subprocess.run(["make", "-s", "BUILD=build", "simulator"], cwd=ROOT, check=True)

    def run(*words, **variables):
        return subprocess.run(
            [ROOT / "build/simulate", *words],
            cwd=ROOT,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )

    return run
