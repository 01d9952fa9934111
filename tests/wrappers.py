"""Runs commands through a program that the makefiles build, such as the Metal harness's."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def made_wrapper(target, program):
    """Returns a function that runs a command under `program`, with further variables."""
    subprocess.run(["make", "-s", "BUILD=build", target], cwd=ROOT, check=True)

    def run(*command, **variables):
        return subprocess.run(
            [ROOT / program, *command],
            cwd=ROOT,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )

    return run
