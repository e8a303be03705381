"""A random program as plain data, which can be drawn from a seed, printed and shrunk."""

import math
from typing import NamedTuple

import numpy
from hypothesis import strategies as st

import funcarr
import funcarr.numpy as np
from funcarr import lax
from funcarr.primitives import kinds
from tests.compiler.programs import EXTENTS
from tests.fuzz.generators import DTYPES, Exact, Smooth, awkward_values
from tests.test_primitives import PRIMITIVES, function, samples

GENERATORS = {"smooth": Smooth, "exact": Exact}
BY_NAME = {primitive.name: primitive for primitive in PRIMITIVES}
PLACEMENTS = ("jit", "vmap", "scan", "cond", "while_loop", "checkpoint")
TRANSFORMS = (*PLACEMENTS, "jvp", "grad")
ORACLES = ("native", "donated", "gpu", "loop", "adjoint", "hot", "halves", "effects")
MEMORY = ("plain", "packed", "after", "before")


class Case(NamedTuple):
    """`family` is a generator, or "declared" for a primitive at one of its own samples."""

    family: str
    steps: tuple  # of a name and a seed
    transforms: tuple = ()
    extents: tuple = (1, 1, 1)
    dtype: str = "f8"
    oracle: str = "native"
    memory: str = "plain"
    lowered: bool = False  # whether the compiler's thresholds are brought down
    largest: int = 3000
    seed: int = 0


def from_seed(seed):
    rng = numpy.random.default_rng([seed, 2])
    pick = lambda choices: choices[rng.integers(len(choices))]
    family = pick(["exact"] * 5 + ["smooth"] * 3 + ["declared"] * 2)
    largest, is_smooth = pick([3000] * 19 + [300_000]), family == "smooth"
    if family == "declared":
        names, count = list(BY_NAME), 1
    else:
        generator = GENERATORS[family]
        names = [step.__name__ for step in generator.STEPS + generator.CONTROL]
        count = pick([1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 6])
    sizes = [n for n in EXTENTS if n <= largest // 10]
    oracles = ["native"] * 12 + ["donated"] * 4 + ["gpu", "loop"]
    oracles += ["adjoint", "hot", "halves", "effects", "effects"] * is_smooth
    depth = pick([0, 0, 0, 1, 1, 1, 2, 2] + [3] * (count < 3))
    return Case(
        family,
        tuple((pick(names), int(rng.integers(1000))) for _ in range(count)),
        tuple(pick(TRANSFORMS + ("grad",) * 2 if is_smooth else PLACEMENTS) for _ in range(depth)),
        (pick(sizes), pick(sizes), pick([*sizes, 0])),
        pick(["f8", "f8", "f4"] if is_smooth else [*DTYPES, "f4", "f8", "i8", "i8"]),
        pick(oracles),
        pick(MEMORY),
        largest < 10_000 and pick([False, True]),
        largest,
        seed,
    )


@st.composite
def simpler(draw, case):
    """Parts of a case. Hypothesis shrinks towards fewer steps and smaller arrays."""
    some = lambda items: tuple(x for x in items if draw(st.booleans()))
    either = lambda plain, own: own if draw(st.booleans()) else plain
    return case._replace(
        steps=some(case.steps) or case.steps[-1:],
        transforms=some(case.transforms),
        extents=tuple(either(draw(st.sampled_from([1, 2, 5, 17])), n) for n in case.extents),
        memory=either("plain", case.memory),
        lowered=either(False, case.lowered),
    )


def program_of(case, change=lambda f: f):
    """A function from arrays to a list of arrays, and its arguments. `change` goes innermost."""
    rng = numpy.random.default_rng([case.seed, 3])
    f, arguments = (_declared if case.family == "declared" else _generated)(case, rng)
    f = change(f)
    for name in case.transforms:
        f, arguments = _transformed(name, f, arguments, case, rng)
    return f, arguments


def _generated(case, rng):
    def argument():
        shape = rng.choice(case.extents, rng.integers(1, 4)).tolist()
        while math.prod(shape) > case.largest:
            shape.pop()
        if case.family == "exact":
            return awkward_values(rng, tuple(shape), case.dtype)
        return rng.normal(size=shape).astype(case.dtype)

    def f(*values):
        extents = [n or 1 for n in case.extents]
        found = GENERATORS[case.family](0, extents, case.largest).build(values, case.steps)
        return found[-1 - case.seed % 2 :]

    return f, [argument(), argument()]


def _declared(case, rng):
    ((name, seed),) = case.steps
    primitive = BY_NAME[name]
    operands, params = samples(primitive)[seed % len(samples(primitive))]
    shapes = {x.shape for x in operands} - {()}
    if isinstance(primitive, kinds.Elementwise) and len(shapes) == 1:
        count = min(case.extents[2], 1031)
        chosen = rng.integers(math.prod(shapes.pop()), size=count)
        operands = [x.ravel()[chosen] if x.ndim else x for x in operands]
    f = function(primitive, params)
    return lambda _, *xs: f(*xs), [numpy.zeros(()), *operands]


def batch_of(x, count, case):
    """Different examples. A primitive's operands must stay in its domain, so they only repeat."""
    shifts = [0] * count if case.family == "declared" else range(count)
    examples = numpy.array([numpy.roll(x, k) for k in shifts], x.dtype)
    return examples.reshape(count, *x.shape)


def loss_of(f):
    return lambda *xs: sum(np.sum(np.sin(y)) / max(y.size, 1) for y in f(*xs))


def _transformed(name, f, arguments, case, rng):
    size = max(1, *(x.size for x in arguments))
    if name in ("vmap", "scan"):
        fitting = [n for n in case.extents if n * size <= case.largest and n <= 257]
        count = int(rng.choice([*fitting, 2]))
        mapped = [
            k == 1 or rng.random() < 0.6 or len(arguments) == 1 for k in range(len(arguments))
        ]
        stacks = [batch_of(x, count, case) if m else x for x, m in zip(arguments, mapped)]
        if name == "scan":
            row = lambda xs, k: f(*(x[k] if m else x for x, m in zip(xs, mapped)))
            if not count:
                return f, arguments
            return lambda *xs: lax.map(lambda k: row(xs, k), np.arange(count)), stacks
        axes = [int(rng.integers(x.ndim)) if m else None for x, m in zip(stacks, mapped)]
        moved = [x if k is None else numpy.moveaxis(x, 0, k).copy() for x, k in zip(stacks, axes)]
        return funcarr.vmap(f, tuple(axes)), moved

    def is_true(x):
        first = np.sum(x != x)
        return first >= 0

    def branched(*xs):
        zeros = lambda *xs: [np.zeros(y.shape, y.dtype) for y in funcarr.eval_shape(f, *xs)]
        return lax.cond(is_true(xs[0]), f, zeros, *xs)

    def looped(*xs):
        zeros = [np.zeros(y.shape, y.dtype) for y in funcarr.eval_shape(f, *xs)]
        return lax.fori_loop(0, 1 + is_true(xs[0]), lambda *_: f(*xs), zeros)

    return {
        "jit": lambda: funcarr.jit(f),
        "checkpoint": lambda: funcarr.checkpoint(f),
        "cond": lambda: branched,
        "while_loop": lambda: looped,
        "jvp": lambda: lambda *xs: funcarr.jvp(f, xs, tuple(map(np.cos, xs)))[1],
        "grad": lambda: lambda *xs: list(funcarr.grad(loss_of(f), (0, 1))(*xs)),
    }[name](), arguments
