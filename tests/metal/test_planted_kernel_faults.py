"""The harness runs sound kernels correctly, and catches each mistake planted in them."""

import math

import pytest

# test_driver runs a kernel on 2 groups of 64 threads, with in[i] = i and scale = 1.
FRAME = """#include <metal_stdlib>
using namespace metal;
#pragma METAL fp contract(off)
static inline float fetch(const device float *from, uint at) { return from[at]; }
kernel void ingot_main(device float *out [[buffer(0)]], const device float *in [[buffer(1)]],
    constant float &scale [[buffer(2)]], uint group [[threadgroup_position_in_grid]],
    uint t [[thread_position_in_threadgroup]])
{
    threadgroup float tile[64];
    uint i = group * 64 + t;
    BODY
}
"""
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
REVERSAL = FRAME.replace("BODY", f"tile[t] = fetch(in, i); {BARRIER} out[i] = tile[63 - t];")
SQUARE = FRAME.replace(
    "BODY",
    f"""tile[t] = in[i]; {BARRIER}
    simdgroup_float8x8 a, b, sum = make_filled_simdgroup_matrix<float, 8, 8>(1.0f);
    simdgroup_load(a, tile, 8);
    simdgroup_load(b, tile, 8, ulong2(0, 0), true);
    simdgroup_multiply_accumulate(sum, a, b, sum); {BARRIER}
    if (t < 32) simdgroup_store(sum, tile, 8); {BARRIER}
    out[i] = tile[t];""",
)
SHUFFLE = "out[i] = simd_shuffle_xor(in[i], 5);"
STORE = "out[i] = tile[63 - t];"

# What is replaced in REVERSAL, its replacement, and the harness's complaint.
FAULTS = {
    "missing barrier": (BARRIER, "", "barrier"),
    "barrier without a fence": ("mem_threadgroup", "mem_none", "barrier is missing"),
    "barrier too narrow": ("threadgroup_barrier", "simdgroup_barrier", "barrier"),
    "barrier missing before reuse": (STORE, STORE + "tile[t] = 0;", "barrier is missing"),
    "divergent barrier": (STORE, f"if (t < 32) {BARRIER}", "not reached by every thread"),
    "race between groups": ("out[i]", "out[t]", "depends on the order"),
    "missing device in the kernel": ("device float *out", "float *out", "no address space"),
    "missing device in a helper": ("const device float *from", "const float *from", "no address"),
    "pointer to a local": (STORE, "uint *p = &i;", "no address space"),
    "wrong space": ("const device float *from", "const threadgroup float *from", "address space"),
    "cast across spaces": ("fetch(in, i)", "*(thread float *)in", "address space"),
    "global variable": ("static inline", "float total; static inline", "constant address space"),
    "load past the end": ("fetch(in, i)", "fetch(in, i + 1)", "load is out of bounds"),
    "store before the start": ("out[i]", "(out - 1)[i]", "store is out of bounds"),
    "index past an array": ("63 - t", "64 - t", "indexes an array out of bounds"),
    "store to const": ("out[i]", "((device float *)in)[i]", "const buffer is written"),
    "misaligned": ("fetch(in, i)", "(*(const device float4 *)(in + 1)).x", "misaligned"),
    "signed overflow": ("fetch(in, i)", "int(i) * 0x40000000", "overflows a signed"),
    "division by zero": ("fetch(in, i)", "7 / i", "undefined integer division"),
    "too much group memory": ("tile[64]", "tile[8400]", "too much threadgroup memory"),
    "slot 31": ("buffer(2)", "buffer(31)", "buffer 31 does not exist"),
    "slot used twice": ("buffer(2)", "buffer(1)", "declared twice"),
    "unknown attribute": ("position_in_grid", "position", "unknown attribute"),
    "signed position": ("uint t [[", "int t [[", "cannot be a int"),
    "double": ("fetch(in, i)", "double(i)", "Metal has no 'double'"),
    "long long": ("fetch(in, i)", "1ull", "Metal has no 'long long'"),
    "erf": ("fetch(in, i)", "erf(1.0f)", "undeclared identifier 'erf'"),
    "log1p": ("fetch(in, i)", "precise::log1p(1.0f)", "no member named 'log1p'"),
    "C's names": ("fetch(in, i)", "expf(1.0f)", "undeclared identifier 'expf'"),
    "mixed types": ("fetch(in, i)", "max(i, 1)", "ambiguous"),
    "name of the library": ("fetch", "sign", "ambiguous"),
    "reserved word": (STORE, "float fragment = 0;", "error"),
    "half as a name": (STORE, "uint half = t / 2;", "error"),
    "OpenCL's vector literal": (STORE, "float4 v = (float4)(1, 2, 3, 4);", "vector literal"),
    "lambda": (STORE, "auto f = [&] { return t; };", "no lambdas"),
    "C++17": (STORE, "if constexpr (true) out[i] = 0;", "C++17"),
}


