"""Builds the simulator."""

import pytest

from wrappers import made_wrapper


@pytest.fixture(scope="session")
def simulate():
    """Returns a function that runs `build/simulate`, with further environment variables."""
    return made_wrapper("simulator", "build/simulate")
