"""Gives Lightning's Trainer and Fabric the accelerator "ingot", under each of its package names."""

import functools
import importlib
from types import ModuleType
from typing import Any

import torch

from torch_ingot._imports import after_import

CONNECTORS = (
    "lightning.fabric.connector",
    "lightning.pytorch.trainer.connectors.accelerator_connector",
    "lightning_fabric.connector",
    "pytorch_lightning.trainer.connectors.accelerator_connector",
)


class _Accelerator:
    """The methods of a Lightning accelerator. Each package has its own base class."""

    def setup_device(self, device: torch.device) -> None:
        if device.type != "ingot":
            raise ValueError(f"Device should be ingot, got {device} instead")

    def teardown(self) -> None:
        pass

    def get_device_stats(self, device: Any) -> dict[str, Any]:
        return torch.accelerator.memory_stats(device)

    @staticmethod
    def parse_devices(devices: Any) -> int:
        """A count is of processes, which all use the one device."""
        if isinstance(devices, str) and "," in devices:
            devices = [index for index in devices.split(",") if index]
        count = len(devices) if isinstance(devices, (list, tuple)) else int(devices)
        return 1 if count == -1 else count

    @staticmethod
    def get_parallel_devices(devices: int) -> list[torch.device]:
        return [torch.device("ingot", 0)] * devices

    @staticmethod
    def auto_device_count() -> int:
        return 1

    @staticmethod
    def is_available() -> bool:
        return True

    @staticmethod
    def name() -> str:
        return "ingot"


def connector_in(module: ModuleType) -> Any:
    return getattr(module, "_AcceleratorConnector", None) or vars(module)["_Connector"]


def _teach(module: Any) -> None:
    """A connector takes the CPU as the device of an accelerator that it does not know, and CUDA as
    that of its mixed precision."""
    registry = getattr(module, "AcceleratorRegistry", None) or module.ACCELERATOR_REGISTRY
    members = {"__reduce__": lambda _: (_rebuild, (module.__name__,))}
    accelerator = type("IngotAccelerator", (_Accelerator, module.Accelerator), members)
    registry.register("ingot", accelerator, description=accelerator.__name__, override=True)
    _accelerators[module.__name__] = accelerator

    connector = connector_in(module)
    choose_strategy = vars(connector)["_choose_strategy"]
    choose_precision = vars(connector)["_check_and_init_precision"]

    @functools.wraps(choose_strategy)
    def strategy(self: Any) -> Any:
        chosen = choose_strategy(self)
        is_ours = isinstance(self.accelerator, accelerator)
        if is_ours and isinstance(chosen, module.SingleDeviceStrategy):
            return module.SingleDeviceStrategy(device=torch.device("ingot", 0))
        return chosen

    @functools.wraps(choose_precision)
    def precision(self: Any) -> Any:
        chosen = choose_precision(self)
        is_ours = isinstance(self.accelerator, accelerator)
        if is_ours and type(chosen) is module.MixedPrecision and chosen.device == "cuda":
            return module.MixedPrecision(chosen.precision, "ingot")
        return chosen

    for method in (strategy, precision):
        setattr(connector, method.__name__, method)


_accelerators: dict[str, type] = {}  # by connector


def _rebuild(connector: str) -> Any:
    """For a process that Lightning spawns."""
    importlib.import_module(connector)
    return _accelerators[connector]()


def install() -> None:
    for name in CONNECTORS:
        after_import(name, _teach)
