"""Where the device is not held to stock's answer, and why. docs/internals/ops.md lists it all."""

# By reason, the tests that are known to fail. They count as failures in the results.
EXCEPTIONS = {
    "Terms cancel in the gradient over 3 elements, which is computed from bfloat16 statistics. The "
    "results differ by 5e-4": ["_native_batch_norm_legit-bfloat16"],
    "On short tensors, stock's bfloat16 `add` rounds `alpha * other` first. A variance by "
    "subtraction amplifies that": ["RMSprop-bfloat16"],
}
FAILING = {test: reason for reason, tests in EXCEPTIONS.items() for test in tests}

# By test, an absolute tolerance that is wider than PyTorch's, and the reason.
WIDER = {
    "nn.Transformer-float32": (1e-4, "Gradients pass through seven layer norms of width 4"),
    "LBFGS-float32": (1e-4, "Up to 60 iterations divide by differences of gradients"),
}

# By case and reason, the entries of op_db that are not tried in that case.
NO_ORACLE = {
    ("out= in another layout", "Stock takes the mean from uninitialised memory"): [
        "_native_batch_norm_legit",
        "native_batch_norm",
    ],
    ("emptied", "Stock crashes the process"): [
        "_native_batch_norm_legit",
        "_segment_reduce",
        "lu_unpack",
        "native_batch_norm",
        "nn.functional.pdist",
    ],
    (
        "expanded",
        "With equal rows a gradient is zero, and both sides return only rounding errors",
    ): [
        "nn.functional.multi_head_attention_forward",
    ],
}


def reason_for(test):
    """`test` is a name such as "test_op[add-float32]"."""
    return FAILING.get(test.partition("[")[2].removesuffix("]"))


def has_oracle(entry, layout, variant):
    cases = {layout, "out= in another layout" * (variant.startswith("out") and layout != "given")}
    return not any(entry in entries for (case, _), entries in NO_ORACLE.items() if case in cases)
