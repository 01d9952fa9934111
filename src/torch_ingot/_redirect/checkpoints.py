"""Makes torch.load restore onto ingot what was saved from a GPU, or is mapped to one."""

from typing import Any

import torch

from torch_ingot._internals import choose_restorer
from torch_ingot._redirect.devices import INGOT, means_ingot, redirected

_BEFORE_CUDA = 19  # PyTorch tries its CUDA loader at priority 20


def patch() -> None:
    torch.serialization.register_package(_BEFORE_CUDA, lambda _storage: None, _restore)
    choose_restorer.replace(_choose_restorer)


def _choose_restorer(map_location: Any) -> Any:
    """What a table says of a GPU holds for ingot, where the program's own files come from."""
    if isinstance(map_location, dict):
        gpus = sorted((key for key in map_location if means_ingot(key)), key=_index)
        if gpus:
            map_location = {str(INGOT): map_location[gpus[0]], **map_location}
    return choose_restorer.stock(map_location)


def _index(gpu: Any) -> int:
    return int(str(gpu).partition(":")[2] or 0)


def _restore(storage: Any, location: str) -> Any:
    if redirected(location) == location:
        return None
    return torch.serialization.default_restore_location(storage, str(INGOT))
