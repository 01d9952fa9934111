"""Has torch.distributed use gloo for ingot tensors. The ops are in binding/collectives.cpp."""

import functools
from typing import Any

import torch.distributed as dist

from torch_ingot import _sync_batch_norm


def _also_serve_the_cpu(configure: Any) -> Any:
    @functools.wraps(configure)
    def configured(config: Any, *args: Any, **kwargs: Any) -> None:
        configure(config, *args, **kwargs)
        if backend := config.device_backend_map.get("ingot"):
            config.device_backend_map.setdefault("cpu", backend)

    return configured


def install() -> None:
    dist.Backend.backend_capability["gloo"].append("ingot")
    dist.Backend.default_device_backend_map["ingot"] = "gloo"
    config: Any = dist.BackendConfig
    config.__init__ = _also_serve_the_cpu(config.__init__)
    _sync_batch_norm.install()
