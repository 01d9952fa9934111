"""The op table, and a call of one ATen overload."""

import ctypes
import functools
from collections import defaultdict
from dataclasses import dataclass, replace

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from torch_ingot import _native


def stem(name):
    """What the forms and overloads of an op have in common: add_.Tensor is an add."""
    return name.removeprefix("aten::").partition(".")[0].rstrip("_")


@functools.cache
def lowered_names():
    library = _native.core()
    library.ingot_op_name.restype = ctypes.c_char_p
    return [library.ingot_op_name(op).decode() for op in range(library.ingot_op_count())]


@functools.cache
def lowered_ops():
    """The overloads in the table, by stem. Those that draw have other numbers than stock's."""
    ops = defaultdict(list)
    for name in lowered_names():
        packet, _, overload = name.partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        if all(argument.name != "generator" for argument in op._schema.arguments):
            ops[stem(name)].append(op)
    return dict(ops)


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def copy_to(tree, device):
    """Copies whole storages, so that strides, offsets and aliases are kept."""
    storages = {}

    @functools.cache
    def copy(tensor):
        storage = tensor.untyped_storage()
        if storage not in storages:
            raw = torch.empty(0, dtype=torch.uint8).set_(storage)
            storages[storage] = raw.to(device, copy=True).untyped_storage()
        return torch.empty(0, dtype=tensor.dtype, device=device).set_(
            storages[storage], tensor.storage_offset(), tensor.shape, tensor.stride()
        )

    return tree_map_only(torch.Tensor, copy, tree)


@dataclass(frozen=True)
class Call:
    op: torch._ops.OpOverload
    arguments: dict  # by their names in the schema
    on_host: tuple = ()  # names of 0-d tensors that stay on the CPU, as an optimizer's step does

    def replace(self, /, **arguments):
        return replace(self, arguments=self.arguments | arguments)

    def map_tensors(self, function):
        return self.replace(**tree_map_only(torch.Tensor, function, self.arguments))

    def on(self, device):
        """A copy that shares no memory with this call."""
        arguments = copy_to(self.arguments, device)
        arguments |= {name: arguments[name].cpu() for name in self.on_host}
        if any(argument.name == "device" for argument in self.op._schema.arguments):
            arguments["device"] = torch.device(device)
        return Call(self.op, arguments)

    def run(self):
        return self.op(**self.arguments)

    def __str__(self):
        def describe(tensor):
            values = tensor.tolist() if tensor.numel() <= 6 else "..."
            return f"<{tensor.dtype} {list(tensor.shape)} by {tensor.stride()} {values}>"

        return f"{self.op}({self.map_tensors(describe).arguments}) on the host: {self.on_host}"
