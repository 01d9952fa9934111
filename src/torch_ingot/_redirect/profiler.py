"""Makes a profile of "cuda" one of ingot."""

import functools
from typing import Any

from torch.autograd.profiler import profile

from torch_ingot._redirect.devices import means_ingot


def patch() -> None:
    original = profile.__init__

    @functools.wraps(original)
    def init(profiler: profile, *args: Any, **kwargs: Any) -> None:
        if kwargs.pop("use_cuda", False) or means_ingot(kwargs.get("use_device")):
            kwargs["use_device"] = "ingot"
        original(profiler, *args, **kwargs)

    profile.__init__ = init  # type: ignore[assignment,method-assign]
