"""`jit` and `make_jaxpr`: static arguments, cache keys, cache lifetimes and refusals."""

import collections
import copy
import dataclasses
import decimal
import functools
import gc
import pickle
import types
import weakref

import numpy
import pandas
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import TracerValueError, grad, jit, make_jaxpr
from funcarr.transforms import runner
from tests.checks import close, refused

X = numpy.array([1.0, 2.0, 3.0])
BACKENDS = pytest.mark.parametrize("backend", ["numpy", "cpu"])
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Options:
    scale: object


def count_traces(calls, **options):
    """How often a function is traced when it is called with each argument, twice over."""
    traces = []
    f = jit(lambda x: traces.append(x), backend="numpy", **options)
    for argument in [*calls, *calls]:
        f(argument)
    return len(traces)


def repeated(x, times=2, *, op="add"):
    return functools.reduce(getattr(np, op), [x] * times)


@BACKENDS
def test_pytrees_in_and_out(backend):
    f = jit(lambda p, *, k: {"z": Point(p.y * k, None), "a": (p.x, p.x, 7)}, backend=backend)
    found = f(Point(X, 2), k=1.5)
    close(found, {"z": Point(3, None), "a": (X, X, 7)})
    assert list(found) == ["z", "a"]


@pytest.mark.parametrize(
    "options",
    [
        {"static_argnums": 1, "static_argnames": "op"},
        {"static_argnums": [-1], "static_argnames": "op"},
        {"static_argnames": ("times", "op")},
    ],
)
def test_static_arguments_by_position_or_name(options):
    f = jit(**options)(repeated)
    close(f(X, 3), 3 * X)
    close(f(X, times=3, op="multiply"), X**3)
    close(f(x=X, times=3), 3 * X)
    close(f(X), 2 * X)


def test_static_arguments_among_varargs():
    f = jit(lambda *args: args[0] * len(args[-1]), static_argnums=-1)
    close(f(X, 1.0, "ab"), 2 * X)


def test_methods():
    class Model:
        scale = 3

        @functools.partial(jit, static_argnums=0)
        def apply(self, x):
            return self.scale * x

    close(Model().apply(X), 3 * X)


@jit
def doubled(x):
    return 2 * x


def test_jitted_functions_can_be_pickled_and_copied():
    for f in (doubled, jit(repeated, static_argnames="times")):
        close(f(X), 2 * X)
        close(pickle.loads(pickle.dumps(f))(X), 2 * X)
        close(copy.deepcopy(f)(X), 2 * X)


def test_values_do_not_retrace():
    assert count_traces([X, X + 1, np.asarray(X), X[::-1], pandas.Series(X)]) == 1
    assert count_traces([1.0, -0.0, numpy.nan]) == 1


def test_types_and_structures_retrace():
    calls = [1, 1.0, True, 1j, numpy.float64(1), numpy.float32(1), X, X[:2], [X], (X,), None]
    calls += [(X, X), Point(X, X), {"a": X, "b": X}, {"b": X, "a": X}, {1: X}, {1.0: X}, {True: X}]
    assert count_traces(calls) == len(calls)


def test_static_arguments_are_keyed_by_type_and_bits():
    atoms = [1, 1.0, True, 0.0, -0.0, 0j, numpy.float32(1), numpy.int64(1), "1", None]
    wrappers = [lambda x: x, lambda x: ((x,),), lambda x: frozenset([x]), Options]
    calls = [wrap(x) for wrap in wrappers for x in atoms]
    assert count_traces(calls, static_argnums=0) == len(calls)
    assert count_traces([float("nan"), float("nan")], static_argnums=0) == 1


def test_the_cache_is_bounded():
    assert count_traces(range(300), static_argnums=0) == 600
    for n in range(runner._derived.capacity + 10):
        grad(np.sum)(numpy.ones(n))
    assert len(runner._derived) <= runner._derived.capacity


@pytest.mark.parametrize(
    "transform", [jit, grad, lambda f: jit(grad(f)), lambda f: grad(jit(f)), funcarr.hessian]
)
def test_caches_are_freed_with_their_function(transform):
    def use():
        data = np.arange(1000.0)
        f = lambda x: funcarr.lax.fori_loop(0, 2, lambda i, v: np.sum(np.sin(v * data)), x)
        transform(f)(1.0)
        return weakref.ref(f), weakref.ref(data), weakref.ref(data.buffer)

    references = use()
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_arguments_and_results_are_not_kept():
    f, x = jit(np.sin), np.arange(1000.0)
    references = weakref.ref(x.buffer), weakref.ref(f(x))
    del x
    gc.collect()
    assert [reference() for reference in references] == [None] * 2


def test_a_closure_over_a_tracer_is_not_cached():
    box = []
    f = jit(lambda x: x * box[-1])
    for k in (2.0, 3.0):
        close(funcarr.value_and_grad(lambda w: box.append(w) or f(w))(k), (k * k, 2 * k))


