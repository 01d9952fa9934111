"""Runs a function as each process of a program ends."""

import atexit
import multiprocessing.util
import os
from collections.abc import Callable


def at_each_exit(function: Callable[[], None]) -> None:
    """Once in this process, and once in each that it forks."""
    done_by: set[int] = set()

    def once() -> None:
        if os.getpid() not in done_by:
            done_by.add(os.getpid())
            function()

    atexit.register(once)
    # The children that multiprocessing forks skip atexit.
    multiprocessing.util.register_after_fork(
        once, lambda finish: multiprocessing.util.Finalize(None, finish, exitpriority=-1000)
    )
