"""Where PyTorch leaves the choice between equal elements open, a GPU takes the earliest."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
TIED_OPS = ("sort", "topk", "kthvalue")


def sort(self, dim=-1, descending=False, **_stable):
    return self.sort(stable=True, dim=dim, descending=descending)


def topk(self, k, dim=-1, largest=True, *_order, **_named_order):
    return [part.narrow(dim, 0, k) for part in self.sort(stable=True, dim=dim, descending=largest)]


def kthvalue(self, k, dim=-1, keepdim=False):
    parts = [part.narrow(dim, k - 1, 1) for part in self.sort(stable=True, dim=dim)]
    return parts if keepdim else [part.squeeze(dim) for part in parts]


BY_SORTING = {
    aten.sort.default: sort,
    aten.sort.stable: sort,
    aten.topk.default: topk,
    aten.kthvalue.default: kthvalue,
}


class EarliestTies(TorchDispatchMode):
    """Stock checks each call and lays out its results, and its stable sort fills them."""

    def __init__(self, has_float64):
        super().__init__()
        self.has_float64 = has_float64

    def __torch_dispatch__(self, op, _types, args=(), kwargs=None):
        results = op(*args, **(kwargs or {}))
        by_sorting = BY_SORTING.get(op)
        x = args[0] if by_sorting else None
        if by_sorting and x.is_cpu and x.dim() and (self.has_float64 or x.dtype != torch.float64):
            for result, part in zip(results, by_sorting(*args, **(kwargs or {})), strict=True):
                result.copy_(part)
        return results
