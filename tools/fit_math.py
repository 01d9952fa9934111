"""Fit the lane library's approximations, and write core/backends/cpu/simd/terms.h."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np

Function = Callable[[Any], Any]
Terms = Sequence[np.float32 | float]

HEADER = Path(__file__).resolve().parent.parent / "core/backends/cpu/simd/terms.h"
TEMPLATE = """\
/* terms.h: polynomial coefficients, constant term first. Written by tools/fit_math.py. */
#ifndef INGOT_SIMD_TERMS_H
#define INGOT_SIMD_TERMS_H

// clang-format off
{}
// clang-format on

#endif
"""
SAMPLES = 400
ROUNDS = 300


def minimax(
    target: Function, weight: Function, span: tuple[float, float], above: int, below: int = 0
) -> Terms:
    """Minimise the greatest weighted error of P / Q by Lawson's reweighted least squares.

    Returns the `above` terms of P, then the `below` terms of Q that follow its constant 1. Each
    term is rounded to single precision in turn, and the remaining ones make up for it.
    """
    nodes = np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)
    x = span[0] + (span[1] - span[0]) * (nodes + 1) / 2
    y, scale = (np.array([float(f(mp.mpf(at))) for at in x]) for f in (target, weight))
    powers = x[:, None] ** np.arange(max(above, below + 1))
    basis = np.hstack([powers[:, :above], -y[:, None] * powers[:, 1 : below + 1]])
    terms = np.zeros(above + below)
    for fixed in range(len(terms)):
        emphasis = np.ones(SAMPLES)
        rest = y - basis[:, :fixed] @ terms[:fixed]
        for _ in range(ROUNDS):
            row_scale = scale / (1 + powers[:, 1 : below + 1] @ terms[above:])
            rows = row_scale * np.sqrt(emphasis)
            terms[fixed:] = np.linalg.lstsq(basis[:, fixed:] * rows[:, None], rest * rows)[0]
            emphasis *= np.abs((basis @ terms - y) * row_scale)
            emphasis = emphasis / emphasis.max() + 1e-12
        terms[fixed] = np.float32(terms[fixed])
    print(f"{above}/{below} terms: error {np.abs((basis @ terms - y) * row_scale).max():.1e}")
    return list(terms.astype(np.float32))


def rational(name: str, target: Function) -> dict[str, Terms]:
    terms = minimax(target, lambda t: 1 / target(t), (0, 7), 5, 4)
    return {f"{name}_above": terms[:5], f"{name}_below": [np.float32(1), *terms[5:]]}


def chebyshev(target: Function, span: tuple[float, float], count: int) -> Terms:
    """Interpolate in high precision, which is close enough to minimax for the double terms."""
    return [float(term) for term in reversed(mp.chebyfit(target, span, count))]


def of_square(function: Function) -> Function:
    return lambda square: function(mp.sqrt(square))


def exp_rest(r: Any) -> Any:
    return mp.hyp1f1(1, 3, r) / 2  # (exp(r) - 1 - r) / r^2, also at 0


def scaled_erfc(t: Any) -> Any:
    x = 2.5 * (1 + t) / (1 - t)  # t is (x - 2.5) / (x + 2.5)
    return mp.erfc(x) * mp.exp(x * x)


def atanh_rest(s: Any) -> Any:
    return 2 * (mp.atanh(s) - s) / s**3


def gamma_point(u: Any) -> Any:
    return 3 * (1 + u) / (1 - u)  # u is (x - 3) / (x + 3)


def lgamma_rest(x: Any) -> Any:
    return mp.loggamma(x) / ((x - 1) * (x - 2))


def fit_all() -> dict[str, Terms]:
    root = mp.findroot(mp.digamma, 1.5)
    return {
        "exp": minimax(exp_rest, lambda r: abs(r * r / mp.expm1(r)), (-0.3467, 0.3467), 5),
        "log": minimax(
            lambda f: (mp.log1p(f) - f) / f**2,
            lambda f: abs(f * f / mp.log1p(f)),
            (-0.293, 0.4143),
            8,
        ),
        "tanh": minimax(
            of_square(lambda x: (mp.tanh(x) - x) / x**3),
            of_square(lambda x: x**3 / mp.tanh(x)),
            (0, 0.7**2),
            5,
        ),
        "erf": minimax(
            of_square(lambda x: mp.erf(x) / x - 1), of_square(lambda x: x / mp.erf(x)), (0, 1), 7
        ),
        "log_erfc": minimax(lambda t: mp.log(mp.erfc(1 + t)), lambda t: mp.erfc(1 + t), (0, 3), 7),
        "root_erfc": minimax(
            lambda t: mp.sqrt(mp.erfc(1 + t)),
            lambda t: mp.sqrt(mp.erfc(1 + t)) + 1e-4,
            (0, 3),
            11,
        ),
        **rational("lgamma", lambda t: mp.loggamma(1 + t) / (t * (t - 1))),
        **rational("digamma", lambda t: mp.digamma(1 + t) / (1 + t - root)),
        "sine": chebyshev(of_square(mp.sinc), (0, 1.571**2), 6),
        "wide_exp": chebyshev(exp_rest, (-0.3467, 0.3467), 11),
        "wide_log": chebyshev(of_square(atanh_rest), (0, 0.02944), 7),
        "wide_sine": chebyshev(of_square(lambda r: (mp.sin(r) - r) / r**3), (0, 0.617), 7),
        "wide_cosine": chebyshev(
            of_square(lambda r: (mp.cos(r) - 1 + r * r / 2) / r**4), (0, 0.617), 6
        ),
        "wide_tanh": chebyshev(of_square(lambda x: (mp.tanh(x) - x) / x**3), (0, 0.7**2), 13),
        "wide_erf": chebyshev(of_square(lambda x: mp.erf(x) / x - 1), (0, 1), 13),
        "wide_erfc": chebyshev(scaled_erfc, (-0.4286, 0.4118), 15),
        "wide_lgamma": chebyshev(lambda u: lgamma_rest(gamma_point(u)), (-0.5, 0.4546), 27),
        "wide_digamma": chebyshev(
            lambda u: mp.digamma(gamma_point(u)) / (gamma_point(u) - root), (-0.5, 0.4546), 27
        ),
        "wide_pow": chebyshev(
            of_square(lambda s: (atanh_rest(s) - mp.mpf(2) / 3) / s**2), (0, 0.02944), 8
        ),
        "pow_log": chebyshev(of_square(lambda s: 2 * mp.atanh(s) / s), (0, 0.02944), 6),
        "pow_exp": chebyshev(lambda r: mp.hyp1f1(1, 2, r), (-0.3467, 0.3467), 8),
    }


def macro(name: str, terms: Terms) -> str:
    text = ", ".join(f"{term!s}F" if isinstance(term, np.float32) else repr(term) for term in terms)
    return " \\\n    ".join([f"#define V_{name.upper()}_TERMS", *textwrap.wrap(text, 94)])


def main() -> None:
    mp.mp.dps = 40
    HEADER.write_text(TEMPLATE.format("\n".join(macro(*row) for row in fit_all().items())))


if __name__ == "__main__":
    main()
