"""What a type checker makes of a user's program: it reports the mistakes, and nothing else."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("mypy")

CORRECT = """
from collections.abc import Sequence
from typing import NamedTuple, assert_type

import numpy

import funcarr
import funcarr.numpy as np
from funcarr import Array, lax, nn, random
from funcarr.core.primitive import Sample
from funcarr.core.program import Program
from funcarr.core.types import ArrayType, Shape
from funcarr.primitives import kinds
from funcarr.primitives.elementwise import elementwise
from funcarr.scalar.affine import Index
x = np.ones((2, 3))
key = random.key(0)

assert_type(np.sin(1), Array)
assert_type(np.square(numpy.ones(3)), Array)
assert_type(np.modf([1.5]), tuple[Array, Array])
assert_type(np.add.reduce(x), Array)
assert_type(np.logical_or.accumulate(x), Array)
assert_type(np.subtract.outer(x, [1, 2]), Array)
assert_type(np.sum([[1.0, 2]], axis=(0, 1)), Array)
assert_type(np.zeros((2, 3), np.float32), Array)
assert_type(np.zeros(numpy.int64(3), "int8", device=x.device), Array)
assert_type(np.zeros(numpy.array([2, 3]), float), Array)
assert_type(np.concatenate([x, numpy.ones((1, 3))]), Array)
assert_type(np.where(x > 0, x, 0), Array)
assert_type(np.where(x > 0), tuple[Array, ...])
assert_type(np.linspace(0, 1, 5), Array)
assert_type(np.matmul(x, x.T, precision="highest"), Array)
assert_type(np.linalg.norm(x, axis=1), Array)
assert_type(np.fft.fft(x), Array)
assert_type(np.pad(x, ((1, 1), (0, 2)), constant_values=3), Array)
assert_type(np.split(x, [1, 2], axis=1), list[Array])
assert_type(nn.softmax(x, axis=-1), Array)
assert_type(nn.initializers.he_normal()(key, (2, 3)), Array)
assert_type(random.normal(key, (2,), np.float32), Array)
assert_type(lax.add(x, 1), Array)

assert_type(2.0 * x, Array)
assert_type(-x @ x.T**2, Array)
assert_type(x[0, ..., None, 1:], Array)
assert_type(x[[0, 1], np.arange(2)], Array)
assert_type(x.at[0].set(1.0), Array)
assert_type(x.at[:, 5].add(1, mode="drop"), Array)
assert_type(x.sum(axis=0), Array)
assert_type(x.sort(), Array)
assert_type(x.conj().reshape(3, 2).astype(np.int32), Array)


class State(NamedTuple):
    position: Array
    speed: Array


def step(state: State, force: Array) -> tuple[State, Array]:
    return State(state.position + state.speed, state.speed + force), state.position


def coast(state: State) -> State:
    return step(state, np.zeros(3))[0]


state = State(x[0], x[1])
assert_type(lax.scan(step, state, x), tuple[State, Array])
assert_type(lax.scan(lambda total, row: (total + 1, None), x, x)[0], Array)
assert_type(lax.scan(lambda total, row: (total + row.sum(), total), 0.0, x)[0], Array)
assert_type(lax.while_loop(lambda s: s.speed[0] > 1, lambda s: step(s, x[0])[0], state), State)
assert_type(lax.while_loop(lambda n: n < 100, lambda n: 2 * n, 1), Array)
assert_type(lax.fori_loop(0, 2, lambda i, total: total + x[i, 0], 0.0), Array)
assert_type(lax.cond(x[0, 0] > 0, coast, coast, state), State)
assert_type(lax.cond(True, lambda: 0.0, lambda: x[0, 0]), Array)
lax.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] * 2), (0, x))[0].item()
lax.cond(True, lambda s: s, coast, state).speed
lax.cond(True, np.sin, np.cos, operand=x)


def loss(w: Array, scale: float = 1.0) -> Array:
    return scale * np.sum(w * w)


@funcarr.jit(static_argnames="steps")
def advance(state: State, steps: int) -> State:
    return state if steps == 0 else coast(state)


@funcarr.checkpoint(prevent_cse=False)
def layer(w: Array) -> Array:
    return np.tanh(w)


