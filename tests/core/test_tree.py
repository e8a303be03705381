"""`funcarr.tree`, and registered classes under the transforms."""

import collections
import operator

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import tree
from tests.checks import close

Pair = collections.namedtuple("Pair", "first second")
NESTED = {"b": [1, (2, None)], "a": Pair(3, collections.OrderedDict(z=4, y=5))}


class Layer:
    def __init__(self, weight, settings):
        self.weight, self.settings = weight, settings


tree.register_pytree_node(
    Layer, lambda x: ([x.weight], x.settings), lambda settings, children: Layer(*children, settings)
)


def test_flatten_and_unflatten():
    leaves, structure = tree.flatten(NESTED)
    assert leaves == tree.leaves(NESTED) == [3, 4, 5, 1, 2]
    assert structure == tree.structure(NESTED)
    assert repr(tree.unflatten(structure, leaves)) == repr(NESTED)
    assert tree.leaves(NESTED, is_leaf=lambda x: isinstance(x, Pair)) == [NESTED["a"], 1, 2]


def test_map_matches_dicts_by_key():
    assert tree.map(operator.sub, {"a": 5, "b": 7}, {"b": 1, "a": 2}) == {"a": 3, "b": 6}
    assert tree.map(lambda x, y: y, [1], [(2, 3)]) == [(2, 3)]
    with pytest.raises(ValueError, match="mismatch"):
        tree.map(operator.add, [1, 2], [1])


def test_reduce_and_all():
    assert (tree.reduce(operator.add, NESTED), tree.reduce(operator.add, {}, 7)) == (15, 7)
    assert (tree.all(NESTED), tree.all([1, {"k": 0}])) == (True, False)


def test_transpose():
    rows, columns = [{"a": 1, "b": 2}, {"a": 3, "b": 4}], {"a": [1, 3], "b": [2, 4]}
    assert tree.transpose(tree.structure([0, 0]), tree.structure(rows[0]), rows) == columns
    assert tree.transpose(tree.structure([0, 0]), None, rows) == columns


def test_transpose_of_registered_classes():
    layers = [Layer(1, "s"), Layer(2, "s")]
    assert tree.transpose(tree.structure([0, 0]), None, layers).weight == [1, 2]


def test_a_registered_class_passes_through_transforms(run):
    loss = lambda layer: np.sum(layer.weight ** layer.settings["power"])
    found = run(funcarr.vmap(funcarr.grad(loss)))(Layer(numpy.array([1.0, 2.0]), {"power": 3}))
    assert found.settings == {"power": 3}
    close(found.weight, [3, 12])


def test_static_data_is_keyed_by_type_and_bits():
    f = funcarr.jit(lambda layer: np.asarray(layer.settings[0]))
    for value in (1, 1.0, True, 0.0, -0.0):
        assert repr(f(Layer(0.0, [value])).item()) == repr(value)


def test_static_data_that_changes_in_place_retraces():
    f, layer = funcarr.jit(lambda x: x.weight * x.settings["k"]), Layer(1.0, {"k": 2})
    close(f(layer), 2)
    layer.settings["k"] = 3
    close(f(layer), 3)


def test_transposing_trees_without_leaves():
    pair = tree.structure((0, 0))
    assert tree.transpose(tree.structure([]), pair, []) == ([], [])
    assert tree.transpose(pair, tree.structure({}), ({}, {})) == {}
    with pytest.raises(TypeError, match="expected a tree like"):
        tree.transpose(pair, pair, ((1, 2), (3,)))
