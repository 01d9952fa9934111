"""Runs a call on the device and on stock PyTorch, and says how they differ."""

import contextlib
import re
import warnings

import torch
from torch.testing._comparison import default_tolerances

from lowerings.calls import tensors_in

# Stock's vector loops and scalar tails disagree about NaN in these. The device follows the loops.
TAILS_DIFFER = re.compile("(hardswish|hardtanh|::elu|shrink)_backward")


def safe_for_stock(call):
    """Stock's batch norm gradient copies a strided mean, and reads the copy after freeing it."""
    if call.op is not torch.ops.aten.native_batch_norm_backward.default:
        return call
    means = {name: call.arguments.get(name) for name in ("running_mean", "save_mean")}
    return call.replace(
        **{name: t.contiguous() for name, t in means.items() if t is not None and t.is_cpu}
    )


def attempt(call):
    """The results and the arguments afterwards, or the exception."""
    try:
        with warnings.catch_warnings(action="ignore"):
            result = safe_for_stock(call).run()
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        return error
    return tensors_in([result, call.arguments])


def widen(tensor):
    if tensor.is_complex():
        return tensor.to(torch.complex128)
    return tensor.double() if tensor.is_floating_point() else tensor


def far_from(got, wanted, slack=0.0):
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return got != wanted
    rtol, atol = default_tolerances(got.dtype)
    return ~torch.isclose(widen(got), widen(wanted), rtol, atol + slack, equal_nan=True)


def lengthen(tensor):
    """Each element becomes a row that fills whole vectors."""
    return tensor[..., None].expand(*tensor.shape, 128).contiguous()


def scales_by_infinity(call):
    """Stock spreads a norm layer's infinite weight or saved value over sums, which may give NaN."""
    data = "grad_out" if "grad_out" in call.arguments else "input"
    others = tensors_in([value for name, value in call.arguments.items() if name != data])
    return re.search("native_.*_norm", call.op.name()) and any(t.isinf().any() for t in others)


def follows_nan_query(call, got):
    """Stock's attention gives NaN for such a query, but 0 if the keys do not fill a vector."""
    rows = call.arguments["query"].isnan().any(-1)
    return got.isnan() & (rows if rows.dim() == got.dim() else rows[..., None])


def wrong_elements(call, position, got, wanted):
    """Where stock itself loses accuracy, it is enough to be as near to the truth as it is."""
    wrong = far_from(got, wanted)
    if scales_by_infinity(call):
        wrong &= got.isfinite() | wanted.isfinite()
    if wrong.any() and position < 2 and call.op.name().endswith("flash_attention_for_cpu"):
        wrong &= ~follows_nan_query(call, got)
    if wrong.any() and TAILS_DIFFER.search(call.op.name()):
        wrong &= far_from(got, attempt(call.map_tensors(lengthen).on("cpu"))[position][..., 0])
    if wrong.any() and (got.is_floating_point() or got.is_complex()):
        exact = attempt(call.map_tensors(widen).on("cpu"))
        if isinstance(exact, list):
            errors = (widen(wanted) - exact[position]).abs().nan_to_num(0, 0)
            wrong &= far_from(got, exact[position], 4 * float(errors.max()))
    return wrong


def difference(call, got, wanted):
    if isinstance(wanted, Exception):
        return f"stock raises: {wanted}"
    if len(got) != len(wanted):
        return f"{len(got)} tensors, not {len(wanted)}"
    for position, (mine, stock) in enumerate(zip(got, wanted, strict=True)):
        layouts = [(t.dtype, t.shape, t.stride() if t.numel() else None) for t in (mine, stock)]
        if layouts[0] != layouts[1]:
            return f"tensor {position} is {layouts[0]}, not {layouts[1]}"
        wrong = wrong_elements(call, position, mine.cpu(), stock)
        if wrong.any():
            values = [tensor[wrong][:4].tolist() for tensor in (mine.cpu(), stock)]
            return f"tensor {position} has {values[0]}, not {values[1]}"
    return None


@contextlib.contextmanager
def without_fallback(op):
    """A call that the lowering declines raises. Given bad arguments, stock may go out of bounds."""

    def refuse(*_args, **_kwargs):
        raise NotImplementedError

    with torch.library._scoped_library("aten", "IMPL") as library:
        with warnings.catch_warnings(action="ignore"):  # of overriding a kernel
            library.impl(op, refuse, "CPU")
        yield


def judge(call):
    """Whether the lowering took the call, and if so what it got wrong."""
    moved = call.on("ingot")
    before = torch.ingot.stats()
    with without_fallback(call.op):
        got = attempt(moved)
    after = torch.ingot.stats()
    lowered = after["ops_recorded"] == before["ops_recorded"] + 1
    if isinstance(got, Exception) or not lowered or after["host_ops"] != before["host_ops"]:
        return False, None
    return True, difference(call, got, attempt(call.on("cpu")))
