"""The kinds of statement that random programs are made of."""

import contextlib

import torch

from random_programs.program import DTYPES, Program, magnitude, storage_of

STEPS = {}


def step(weight):
    def register(function):
        STEPS[function] = weight
        return function

    return register


def number(p):
    return p.choose(2, -1, 1, 0, 0.5, -0.25, 1.5)


def some_slice(p, size):
    start = p.random.randrange(size) if p.chance(0.5) else p.choose(0, size // 2)
    return f"{start}:{p.choose('', '', start + (size + 1) // 2)}:{p.choose(1, 1, 2, 3)}"


@step(3)
def create(p):
    shape = tuple(size for size in p.sizes if p.chance(0.9))
    options = f"dtype={p.choose(*DTYPES)}, device=device"
    if p.chance(0.4):
        p.fresh()
    elif p.chance(0.8):
        p.bind(p.choose(f"torch.zeros({shape}, {options})", f"torch.full({shape}, 1, {options})"))
    else:
        p.bind(f"torch.arange({p.choose(*p.sizes)}, device=device) % 7")


@step(12)
def view(p):
    x = p.pick(rank=1)
    shape, dim = p[x].shape, p.dim(x)
    before = ":, " * dim
    order = tuple(p.random.sample(range(len(shape)), len(shape)))
    views = [
        f"{x}[{before}{some_slice(p, shape[dim])}]",
        f"{x}[{before}{some_slice(p, shape[dim])}]",
        f"{x}.select({dim}, {p.random.randrange(shape[dim])})",
        f"{x}.permute({order})",
        f"{x}.transpose({dim}, -1)",
        f"{x}.flatten({dim})",
        f"{x}.reshape({tuple(shape[d] for d in order)})",
        f"{x}.detach()",
        f"{x}.narrow({dim}, 0, 1).expand({tuple(shape)})",
        f"{x}.unsqueeze({dim})" if len(shape) < 4 else f"{x}.squeeze()",
        f"{x}.diagonal()" if len(shape) > 1 else f"{x}.unfold(0, {min(shape[0], 2)}, 1)",
    ]
    p.loosen(p.bind(p.choose(*views)), p.slack(x))


@step(8)
def unary(p):
    x = p.pick()
    forms = ["-{}", "{}.abs()", "{}.relu()", "{}.clone()", "{}.contiguous()", "{}.clamp(-1, 2)"]
    forms += ["({} * 0.5)", "(1 - {})", f"({{}} + {number(p)})", "{}.double()", "{}.float()"]
    expression = x
    for form in p.random.sample(forms, p.choose(1, 2, 3)):
        expression = f"({form.format(expression)})"
    p.compute(expression, [x])


@step(4)
def smooth(p):
    x = p.pick(floating=True)
    forms = ["{}.tanh()", "{}.sigmoid()", "F.softplus({})", "{}.abs().log1p()", "{} / 3"]
    forms += ["(-{}.abs()).exp()", "({}.abs() + 1).sqrt()", "{}.erf()", "{}.sin()"]
    p.compute(p.choose(*forms).format(x), [x], rounds=True)


@step(4)
def discontinuous(p):
    x = p.pick(exact=True)
    y = p.partner(x, exact=True)
    wide = p.choose(torch.int64, torch.int32, torch.bool, torch.float16, torch.bfloat16)
    forms = [f"{x} < {y}", f"{x} == {y}", f"{x}.floor()", f"{x}.to({wide})", f"{x} % 3"]
    forms += [f"torch.where({x} > 0, {x}, {y})", f"{y}.masked_fill({x} >= 1, 2)", f"{x}.sign()"]
    p.bind(p.choose(*forms))


@step(14)
def binary(p):
    x = p.pick()
    y = p.partner(x)
    if p.chance(0.35):
        p.compute(f"{x} * {y}", [x, y], factors=2)
    else:
        forms = [f"{x} + {y}", f"{y} - {x}", f"torch.maximum({x}, {y})", f"({x} - {y}).abs()"]
        p.compute(p.choose(*forms), [x, y])


@step(12)
def write(p):
    x = p.pick()
    y = p.partner(x, exact=not p[x].is_floating_point(), grows=False)
    if not p.may_write(x, y):
        return
    forms = [f"{x}.add_({y})", f"{x}.sub_({y})", f"{x}.clamp_min_({y})", f"{x}.neg_()"]
    forms += [f"{x}.zero_()", f"{x}.fill_({number(p)})", f"{x}.mul_(0.5).add_(1)"]
    if p[y].dtype == p[x].dtype or p[x].is_floating_point():
        forms += [f"{x}.copy_({y})", f"{x}.copy_({y})", f"{x}[...] = {y}.cpu()"]
    if p.chance(0.7):
        p.compute(p.choose(*forms), [x, y], into=x)
    elif p.chance(0.5):
        p.compute(f"{x}.mul_({y})", [x, y], into=x, factors=2)
    else:
        p.compute(f"{x}.addcmul_({y}, {y}, value=-1)", [x, y, y], into=x, terms=2, factors=2)


@step(3)
def shift(p):
    """Writes one part of a tensor from another, directly or through a temporary."""
    x = p.pick(rank=1)
    dim = p.dim(x)
    half, before = p[x].shape[dim] // 2, ":, " * dim
    apart = [(f":{half}", f"{half}:{2 * half}"), (f"1:{2 * half}:2", f":{2 * half}:2")]
    to, source = p.choose(*apart, ("1:", ":-1"), (":-1", "1:"))
    temporary = p.choose(".clone()", " * 1", "" if (to, source) in apart else ".abs()")
    if half and p.may_write(x):
        statement = f"{x}[{before}{to}] {p.choose('=', '+=')} {x}[{before}{source}]{temporary}"
        p.compute(statement, [x, x], into=x)


@step(4)
def write_out(p):
    out = p.pick()
    x = p.like(p[out].shape, p[out].dtype)
    y = p.partner(x, exact=not p[x].is_floating_point(), grows=False)
    if p.may_write(out, x, y):
        function = p.choose("add", "sub", "mul", "minimum")
        p.compute(f"torch.{function}({x}, {y}, out={out})", [x, y], into=out, factors=2)


@step(10)
def reduce(p):
    x = p.pick(rank=1)
    shape = p[x].shape
    dims = tuple(d for d in range(len(shape)) if p.chance(0.4)) or (p.dim(x),)
    terms = torch.Size(shape[d] for d in dims).numel()
    over = f"({dims}, keepdim={p.chance(0.7)})"
    kind = p.random.random()
    if kind < 0.5:
        p.compute(f"{x}{p.choose('', '.abs()')}.sum{over}", [x], terms=terms)
    elif kind < 0.7:
        p.compute(f"{x}.{p.choose('amax', 'amin')}{over}", [x])
    elif kind < 0.8:
        p.compute(f"{x} - {x}.amax({dims}, keepdim=True)", [x, x])
    elif kind < 0.9 or p.slack(x):
        p.compute(f"{x}.mean{over}", [x], terms=2 + terms // 256, rounds=True)
    else:
        p.bind(p.choose(f"{x}.argmax({dims[0]})", f"{x}.any{over}", f"({x} > 0).sum{over}"))


@step(3)
def pairwise(p):
    """Reduces a broadcast that is much larger than its operands."""
    x = p.pick(floating=True, rank=2)
    *_, width = p[x].shape
    rows = min(p.choose(3, 8, 33), 16 * p.max_elements // p[x].numel())
    y = p.like((rows, width), p[x].dtype)
    left, right = p.choose((f"{x}[..., None, :]", y), (f"{y}[:, None]", f"{x}.flatten(0, -2)"))
    if p[x].numel() // width * rows <= p.max_elements:
        form = p.choose("({} - {}).abs().sum(-1)", "({} * {}).sum(-1)", "(-{} + {}).sum(-1)")
        p.compute(form.format(left, right), [x, y], terms=width, factors=2)


@step(3)
def normalise(p):
    x = p.pick(floating=True, rank=1)
    dim = p.dim(x)
    forms = [f"{x}.softmax({dim})", f"{x}.log_softmax({dim})", f"{x}.logsumexp({dim}, True)"]
    forms += [f"F.layer_norm({x}, {x}.shape[{dim}:], eps=4.0)", f"{x}.std({dim}, correction=0)"]
    # Stock sums long strided rows one element at a time.
    p.compute(p.choose(*forms), [x], terms=4 + p[x].shape[dim] // 16, rounds=True)


@step(5)
def gather(p):
    x = p.pick(rank=1)
    shape, dim = p[x].shape, p.dim(x)
    size = shape[dim]
    count = p.choose(size, size, 1, (size + 1) // 2, min(2 * size, size + 3))
    forms = [
        f"{x}.index_select({dim}, indices({p.seed()}, ({count},), 0, {size}))",
        f"{x}[{':, ' * dim}indices({p.seed()}, ({count},), -{size}, {size})]",
        f"{x}.gather({dim}, indices({p.seed()}, {tuple(shape)}, 0, {size}))",
        f"{x}.flip({dim})",
    ]
    if not p.slack(x):
        forms += [f"{x}.gather({dim}, {x}.argmin({dim}, keepdim=True))"]
        forms += [f"{x}.flatten()[{x}.long().abs() % {p[x].numel()}]"]
    if p[x].numel() * count <= size * p.max_elements:
        p.compute(p.choose(*forms), [x])


@step(6)
def scatter(p):
    x = p.pick(rank=1)
    shape, dim = list(p[x].shape), p.dim(x)
    size = shape[dim]
    count = shape[dim] = p.choose(size, size, (size + 1) // 2, 1)
    source = p.like(shape, p[x].dtype)
    if not p.may_write(x) or storage_of(p[source]) is storage_of(p[x]):
        return
    rows = f"indices({p.seed()}, ({count},), 0, {size})"
    added = f"torch.zeros_like({x}).index_add_({dim}, {rows}, {source})"
    in_place = [
        f"{x}.index_add_({dim}, {rows}, {source})",
        f"{x}.scatter_add_({dim}, indices({p.seed()}, {tuple(shape)}, 0, {size}), {source})",
        f"{x}[{':, ' * dim}shuffle({p.seed()}, {size}, {count})] = {source}",
        f"{x}.scatter_({dim}, indices({p.seed()}, {tuple(shape)}, 0, {size}), 1)",
        f"{x}.add_({added})",
    ]
    # Random indices rarely pile up more than this.
    terms = min(count, 16) + 1
    if p.chance(0.7):
        p.compute(p.choose(*in_place), [x, source], into=x, terms=terms)
    else:
        forms = [added, f"{x} + {added}", f"{added} + {added}", f"{added} - {x}"]
        p.compute(p.choose(*forms), [x, source], terms=2 * terms)


@step(3)
def join(p):
    x = p.pick(rank=1)
    y = p.like(p[x].shape, p[x].dtype)
    forms = [f"torch.cat([{x}, {y}], {p.dim(x)})", f"torch.cat([{x} * 1, {y}.abs()], -1)"]
    forms += [f"F.pad({x}, (1, 2))", f"torch.stack([{x}, {y}], {p.dim(x)})"]
    if 2 * p[x].numel() <= p.max_elements and p[x].dim() < 5 and p[x].shape[-1] > 1:
        p.compute(p.choose(*forms), [x, y])


@step(3)
def multiply_matrices(p):
    x = p.pick(floating=True, rank=2)
    inner = p[x].shape[-1]
    columns = p.choose(1, 4, min(inner, 64))
    if inner * columns > p.max_elements:
        return
    weight = p.like((columns, inner), p[x].dtype)
    bias = p.like((columns,), p[x].dtype)
    if p[x].numel() // inner * columns <= p.max_elements:
        form = p.choose(f"{x} @ {weight}.T", f"F.linear({x}, {weight}, {bias})")
        p.compute(form, [x, weight, bias], terms=inner + 1, factors=2)


@step(3)
def use_host(p):
    """Ops that the host runs on the same memory, at the call or from the tape."""
    x = p.pick(rank=1)
    dim = p.dim(x)
    if p.chance(0.4) and p.may_write(x):
        fill = f"{x}.index_fill_({dim}, indices({p.seed()}, (2,), 0, {p[x].shape[dim]}), 1)"
        p.compute(fill, [x], into=x)
    else:
        ops = f"sort(stable=True, dim={dim})", f"cummax({dim})", f"mode({dim})"
        p.compute(f"{x}.{p.choose(*ops)}.values", [x])


@step(3)
def train(p):
    """A backward pass through leaves that alias other tensors, then a step on one of them."""
    x = p.pick(floating=True, rank=1, exact=True)
    if p[x].dtype not in (torch.float32, torch.float64) or magnitude(p[x]) > 4:
        x = p.fresh(p[x].shape, torch.float32)
    w = p.fresh([size if p.chance(0.7) else 1 for size in p[x].shape], p[x].dtype)
    shape, dim = p[x].shape, p.dim(x)
    layers = [
        "({} * b)",
        "({} + a)",
        "({} - b).tanh()",
        "F.softplus({})",
        f"{{}}.softmax({dim})",
        f"{{}}.flip({dim})",
        f"{{}}[indices({p.seed()}, ({shape[0]},), 0, {shape[0]})]",
        f"{{}}.index_select({dim}, indices({p.seed()}, ({shape[dim]},), 0, {shape[dim]}))",
        f"(a.relu() + {{}}.mean({dim}, keepdim=True))",
        f"torch.cat([{{}}, a], {dim}).narrow({dim}, 1, {shape[dim]})",
        "{}.clone().mul_(0.5).add_(b)",
        f"({{}} + sum(a.narrow({dim}, t % {shape[dim]}, 1) for t in range(4)) / 4)",
    ]
    if len(shape) == 2:
        layers += [f"({{}} + F.embedding(indices({p.seed()}, ({shape[0]},), 0, {shape[0]}), a))"]
    output = p.choose("(a * b)", "(a - b).abs()", "(a + b)")
    for layer in p.random.sample(layers, p.choose(1, 2, 4)):
        output = layer.format(output)
    p.run(f"a, b = {x}.detach().requires_grad_(), {w}.detach().requires_grad_()")
    for _ in range(p.choose(1, 1, 2)):
        p.run(f"({output} * data({p.seed()}, {tuple(shape)}, {p[x].dtype})).sum().backward()")
    grads = {leaf: p.bind(f"{name}.grad") for leaf, name in ((x, "a"), (w, "b"))}
    p.run("del a, b")
    for leaf, grad in grads.items():
        terms = max(p[x].numel() // p[leaf].numel(), shape[dim])
        p.loosen(grad, torch.finfo(p[x].dtype).eps * 64 * (terms + magnitude(p[grad])))
    leaf = p.choose(x, w)
    if p.may_write(leaf):
        p.compute(f"{leaf}.add_({grads[leaf]}, alpha=-0.25)", [leaf, grads[leaf]], into=leaf)


@step(5)
def read(p):
    if p.chance(0.1):
        p.run("synchronize()")
    elif p.chance(0.2):
        x = p.pick(exact=True)
        p.run(f"check(torch.tensor({x}[{tuple(size - 1 for size in p[x].shape)}].item()), 0)")
    else:
        p.read(p.choose(*p.names) if p.names else p.fresh())


def generate(seed):
    p = Program(seed)
    # Leaving out some kinds of step lets the others meet more often.
    steps = [function for function in STEPS if function is binary or p.chance(0.7)]
    weights = [STEPS[function] for function in steps]
    forgetfulness = p.choose(0.2, 0.6, 0.9)
    for function in p.random.choices(steps, weights, k=p.choose(8, 20, 40)):
        # Stock refuses some combinations of dtypes, before it writes anything.
        with contextlib.suppress(RuntimeError):
            function(p)
        for name in p.names[:-1]:
            just_used = f"{name}" in p.lines[-1]
            if p.chance(forgetfulness if just_used else 0.03):
                p.drop(name)
    for name in p.random.sample(p.names, len(p.names)):
        p.read(name)
    return p.lines
