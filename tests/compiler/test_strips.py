"""Products in strips and in stretches. Small whole numbers make every sum exact."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax, make_jaxpr
from funcarr.backends.cpu import products
from funcarr.backends.cpu.machine import Machine
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Branch, Loop, Nest, descendants


def whole_numbers(dtype, *shapes):
    rng = numpy.random.default_rng(0)
    return [rng.integers(-3, 4, shape).astype(dtype) for shape in shapes]


def strips_in(statements):
    products = (s for s in descendants(statements) if isinstance(s, Nest) and s.is_product)
    return {access.buffer for nest in products for access in nest.loads if access.data}


def checked(f, *args):
    """The statements, once they have given NumPy's result."""
    numpy.testing.assert_array_equal(jit(f)(*args), jit(f, backend="numpy")(*args))
    return to_loops(make_jaxpr(f)(*args), CpuTarget())


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("columns", [192, 193, 255])
def test_the_last_strip_may_be_short(dtype, columns):
    x, w = whole_numbers(dtype, (300, 131), (300, columns))
    assert len(strips_in(checked(lambda x, w: x.T @ w, x, w))) == 2


@pytest.mark.parametrize(("start", "count"), [(64, 1), (3, 0)])
def test_a_slice_is_read_from_strips_only_if_it_starts_with_one(start, count):
    x, w = whole_numbers("float32", (300, 150), (150, 260))
    assert len(strips_in(checked(lambda x, w: x @ w[:, start:], x, w))) == count


def test_a_convolution_reads_its_kernel_from_strips():
    layout = "NHWC", "HWIO", "NHWC"
    conv = lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
    assert strips_in(checked(conv, *whole_numbers("float32", (3, 9, 9, 10), (3, 3, 10, 130))))


def writes_strips(statement):
    return not strips_in([statement]).isdisjoint(statement.uses[1])


def test_weights_are_copied_once_for_a_whole_loop():
    run = lambda x, w: lax.fori_loop(0, 20, lambda _, x: np.sign(x @ w - x[::-1]), x)
    statements = checked(run, *whole_numbers("float32", (8, 160), (160, 160)))
    (loop,) = [s for s in descendants(statements) if isinstance(s, Loop)]
    assert strips_in([loop]) and not writes_strips(loop)


def test_an_operand_that_a_loop_changes_is_copied_in_each_step():
    run = lambda x, w: lax.fori_loop(0, 3, lambda _, w: np.sign(x @ w + w.T), w)
    statements = checked(run, *whole_numbers("float32", (160, 160), (160, 160)))
    assert any(isinstance(s, Loop) and writes_strips(s) for s in statements)


def test_a_branch_that_is_not_taken_copies_nothing():
    run = lambda x, w: lax.cond(x.sum() > -1000, lambda: x + (x @ w).max(), lambda: x)
    statements = checked(run, *whole_numbers("float32", (160, 160), (160, 160)))
    (branch,) = [s for s in descendants(statements) if isinstance(s, Branch)]
    assert strips_in([branch]) and writes_strips(branch)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_weight_gradient_adds_up_every_stretch_of_its_sum(dtype, monkeypatch):
    find, found = products.stretches, []
    monkeypatch.setattr(Machine, "vector_registers", 16)
    monkeypatch.setattr(products, "stretches", lambda *a: found.append(find(*a)) or found[-1])
    checked(lambda x, g: x.T @ g, *whole_numbers(dtype, (20_011, 33), (20_011, 47)))
    layout = "NHWC", "HWIO", "NHWC"
    conv = lambda x, w: lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=layout)
    args = whole_numbers(dtype, (3, 3, 33, 70), (29, 7, 9, 33), (29, 7, 9, 70))
    checked(grad(lambda w, x, g: np.sum(conv(x, w) * g)), *args)
    assert any(stretch for _, stretch in found)
