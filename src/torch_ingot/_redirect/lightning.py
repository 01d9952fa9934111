"""Makes Lightning's Trainer and Fabric train on ingot, under each of Lightning's package names.

Its CUDA accelerator does the work, so libraries that know only Lightning's own accelerators need
nothing more. MPS stands in only while CUDA is hidden: Lightning would otherwise choose it for
"auto", which scvi-tools turns into the CPU.
"""

from types import ModuleType
from typing import Any

import torch

from torch_ingot._lightning import CONNECTORS, connector_in
from torch_ingot._redirect.devices import cuda_is_visible
from torch_ingot._redirect.wrapping import convert_arguments, replace


def _patch_connector(module: ModuleType) -> None:
    """Each connector module imports the accelerator classes that it chooses between."""
    cuda, mps = module.CUDAAccelerator, module.MPSAccelerator

    def accelerator(asked: Any) -> Any:
        if isinstance(asked, mps) or asked in ("mps", "ingot"):
            return "cuda" if cuda_is_visible() else "mps"
        return asked

    convert_arguments(connector_in(module), "__init__", accelerator=accelerator)
    replace(mps, "is_available", staticmethod(lambda: not cuda_is_visible()))
    for kind in (cuda, mps):
        replace(kind, "setup_device", _setup_device)


def _setup_device(_accelerator: object, device: torch.device) -> None:
    if device.type != "ingot":
        raise ValueError(f"Device should be a GPU, got {device} instead")


PATCHES = dict.fromkeys(CONNECTORS, _patch_connector)
