"""Makes "cuda" and "mps" mean ingot. Only calls that name a device are wrapped, never the ops."""

import functools

from torch_ingot._imports import after_import
from torch_ingot._launch import redirect_child_processes
from torch_ingot._redirect import (
    amp,
    checkpoints,
    compiler,
    cuda,
    cuda_memory,
    custom_ops,
    distributed,
    driver_calls,
    gpu_options,
    idioms,
    legacy_types,
    lightning,
    mps,
    profiler,
    replicas,
    safetensors,
    storages,
    tensors,
    torchscript,
)


@functools.cache
def install() -> None:
    for part in (tensors, legacy_types, storages, idioms, cuda, cuda_memory, mps, driver_calls):
        part.patch()
    for part in (amp, checkpoints, custom_ops, gpu_options, replicas, distributed, torchscript):
        part.patch()
    profiler.patch()
    for library in (compiler, lightning, safetensors):
        for module, patch in library.PATCHES.items():
            after_import(module, patch)
    redirect_child_processes()
