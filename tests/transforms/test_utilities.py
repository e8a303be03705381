"""Describing arrays by their types, and the small top-level functions."""

import collections
import pickle
import warnings

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as np
from funcarr import ShapeDtypeStruct, grad, jit, lax


def test_a_description_serves_where_only_a_type_is_needed():
    x = ShapeDtypeStruct((2, 3), "float32")
    made = [f(x) for f in (np.zeros_like, np.ones_like, np.empty_like)]
    made += [np.full_like(x, 2), lax.full_like(x, 2)]
    assert [(y.type, y.sum()) for y in made] == [(x.type, total) for total in (0, 6, 0, 12, 12)]
    assert (np.shape(x), np.ndim(x), np.size(x), np.size(x, 1), len(x)) == ((2, 3), 2, 6, 3, 2)
    assert np.result_type(x, 1.0) == np.result_type(x, ShapeDtypeStruct((), float, weak_type=True))
    assert np.result_type(x) == "float32"
    assert (np.iscomplexobj(x), np.can_cast(x, float)) == (False, True)
    assert_allclose(funcarr.linear_transpose(np.sum, x)(2.0)[0], onp.full((2, 3), 2))
    with pytest.raises(TypeError):
        np.sin(x)


def test_make_jaxpr_takes_and_gives_descriptions():
    f = lambda x: {"total": x.sum(0)}
    program, shapes = funcarr.make_jaxpr(f, return_shape=True)(ShapeDtypeStruct((2, 3), "float32"))
    assert program == funcarr.make_jaxpr(f)(np.ones((2, 3), "float32"))
    assert shapes == {"total": ShapeDtypeStruct((3,), "float32")}


def test_devices_and_processes():
    (cpu,) = funcarr.devices()
    assert (funcarr.process_count(), funcarr.process_index()) == (1, 0)
    assert funcarr.local_devices(process_index=0) == funcarr.local_devices("cpu") == [cpu]
    with pytest.raises(ValueError, match="process 1"):
        funcarr.local_devices(process_index=1)
    for device in (cpu, "cpu", None):
        with funcarr.default_device(device):
            assert np.ones(2).devices() == {cpu}
    gpu = funcarr.default_device(funcarr.Device("gpu", 0))
    with pytest.raises(ValueError, match="device_put"), gpu:
        pass


def test_effects_have_happened_at_the_barrier():
    seen = []
    jit(lambda x: funcarr.debug.callback(seen.append, x))(1.0)
    funcarr.effects_barrier()
    assert seen == [1]


def test_products_keep_their_precision():
    x = np.array([1 + 2**-20], "float32")
    with funcarr.default_matmul_precision("bfloat16"):
        assert x @ np.ones(1, "float32") == x[0]
    with pytest.raises(ValueError, match="none of"), funcarr.default_matmul_precision("best"):
        pass


def test_ensure_compile_time_eval():
    def f(x):
        with funcarr.ensure_compile_time_eval():
            table = jit(np.cumsum)(np.arange(4.0))
            y = np.sum(x * table)
        assert not isinstance(table, funcarr.core.Tracer)
        assert isinstance(y, funcarr.core.Tracer)
        assert isinstance(table + 1, funcarr.core.Tracer)
        return y

    looped = lambda x: lax.scan(lambda x, _: (f(x), None), x, length=2)[0]
    for _ in range(3):  # by then the functions have plans
        assert jit(f)(2.0) == 20
        assert jit(grad(looped))(2.0) == 100


def test_a_scope_names_itself_in_errors(run):
    def layer(x):
        with funcarr.named_scope("product"):
            return x @ np.ones(2)

    assert run(funcarr.named_call(layer))(np.ones(2)) == 2
    with pytest.raises(ValueError) as caught:
        run(funcarr.named_call(layer))(np.ones(3))
    assert caught.value.__notes__ == ["  in the scope 'product'", "  in the scope 'layer'"]


def test_closure_convert_lets_a_rule_see_what_is_closed_over(run):
    apply = funcarr.custom_vjp(lambda f, x, *rest: f(x, *rest), nondiff_argnums=(0,))
    apply.defvjp(
        lambda f, *args: (f(*args), args),
        lambda f, args, ct: funcarr.vjp(f, *args)[1](10 * ct),
    )

    def g(a, n):
        converted, hoisted = funcarr.closure_convert(lambda x: a * x["x"] * n, {"x": 1.0})
        assert len(hoisted) == 1
        with pytest.raises(TypeError, match="takes 2 arguments"):
            converted({"x": 1.0})
        return apply(converted, {"x": a}, *hoisted)

    assert run(grad(g))(3.0, 2) == 120


def test_a_named_tuple_registers_quietly():
    Pair = collections.namedtuple("Pair", "x label")
    with warnings.catch_warnings(action="error"):
        funcarr.tree_util.register_pytree_node(
            Pair, lambda pair: ([pair.x], pair.label), lambda label, xs: Pair(*xs, label)
        )
    assert funcarr.tree.leaves(Pair(1, "a")) == [1]


def test_a_named_vmap_pickles():
    assert pickle.loads(pickle.dumps(funcarr.vmap(np.sin, 0, 0, "i", 2)))(np.zeros(2)).shape == (2,)
