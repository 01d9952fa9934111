"""Builds the Metal harness for the tests that need it."""

import shutil
import sys

import pytest

from wrappers import made_wrapper


@pytest.fixture(scope="session")
def under_harness():
    """Returns a function that runs a command on the harness, with further environment variables."""
    if sys.platform != "linux" or not shutil.which("clang"):
        pytest.skip("the Metal harness needs Linux and clang")
    return made_wrapper("metal-harness", "build/metal/run")