class Model:
    @funcarr.jit(static_argnums=0)
    def predict(self, w: Array) -> Array:
        return 2 * w

    @funcarr.checkpoint
    def block(self, w: Array) -> tuple[Array, Array]:
        return w, w


smooth, sharp = funcarr.custom_jvp(loss), funcarr.custom_vjp(coast)
assert_type(funcarr.jit(loss)(x, scale=2.0), Array)
assert_type(funcarr.jit(coast, backend="numpy")(state), State)
assert_type(advance(state, steps=1), State)
assert_type(funcarr.checkpoint(coast)(state), State)
assert_type(layer(x), Array)
assert_type(Model().predict(x), Array)
assert_type(Model().block(x), tuple[Array, Array])
assert_type(funcarr.make_jaxpr(loss)(x), Program)
assert_type(smooth(x, scale=2.0), Array)
assert_type(sharp(state), State)
value, slope = funcarr.value_and_grad(loss)(x, scale=2.0)
funcarr.grad(loss)(x, 2.0).shape
funcarr.vmap(coast)(state).speed
funcarr.jacfwd(loss)(x) + funcarr.jacrev(loss)(x) + funcarr.hessian(loss)(x)


def same_type(x: ArrayType) -> ArrayType:
    return x


def no_samples(rng: numpy.random.Generator) -> list[Sample]:
    return []


def first(operands: Sequence[Array], batched: list[bool]) -> Array:
    return operands[0]


def same_place(index: Index, shape: Shape) -> Index:
    return index


def index_only(index: Index) -> Index:
    return index


rule, copy, none = same_type, numpy.copy, no_samples
kinds.Elementwise("a", type_rule=rule, evaluate=copy, samples=none, batch=first)
kinds.View("a", type_rule=rule, evaluate=copy, samples=none, batch=first, lower=same_place)
elementwise("a", copy, lambda x: x, lambda t, y, x: t, transpose=lambda ct, x: [ct])
"""

MISTAKES = """
np.sin("hello")
np.square(None)
np.add(x)
np.sin.reduce(x)
np.zeros(3, axis=0)
np.zeros(2.5)
np.zeros(3, dtype=3)
np.sum(x, axis="rows")
np.where(x > 0, x)
np.no_such_function(x)
lax.exp("hello")
random.normal(key, 2.5)
x + "hello"
x["row"]
x.sum(nonsense=1)
x.sort(nonsense=1)
x.at[0].set(1.0, nonsense=1)
lax.scan(step, state, x)[0].no_such_field
funcarr.jit(loss)(x, nonsense=1)
funcarr.jit(coast)(state).no_such_field
funcarr.jit(loss, static_argnums="w")
advance(state, steps="one")
funcarr.checkpoint(loss)()
layer(x, x)
Model().predict()
Model().block(x)[2]
funcarr.grad(loss)(x, nonsense=1)
funcarr.value_and_grad(loss)(x, "two")
funcarr.value_and_grad(loss)(x)[2]
funcarr.vmap(coast)(x)
funcarr.jacfwd(loss)()
funcarr.jacrev(loss)(x, 1.0, 2.0)
funcarr.hessian(loss)("w")
funcarr.make_jaxpr(loss)(x, nonsense=1)
smooth(x, nonsense=1)
sharp(x)
kinds.Elementwise("a", type_rule=rule, evaluate=copy, samples=none, batch=len)
kinds.Elementwise("a", type_rule=rule, evaluate=copy, samples=none)
kinds.Elementwise("a", type_rule=rule, evaluate=copy, samples=none, batch=first, transpose=int)
kinds.View("a", type_rule=rule, evaluate=copy, samples=none, batch=first, lower=index_only)
elementwise("a", copy, lambda x: x, lambda t, y, x: t, transpose=int)
elementwise("a", copy, lambda x: x, lambda t, y, x: t, no_such_field=True)
"""


def test_the_correct_program_runs():
    exec(CORRECT, {"__name__": __name__})


def test_exactly_the_mistakes_are_reported(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(CORRECT + MISTAKES)
    # The library's own errors are for `make lint`. Its configuration would add the whole package.
    options = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, str(program)]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    lines = program.read_text().splitlines()
    reported = {lines[int(n) - 1] for n in re.findall(r"program\.py:(\d+): error", run.stdout)}
    assert reported == set(MISTAKES.strip().splitlines()), run.stdout + run.stderr
