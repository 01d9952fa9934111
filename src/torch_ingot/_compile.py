"""torch.compile's default back end cannot target the device, which fuses ops itself anyway."""

from typing import Any

import torch

from torch_ingot._internals import compile_with_inductor


def _compile(backend: Any, graph: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
    values = (node.meta.get("example_value") for node in graph.graph.nodes)
    if any(isinstance(value, torch.Tensor) and value.device.type == "ingot" for value in values):
        return graph.forward
    return compile_with_inductor.stock(backend, graph, *args, **kwargs)


def install() -> None:
    compile_with_inductor.replace(_compile)
