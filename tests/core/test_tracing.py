"""Tracers that outlive their transform, and traces in several threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import funcarr
import funcarr.numpy as np
from funcarr import LeakedTracerError, grad, jit, lax, vmap
from tests.checks import close, refused

LEAKS = {
    "jit": lambda f: jit(f)(1.0),
    "grad": lambda f: grad(f)(1.0),
    "vmap": lambda f: vmap(f)(np.ones(2)),
    "cond": lambda f: lax.cond(True, f, f, 1.0),
    "fori_loop": lambda f: lax.fori_loop(0, 2, lambda i, x: f(x), 1.0),
}
USES = {
    "operator": lambda x: x + 1,
    "bool": lambda x: bool(x),
    "argument of jit": lambda x: jit(np.sin)(x),
    "argument of grad": lambda x: grad(np.sin)(x),
    "closure of grad": lambda x: grad(lambda y: x * y)(1.0),
    "result of jit": lambda x: jit(lambda: x)(),
    "carry": lambda x: lax.fori_loop(0, 2, lambda i, c: c * 2, x),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", LEAKS)
def test_a_leaked_tracer_is_refused(name, use):
    kept = []
    LEAKS[name](lambda x: kept.append(2 * x) or x)
    assert repr(kept[0]) == "Traced(float64[])"
    with refused(LeakedTracerError, f"`{name}`", "float64[]", "Return it"):
        USES[use](kept[0])


def test_a_tracer_leaked_into_the_enclosing_transform_is_refused():
    def outer(x):
        kept = []
        grad(lambda y: kept.append(x * y) or y)(x)
        return kept[0]

    with refused(LeakedTracerError, "`grad`"):
        grad(outer)(1.0)


def test_a_tracer_passed_to_a_thread_is_refused():
    with ThreadPoolExecutor(1) as pool, pytest.raises(LeakedTracerError, match="thread"):
        grad(lambda x: pool.submit(np.sin, x).result())(1.0)


def test_threads_trace_at_the_same_time():
    everyone_is_tracing = threading.Barrier(4, timeout=30)

    def slope(power):
        def f(x):
            y = x**power
            everyone_is_tracing.wait()
            return y * x

        return (jit(grad(f)) if power % 2 else grad(f))(2.0)

    with ThreadPoolExecutor(4) as pool:
        close(tuple(pool.map(slope, range(1, 5))), (4, 12, 32, 80))


def test_a_value_is_computed_from_a_deep_graph_without_recursion():
    def f(x):
        y = x
        for _ in range(3000):
            y = y + x
        return y if y > 0 else -y

    close(funcarr.value_and_grad(f)(-1.0), (3001, -3001))


def test_a_tracer_has_no_attribute_that_xarray_takes_for_the_data():
    def f(x):
        assert not hasattr(x, "variable")
        return x * x

    assert funcarr.grad(f)(3.0) == 6
