"""Turns one call into others: other overloads, dtypes, layouts, values, and mistakes."""

import contextlib
import math

import torch

from lowerings.calls import Call, tensors_in

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool, torch.complex64, torch.complex128]
SPECIAL_VALUES = [math.nan, math.inf, -math.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 3.0, 30.0, -30.0]
SPECIAL_NUMBERS = [0, 1, -1, 2, 3, -2, 0.5, -0.5, 0.1, 2.5, True, 300, -70000, 2**40, 1 + 2j]


def as_overload(call, op):
    """The call's arguments, fitted to another overload of its op, or None."""
    if op is call.op:
        return call
    arguments = {}
    for parameter in op._schema.arguments:
        kind, value = str(parameter.type), call.arguments.get(parameter.name)
        if parameter.is_out:
            with contextlib.suppress(RuntimeError, TypeError, ValueError, IndexError):
                arguments[parameter.name] = torch.ones_like(call.on("cpu").run())
        elif isinstance(value, torch.Tensor) and "Tensor" not in kind and value.numel():
            arguments[parameter.name] = value.flatten()[0].item()
        elif isinstance(value, int | float) and "Tensor" in kind:
            arguments[parameter.name] = torch.tensor(value)
        elif parameter.name in call.arguments:
            arguments[parameter.name] = value
    try:
        torch._C._check_schema_allow_fake_script_object(op._schema, **arguments)
    except RuntimeError:
        return None
    return Call(op, arguments)


def convert(tensor, dtype):
    if dtype.is_complex and not tensor.is_complex():
        return torch.complex(tensor.double(), tensor.double().roll(1).sin()).to(dtype)
    real = tensor.real if tensor.is_complex() and not dtype.is_complex else tensor
    return (real.long() if dtype in INTEGERS else real).to(dtype)


def retyped(call, random):
    """The main dtype becomes another, everywhere."""
    tensors = tensors_in(call.arguments)
    old = tensors[0].dtype if tensors else call.arguments.get("dtype")
    new = random.choice(DTYPES)
    call = call.map_tensors(lambda tensor: convert(tensor, new) if tensor.dtype == old else tensor)
    return call.replace(
        **{name: new for name, value in call.arguments.items() if value is old and old}
    )


def mixed(call, random):
    return call.map_tensors(
        lambda tensor: convert(tensor, random.choice(DTYPES)) if random.random() < 0.5 else tensor
    )


def relaid(call, random):
    """The same values, with dimensions reordered, stepped and offset in memory."""

    def relay(tensor):
        order = random.sample(range(tensor.dim()), tensor.dim())
        if tensor.dim() >= 4 and random.random() < 0.5:
            order = [1, *range(tensor.dim() - 1, 1, -1), 0]
        strides, reach = [0] * tensor.dim(), 1
        for dim in order:
            strides[dim] = reach * random.choice([1, 1, 1, 1, 2])
            reach = strides[dim] * max(tensor.shape[dim], 1)
        offset = random.choice([0, 3])
        room = torch.zeros(offset + reach, dtype=tensor.dtype)
        return room.as_strided(tensor.shape, strides, offset).copy_(tensor)

    return call.map_tensors(relay)


def expanded(call, random):
    def expand(tensor):
        if not tensor.is_floating_point() or not tensor.dim() or not tensor.numel():
            return tensor
        first = tensor.narrow(random.randrange(tensor.dim()), 0, 1)
        return first.expand_as(tensor) if random.random() < 0.5 else tensor

    return call.map_tensors(expand)


def special_values(call, random):
    def sprinkle(tensor):
        if not tensor.is_floating_point() or not tensor.numel():
            return tensor
        values = tensor.flatten().clone()
        for _ in range(random.choice([1, 2, min(tensor.numel(), 40)])):
            values[random.randrange(len(values))] = random.choice(SPECIAL_VALUES)
        return values.view(tensor.shape)

    return call.map_tensors(sprinkle)


def special_numbers(call, random):
    kinds = ("number", "Optional[number]")
    names = [each.name for each in call.op._schema.arguments if str(each.type) in kinds]
    return call.replace(**{random.choice(names): random.choice(SPECIAL_NUMBERS)}) if names else call


def other_dims(call, random):
    dim = random.randint(-5, 4)
    if isinstance(call.arguments.get("dim"), list):
        return call.replace(dim=[dim, random.randint(-2, 1)][: random.randint(0, 2)])
    return call.replace(dim=dim) if isinstance(call.arguments.get("dim"), int) else call


def resized(call, random):
    """A dimension is cut short or dropped, which may make the call invalid."""

    def resize(tensor):
        if not tensor.numel() or not tensor.dim() or random.random() < 0.5:
            return tensor
        dim = random.randrange(tensor.dim())
        if random.random() < 0.3:
            return tensor.select(dim, 0)
        return tensor.narrow(dim, 0, random.choice([0, 1, tensor.shape[dim] - 1]))

    return call.map_tensors(resize)


def stray_indices(call, random):
    def move(tensor):
        return tensor + random.choice([-9, -1, 1]) if tensor.dtype == torch.int64 else tensor

    return call.map_tensors(move)


def aliased(call, random):
    names = [name for name, value in call.arguments.items() if isinstance(value, torch.Tensor)]
    if len(names) < 2:
        return call
    first, second = random.sample(names, 2)
    return call.replace(**{first: call.arguments[second]})


def host_scalar(call, random):
    inputs = [each.name for each in call.op._schema.arguments if not each.alias_info]
    tensors = [name for name in inputs if isinstance(call.arguments.get(name), torch.Tensor)]
    name = random.choice(tensors) if tensors else None
    if not name or not call.arguments[name].numel():
        return call
    scalar = call.arguments[name].flatten()[0].clone()
    return Call(call.op, call.arguments | {name: scalar}, on_host=(name,))


WEIGHTS = {
    retyped: 6,
    relaid: 6,
    special_values: 3,
    mixed: 2,
    expanded: 2,
    special_numbers: 2,
    resized: 2,
    host_scalar: 2,
    other_dims: 1,
    stray_indices: 1,
    aliased: 1,
}


# Where stock is no oracle, by a part of the op's name.
RESHAPING = {resized, other_dims, aliased, host_scalar}
UNSUITED = {
    # These kernels trust their caller, and read or write out of bounds.
    "_fused_": {relaid, expanded, *RESHAPING},
    "flash_attention": RESHAPING,
    "_norm_backward": RESHAPING,
    "native_batch_norm": RESHAPING,
    "softmax_backward": RESHAPING,
    "embedding_dense_backward": {stray_indices, *RESHAPING},
    # Its vector loop and scalar tail disagree about NaN.
    "_fused_adam": {special_values},
    # oneDNN refuses to broadcast.
    "gelu_backward": RESHAPING,
    # A large number would fill the memory.
    "arange": {special_numbers},
}


def vary(call, random):
    unsuited = set().union(*(kinds for part, kinds in UNSUITED.items() if part in call.op.name()))
    for variation in random.choices(list(WEIGHTS), WEIGHTS.values(), k=random.randint(1, 3)):
        call = call if variation in unsuited else variation(call, random)
    return call
