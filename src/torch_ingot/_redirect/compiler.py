"""Makes torch.compile leave code as it is: ingot fuses eager ops, and Inductor cannot target it."""

from types import ModuleType
from typing import Any

import torch

from torch_ingot import _internals


def _stay_eager(dynamo: ModuleType) -> None:
    dynamo.set_stance("force_eager")
    apply_stance = _internals.stance_applier()

    def apply(callback: Any) -> Any:
        """Higher-order ops, such as torch.cond, and export need the graph itself."""
        needs_graph = _internals.compiles_higher_order_op() or torch.compiler.is_exporting()
        return callback if needs_graph else apply_stance.stock(callback)

    apply_stance.replace(apply)


PATCHES = {_internals.DYNAMO: _stay_eager}
