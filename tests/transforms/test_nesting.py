"""Every order of nesting the transforms and control flow, against plain Python."""

import itertools
import math

import pytest

import funcarr
import funcarr.numpy as np
from funcarr import lax
from tests.checks import close


class Dual:
    """The reference's derivatives. The tag keeps nested ones apart."""

    tags = itertools.count(1)

    def __init__(self, tag, value, slope):
        self.tag, self.value, self.slope = tag, value, slope

    def __add__(self, other):
        tag, (a, da), (b, db) = aligned(self, other)
        return Dual(tag, a + b, da + db)

    def __mul__(self, other):
        tag, (a, da), (b, db) = aligned(self, other)
        return Dual(tag, a * b, a * db + da * b)

    def __gt__(self, number):
        return self.value > number

    __radd__, __rmul__ = __add__, __mul__


def parts(x, tag):
    return (x.value, x.slope) if getattr(x, "tag", 0) == tag else (x, 0.0)


def aligned(x, y):
    tag = max(x.tag, getattr(y, "tag", 0))
    return tag, parts(x, tag), parts(y, tag)


def sin(x):
    if isinstance(x, Dual):
        return Dual(x.tag, sin(x.value), sin(x.value + math.pi / 2) * x.slope)
    return math.sin(x)


def derivative(f, x):
    tag = next(Dual.tags)
    return parts(f(Dual(tag, x, 1.0)), tag)[1]


# Each layer wraps a function of two scalars, in funcarr and in Python. They pass one operand as an
# argument and close over the other, so that both routes into a body are taken.


def with_scan(f, x, y):
    last, rows = lax.scan(lambda c, k: (0.5 * f(c, y * k), c * k), x, np.array([0.5, 1.5]))
    return last + np.sum(rows)


def python_scan(f, x, y):
    middle = 0.5 * f(x, y * 0.5)
    return 0.5 * f(middle, y * 1.5) + x * 0.5 + middle * 1.5


def with_while(f, x, y):
    step = lambda s: (s[0] + 1, 0.5 * f(s[1], y))
    return lax.while_loop(lambda s: s[0] < np.where(x > 0.5, 2, 1), step, (0, x))[1]


def python_while(f, x, y):
    for _ in range(2 if x > 0.5 else 1):
        x = 0.5 * f(x, y)
    return x


LAYERS = {
    "grad": (
        lambda f, x, y: funcarr.grad(lambda v: f(v, v * y) * x)(x),
        lambda f, x, y: derivative(lambda v: f(v, v * y) * x, x),
    ),
    "jvp": (
        lambda f, x, y: funcarr.jvp(lambda v: f(v * x, v), (y,), (x,))[1],
        lambda f, x, y: derivative(lambda v: f(v * x, v), y) * x,
    ),
    "vmap": (
        lambda f, x, y: np.sum(funcarr.vmap(lambda v: f(v, y))(x * np.array([0.3, 1.1]))),
        lambda f, x, y: f(x * 0.3, y) + f(x * 1.1, y),
    ),
    "jit": (lambda f, x, y: funcarr.jit(lambda v: f(v, y))(x), lambda f, x, y: f(x, y)),
    "scan": (with_scan, python_scan),
    "while": (with_while, python_while),
    "fori": (
        lambda f, x, y: lax.fori_loop(1, 3, lambda i, v: 0.25 * f(v, y) * i, x),
        lambda f, x, y: 0.25 * f(0.25 * f(x, y), y) * 2,
    ),
    "cond": (
        lambda f, x, y: lax.cond(x > 0.5, lambda v: f(v, y), lambda v: f(y, v) * v, x),
        lambda f, x, y: f(x, y) if x > 0.5 else f(y, x) * x,
    ),
}


def nested(names, side, sine):
    if not names:
        return lambda x, y: sine(x * y) + x * 0.75
    inner = nested(names[1:], side, sine)
    return lambda x, y: LAYERS[names[0]][side](inner, x, y)


def check_nesting(names):
    ours, python = nested(names, 0, np.sin), nested(names, 1, sin)
    close(ours(np.array(0.9), np.array(0.7)), python(0.9, 0.7), rtol=1e-10)


@pytest.mark.parametrize("names", list(itertools.product(LAYERS, repeat=3)), ids="-".join)
def test_three_layers(names):
    check_nesting(names)


@pytest.mark.parametrize(
    "names",
    [
        "jit grad vmap scan cond",
        "jit vmap grad cond scan",
        "jit jvp vmap while cond",
        "jit vmap while vmap while",
        "grad grad grad scan cond",
        "vmap cond while grad fori",
        "grad scan vmap jvp jit",
    ],
)
def test_five_layers(names):
    check_nesting(names.split())
