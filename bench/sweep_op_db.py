"""PyTorch's op_db as cases for sweep.py: each entry's largest sample, enlarged."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from sweep_cases import DTYPES, Call, Case

ELEMENTS = 400_000
LONG_CALL_S = 0.01


class UnfitError(Exception):
    """The entry has no sample that can be enlarged, or leaves ingot nothing to compute."""


def transposed(x: torch.Tensor) -> torch.Tensor:
    return x.mT.contiguous().mT if x.dim() > 1 else x


def sliced(x: torch.Tensor) -> torch.Tensor:
    return x.repeat_interleave(2, -1)[..., ::2] if x.dim() else x


def broadcast(x: torch.Tensor) -> torch.Tensor:
    return x[:1].expand_as(x) if x.dim() > 1 else x


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.movedim(1, -1).contiguous().movedim(-1, 1) if x.dim() > 2 else x


LAYOUTS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "contiguous": torch.Tensor.contiguous,
    "transposed": transposed,
    "sliced": sliced,
    "broadcast": broadcast,
    "channels-last": channels_last,
}


def enlarged(tensor: torch.Tensor, factor: int) -> torch.Tensor:
    """Repeat the values, so that they stay in the op's domain, and indices in range."""
    return tensor.detach().repeat([factor if size > 1 else 1 for size in tensor.shape] or ())


def long_dims(tensor: torch.Tensor) -> int:
    return sum(size > 1 for size in tensor.shape)


def largest(tree: Any) -> torch.Tensor:
    tensors = [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]
    return max(tensors, key=torch.Tensor.numel, default=torch.empty(0))


def bind(entry: Any, sample: Any, convert: Callable[[torch.Tensor], torch.Tensor]) -> Call:
    first, args, kwargs = tree_map_only(torch.Tensor, convert, sample)
    return lambda: entry.op(first, *args, **kwargs)


def is_lowered(entry: Any, sample: Any) -> bool:
    call = bind(entry, sample, lambda tensor: tensor.to("ingot"))
    stats = torch.get_device_module("ingot").stats
    before = stats()["ops_recorded"]
    call()
    return bool(stats()["ops_recorded"] > before)


def grow(entry: Any, sample: Any) -> int:
    """Return the factor to enlarge by. It rises in steps, as some results grow far faster."""
    model = largest(sample)
    factor = 1
    for elements in (ELEMENTS >> shift for shift in (9, 6, 4, 2, 0)):
        factor = max(1, round((elements / model.numel()) ** (1 / long_dims(model))))
        call = bind(entry, sample, partial(enlarged, factor=factor))
        start = time.thread_time()
        if largest(call()).numel() > ELEMENTS or time.thread_time() - start > LONG_CALL_S:
            break
    return factor


def choose(entry: Any, dtype: torch.dtype) -> tuple[Any, int]:
    samples = [(each.input, each.args, each.kwargs) for each in entry.sample_inputs("cpu", dtype)]
    samples.sort(key=lambda sample: (long_dims(largest(sample)) > 1, largest(sample).numel()))
    for sample in reversed(samples[-4:]):
        with suppress(Exception):  # its other arguments may not fit larger tensors
            if is_lowered(entry, sample):
                return sample, grow(entry, sample)
    raise UnfitError


def set_up(entry: Any, chosen: Callable[[], tuple[Any, int]], layout: str, device: str) -> Call:
    sample, factor = chosen()
    return bind(entry, sample, lambda tensor: LAYOUTS[layout](enlarged(tensor, factor).to(device)))


def exact(entry: Any, chosen: Callable[[], tuple[Any, int]], layout: str) -> Any:
    def widened(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.is_floating_point() or tensor.is_complex():
            tensor = tensor.to(torch.promote_types(tensor.dtype, torch.float64))
        return LAYOUTS[layout](enlarged(tensor, factor))

    sample, factor = chosen()
    return bind(entry, sample, widened)()


def entries(variants: int) -> Iterator[Case]:
    """Each entry in some seeded pairs of dtype and layout."""
    from torch.testing._internal.common_methods_invocations import op_db  # slow

    for entry in op_db:
        # Results that are undefined, or factors that are not unique for repeated values.
        if entry.has_nondeterministic_output or entry.name.startswith(("linalg.", "svd", "pca")):
            continue
        pairs = [
            (dtype, layout)
            for dtype in DTYPES
            for layout in LAYOUTS
            if DTYPES[dtype] in entry.supported_dtypes("cpu")
        ]
        random.Random(entry.full_name).shuffle(pairs)
        for dtype, layout in pairs[:variants]:
            name = f"op_db {entry.full_name} {dtype} {layout}"
            chosen = cache(partial(choose, entry, DTYPES[dtype]))  # one for both devices
            given = (entry, chosen, layout)
            yield Case(name, partial(set_up, *given), partial(exact, *given))