@pytest.fixture
def run_kernel(under_harness, tmp_path):
    def run(source, **variables):
        path = tmp_path / "kernel.metal"
        path.write_text(source)
        return under_harness("build/tests/metal/test_driver", path, **variables)

    return run


def values(result):
    assert (result.returncode, result.stderr) == (0, "")
    return [float(line) for line in result.stdout.split()]


def test_a_barrier_orders_threads(run_kernel):
    assert values(run_kernel(REVERSAL)) == [*range(63, -1, -1), *range(127, 63, -1)]


def test_simdgroup_matrices_multiply(run_kernel):
    rows = [range(start, start + 8) for start in range(0, 128, 8)]
    expected = [
        1 + sum(x * y for x, y in zip(row, other, strict=True))
        for tile in (rows[:8], rows[8:])
        for row in tile
        for other in tile
    ]
    assert values(run_kernel(SQUARE)) == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("scale * 1e-30f * 1e-10f", 0),
        ("as_type<float>(uint(scale)) > 0", 0),
        ("bool(as_type<float>(uint(scale)))", 0),
        ("ceil(as_type<float>(uint(scale)))", 0),
        ("precise::log(as_type<float>(uint(scale)))", -math.inf),
        ("as_type<uint>(scale > 0 ? as_type<float>(uint(scale)) : 2.0f)", 1),
        ("int(scale * NAN)", 0),
        ("as_type<ushort>(half(scale * 0x1p-24f))", 1),
        ("as_type<half>(ushort(0x3e00 * scale))", 1.5),
    ],
)
def test_arithmetic_is_metals(run_kernel, expression, expected):
    assert values(run_kernel(FRAME.replace("BODY", f"out[i] = {expression};")))[0] == expected


@pytest.mark.parametrize(
    ("pragma", "expected"),
    [("METAL fp contract(off)", 0), ("STDC FP_CONTRACT OFF", 2**-26), ("once", 2**-26)],
)
def test_only_metals_pragma_stops_contraction(run_kernel, pragma, expected):
    body = "float x = scale + 0x1p-13f, square = x * x; out[i] = square - (scale + 0x1p-12f);"
    source = FRAME.replace("BODY", body).replace("METAL fp contract(off)", pragma)
    assert values(run_kernel(source))[0] == pytest.approx(expected, rel=1e-8, abs=0)


def test_the_watchdog_kills_a_long_dispatch(run_kernel):
    """Each of the 128 threads makes four accesses."""
    assert values(run_kernel(REVERSAL, METAL_HARNESS_WATCHDOG="512"))[0] == 63
    assert "Impacting Interactivity" in run_kernel(REVERSAL, METAL_HARNESS_WATCHDOG="511").stderr


def test_loose_math_errs_within_the_specification(run_kernel):
    source = FRAME.replace("BODY", "out[i] = precise::exp2(scale + 0.5f);")
    ulp = 2.0**-22
    assert ulp < abs(values(run_kernel(source, METAL_HARNESS_MATH="loose"))[0] - 2**1.5) <= 4 * ulp


@pytest.mark.parametrize(("old", "new", "complaint"), FAULTS.values(), ids=FAULTS)
def test_the_harness_catches(run_kernel, old, new, complaint):
    assert old in REVERSAL
    result = run_kernel(REVERSAL.replace(old, new))
    assert result.returncode != 0
    assert complaint in result.stderr


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("if (t < 32)", "if (t < 16)", "not reached by every thread"),
        ("if (t < 32)", "", "barrier is missing"),
        ("load(a, tile, 8)", "load(a, tile + t % 2, 8)", "different places"),
    ],
)
def test_the_harness_catches_in_matrices(run_kernel, old, new, complaint):
    result = run_kernel(SQUARE.replace(old, new))
    assert result.returncode != 0
    assert complaint in result.stderr


def test_a_shuffle_swaps_lanes(run_kernel):
    assert values(run_kernel(FRAME.replace("BODY", SHUFFLE))) == [i ^ 5 for i in range(128)]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("out[i]", "if (t % 2) out[i]", "not reached by every thread"),
        (", 5", ", t % 2", "different masks"),
        (", 5", ", 32", "does not exist"),
        ("in[i]", "long(i)", "deleted function"),
    ],
)
def test_the_harness_catches_in_shuffles(run_kernel, old, new, complaint):
    result = run_kernel(FRAME.replace("BODY", SHUFFLE.replace(old, new)))
    assert result.returncode != 0
    assert complaint in result.stderr
