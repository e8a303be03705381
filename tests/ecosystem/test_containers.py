"""Dataclasses as pytrees, paths, `tree_util`, `ravel_pytree`, and pickling."""

import dataclasses
import functools
import inspect
import operator
import pickle
import subprocess
import sys
from typing import Any, NamedTuple

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import tree, tree_util
from funcarr.flatten_util import ravel_pytree
from funcarr.typing import ArrayLike
from tests.checks import close, refused


class Pair(NamedTuple):
    first: Any
    second: Any


@dataclasses.dataclass(frozen=True, slots=True)
class Layer:
    weight: Any
    name: str = "layer"
    power: int = tree.static(default=2)


def test_a_plain_dataclass_passes_through_transforms(run):
    loss = lambda x: x.first.weight**x.first.power * x.second
    found = run(funcarr.vmap(funcarr.grad(loss)))(Pair(Layer(np.arange(2.0), "a", 3), np.ones(2)))
    assert (found.first.name, found.first.power) == ("a", 3)
    close((found.first.weight, found.second), ([0, 3], [0, 1]))


def test_new_dataclasses_inside_each_other_are_found():
    outer, inner = (dataclasses.make_dataclass(name, ["x"]) for name in "AB")
    assert tree.leaves(outer([inner(1)])) == [1]
    assert tree.leaves([outer(1)], is_leaf=dataclasses.is_dataclass) == [outer(1)]


def test_the_first_sight_of_a_dataclass_costs_no_extra_trace():
    kind, traces = dataclasses.make_dataclass("Kind", ["x"]), []
    f = funcarr.jit(lambda value: traces.append(value) or value["k"].x, backend="numpy")
    close((f({"k": kind(1.0)}), f({"k": kind(2.0)})), (1, 2))
    assert len(traces) == 1


def test_post_init_does_not_run_again():
    @dataclasses.dataclass
    class Scale:
        value: Any

        def __post_init__(self):
            assert self.value > 0
            self.inverse = 1 / self.value

    negated = tree.map(operator.neg, Scale(2.0))
    assert (negated.value, negated.inverse) == (-2, -0.5)


def test_funcarrs_own_objects_are_leaves():
    things = [funcarr.devices()[0], np.finfo(float), numpy.dtype(int), Layer]
    assert tree.leaves(things) == things


def test_a_dataclass_may_be_registered_after_use_but_once():
    kind = dataclasses.make_dataclass("Kind", ["x", "size"])
    assert tree.leaves(kind(1, 2)) == [1, 2]
    with refused(ValueError, "named once"):
        tree_util.register_dataclass(kind, ["x"], [])
    tree_util.register_dataclass(kind, ["x"], ["size"])
    assert tree.map(operator.neg, kind(1, 2)) == kind(-1, 2)
    with refused(ValueError, "already"):
        tree_util.register_dataclass(kind)


@tree_util.register_pytree_node_class
class Box:
    def __init__(self, item):
        self.item = item

    def tree_flatten(self):
        return [self.item], None

    @classmethod
    def tree_unflatten(cls, static, children):
        return cls(*children)


def test_paths():
    nested = {"b": [None, Box(1)], "a": Pair(Layer(2), 3)}
    paths = [tree_util.keystr(path) for path, _ in tree.leaves_with_path(nested)]
    assert paths == ["['a'].first.weight", "['a'].second", "['b'][1][<flat index 0>]"]
    pairs, structure = tree.flatten_with_path(nested, lambda path, _: len(path) == 2, True)
    assert pairs[0] == ((tree_util.DictKey("a"), tree_util.GetAttrKey("first")), Layer(2))
    assert structure.unflatten(range(4)) == {"a": Pair(0, 1), "b": [2, 3]}
    assert tree.map_with_path(lambda path, x, y: path[0].idx + x + y, [1, 1], [5, 5]) == [6, 7]


def test_broadcast_and_reductions():
    assert tree.broadcast((1, 2), ([0, 0], {"k": 0})) == ([1, 1], {"k": 2})
    assert tree.reduce_associative(operator.add, list("abcde")) == "abcde"
    assert tree.reduce_associative(operator.add, [], identity=0) == 0
    assert tree.reduce(operator.add, [1], initializer=2) == 3
    assert tree_util.treedef_tuple([tree.structure(Layer(0))]) == tree.structure((Layer(0),))
    assert (tree_util.all_leaves([1, 2]), tree_util.all_leaves([Layer(1)])) == (True, False)


def test_partial_is_an_argument(run):
    apply = run(lambda f, x: f(x))
    close(apply(tree_util.Partial(np.multiply, 2.0), 3.0), 6)
    inner = functools.partial(lambda name, k, x: k * x, "text")
    close(funcarr.grad(apply)(tree_util.Partial(inner, 2.0), 3.0).args, (3,))


def test_ravel_pytree():
    vector, unravel = ravel_pytree({"b": Layer(np.ones((1, 2), np.float32)), "a": 3})
    close(vector, [3, 1, 1])
    back = unravel(2 * vector)
    assert (back["a"].dtype, back["b"].weight.dtype) == (np.int64, np.float32)
    close(back["b"].weight, [[2, 2]])
    with refused(ValueError, "3 elements"):
        unravel(np.ones(4))
    assert ravel_pytree([])[0].shape == (0,)


def test_array_like():
    assert [isinstance(x, ArrayLike) for x in (np.ones(1), 1.0, [1.0])] == [True, True, False]


def cube(x, y=1.0):
    """Cubes."""
    return y * x**3


@funcarr.grad
def decorated(x):
    return x**3


@pytest.mark.parametrize(
    "function",
    [
        funcarr.grad(cube, argnums=1),
        funcarr.value_and_grad(cube),
        funcarr.jacfwd(cube, (0, 1)),
        funcarr.jacrev(cube),
        funcarr.hessian(cube),
        funcarr.elementwise_grad(cube),
        funcarr.jit(funcarr.vmap(funcarr.grad(cube), None, axis_size=2), backend="numpy"),
    ],
)
def test_transformed_functions_pickle(function):
    close(pickle.loads(pickle.dumps(function))(2.0, 5.0), function(2.0, 5.0))
    assert (function.__doc__, inspect.signature(function)) == ("Cubes.", inspect.signature(cube))


def test_a_decorated_function_pickles_by_name():
    assert decorated.__reduce__() == "decorated"


def test_a_transformed_function_is_a_method():
    class Model:
        slope = functools.partial(funcarr.grad, argnums=1)(lambda self, x: x**2)

    close(Model().slope(3.0), 6)


def test_a_scripts_decorated_functions_reach_workers(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("""
import multiprocessing, pickle, funcarr, joblib

@funcarr.jit(backend="numpy")
@funcarr.grad
def slope(x):
    return x**3

if __name__ == "__main__":
    assert pickle.loads(pickle.dumps(slope)) is slope
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.map(slope, [1.0]), *joblib.Parallel(2)([joblib.delayed(slope)(2.0)]))
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "3.0 12.0\n", done.stderr