@BACKENDS
def test_numpy_arguments_and_closures_are_never_shared(backend):
    source = numpy.arange(100.0)
    f = jit(lambda x: (x, x[::2], x.reshape(10, 10), np.asarray(source)), backend=backend)
    results = f(source)
    source[:] = -1
    want = numpy.arange(100.0)
    close(results, (want, want[::2], want.reshape(10, 10), want))


def test_a_failed_trace_leaves_nothing_behind():
    f = jit(lambda x: x + X)
    with refused(ValueError, "(2,)", "(3,)"):
        f(X[:2])
    close(np.sin(0.0), 0)
    close(f(X), 2 * X)


def test_python_control_flow_on_a_traced_value():
    with refused(TracerValueError, "`if`", "bool[]", "`jit`", "lax.cond", "static_argnums"):
        jit(lambda x: x if x > 0 else -x)(1.0)
    with refused(TracerValueError, "`jit`", "while_loop"):
        jit(grad(lambda x: x if x > 0 else -x))(1.0)
    with refused(TracerValueError, "int64[]", "static_argnums"):
        jit(lambda n: np.zeros(n))(3)
    with refused(TracerValueError, "bool[3]"):
        jit(lambda x: x[x > 0])(X)


def test_values_that_follow_from_constants_are_known_while_tracing():
    close(jit(lambda x: x.reshape(int(np.prod(np.array(x.shape)))))(numpy.ones((2, 2))), [1] * 4)


def test_bad_arguments_and_options():
    with refused(TypeError, "str", "static_argnums"):
        jit(repeated)(X, op="add")
    with refused(TypeError, "static_argnums"):
        jit(np.astype)(X, numpy.float32)
    with refused(TypeError, "hashable", "list"):
        jit(repeated, static_argnums=1)(X, [2])
    with refused(TypeError, "returned a str"):
        jit(lambda: "text")()
    with refused(ValueError, "'tmies'"):
        jit(repeated, static_argnames="tmies")
    with refused(ValueError, "5"):
        jit(repeated, static_argnums=5)
    with refused(ValueError, "'tpu'", "'cpu'"):
        jit(repeated, backend="tpu")


def test_make_jaxpr_is_typed_and_printable():
    def f(x, n):
        np.cos(x)  # unused
        return funcarr.lax.scan(lambda c, v: (c + v, c), x[0], x[:n])[0]

    program = make_jaxpr(f, static_argnums=1)(X.astype("f4"), 2)
    assert list(map(str, program.input_types + program.output_types)) == ["float32[3]", "float32[]"]
    assert "= scan(" in str(program)
    assert "float32[] = add(" in str(program)
    assert "cos" not in str(program)
    assert program == make_jaxpr(f, static_argnums=1)(X.astype("f4") + 1, 2)


def test_named_tuples_and_strided_arrays_on_repeated_calls():
    Pair = collections.namedtuple("Pair", "first second")
    swap = jit(lambda pair: [Pair(pair.second, {"twice": 2 * pair.first})])
    x = np.arange(6.0).reshape(2, 3).T
    for _ in range(3):
        (found,) = swap(Pair(x, np.ones(3)))
        assert type(found) is Pair
        close(found, Pair([1, 1, 1], {"twice": [[0, 6], [2, 8], [4, 10]]}))


def test_a_static_argument_that_has_changed_is_compiled_again():
    @dataclasses.dataclass(unsafe_hash=True)
    class Options:
        scale: float

    options, f = Options(2.0), jit(lambda x, o: x * o[0].scale, static_argnums=1)
    static = (options,)
    for scale in (2.0, 2.0, 3.0, 3.0, 2.0):
        options.scale = scale
        close(f(1.0, static), scale)


class Tolerance:
    def __init__(self, value):
        self.value = value

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return hash(self.value)

    def __getstate__(self):
        return {}


@pytest.mark.parametrize(
    "first, second",
    [
        (decimal.Decimal("0"), decimal.Decimal("-0")),
        (range(1), range(0, 3, 5)),
        (numpy.datetime64(1, "D"), numpy.datetime64(1, "h")),
        (Tolerance(1), Tolerance(1.0)),
    ],
)
def test_static_values_that_python_calls_equal_are_told_apart(first, second):
    f = jit(lambda x, static: x * len(repr(getattr(static, "value", static))), static_argnums=1)
    for value in (first, second):
        close(f(1.0, value), f.__wrapped__(1.0, value))


@pytest.mark.parametrize("data", [{1}, numpy.ones(2), bytearray(b"a"), types.SimpleNamespace(a=1)])
def test_a_change_to_static_data_is_seen(data):
    @dataclasses.dataclass
    class Layer:
        data: object = funcarr.tree.static()

    def size(layer):
        return len(repr(layer.data))

    changes = {set: lambda x: x.add(22), numpy.ndarray: lambda x: x.fill(10)}
    changes |= {
        bytearray: lambda x: x.extend(b"b"),
        types.SimpleNamespace: lambda x: vars(x).update(b=2),
    }
    f, layer = jit(size), Layer(data)
    close(f(layer), size(layer))
    changes[type(data)](data)
    close(f(layer), size(layer))
