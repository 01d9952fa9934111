"""Makes torch.compile leave code as it is: ingot fuses eager ops, and Inductor cannot target it."""

from types import ModuleType
from typing import Any

import torch

from torch_ingot import _internals
from torch_ingot._redirect.devices import redirected
from torch_ingot._redirect.wrapping import convert_arguments


def _stay_eager(dynamo: ModuleType) -> None:
    dynamo.set_stance("force_eager")
    apply_stance = _internals.stance_applier()

    def apply(callback: Any) -> Any:
        """Higher-order ops, such as torch.cond, and export need the graph itself."""
        needs_graph = _internals.compiles_higher_order_op() or torch.compiler.is_exporting()
        return callback if needs_graph else apply_stance.stock(callback)

    apply_stance.replace(apply)


def _redirect_location(passes: ModuleType) -> None:
    def location(asked: Any) -> Any:
        if isinstance(asked, dict):
            return {str(redirected(old)): redirected(new) for old, new in asked.items()}
        return redirected(asked)

    convert_arguments(passes, "move_to_device_pass", location=location)


PATCHES = {_internals.DYNAMO: _stay_eager, "torch.export.passes": _redirect_location}
