"""Every primitive's rules, tested at the samples that it declares, so none can lack tests."""

import contextlib
import functools
import importlib
import itertools
import pkgutil

import numpy as np
import pytest

import funcarr
from funcarr import primitives
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType, is_inexact
from funcarr.primitives import kinds
from funcarr.test_util import check_grads
from funcarr.transforms import control, known
from funcarr.transforms.runner import call

EXACT = {"add", "subtract", "multiply", "divide", "sqrt", "negative", "convert", "select"}


def declared_primitives():
    """All but `call`, which is inlined before any rule runs."""
    modules = [primitives, known] + [
        importlib.import_module(found.name)
        for package in (primitives, control)
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ]
    found = {x for module in modules for x in vars(module).values() if isinstance(x, Primitive)}
    return sorted(found - {call}, key=str)


PRIMITIVES = declared_primitives()


def for_each(keep=lambda primitive: True):
    return pytest.mark.parametrize("primitive", list(filter(keep, PRIMITIVES)), ids=str)


@functools.cache
def samples(primitive, seed=0):
    return primitive.samples(np.random.default_rng(seed))


def as_list(primitive, result):
    return list(result) if primitive.multiple_results else [result]


def function(primitive, params):
    return lambda *operands: as_list(primitive, primitive(*operands, **params))


def reference(primitive, operands, params):
    with np.errstate(all="ignore"):
        return list(map(np.asarray, as_list(primitive, primitive.evaluate(*operands, **params))))


def type_of(x):
    return ArrayType(x.shape, x.dtype)


def describe(operands, params):
    return f"at {list(map(type_of, operands))} with {params}"


def epsilon(dtype):
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)


def assert_same(results, wanted, where, exact=False):
    for got, want in zip(map(np.asarray, results), wanted, strict=True):
        assert type_of(got) == type_of(want), where
        if exact or not is_inexact(want.dtype):
            assert got.tobytes() == want.tobytes(), f"{got} is not {want} {where}"
            continue
        rtol = epsilon(want.dtype) * (4 if want.itemsize == 2 else 256)
        got, want = got.astype(complex), want.astype(complex)
        scale = np.max(abs(want), initial=0, where=np.isfinite(want))
        np.testing.assert_allclose(got, want, rtol, rtol * scale / 8, err_msg=where)


def random_like(rng, x):
    if not is_inexact(x.dtype):
        return np.zeros(x.shape, x.dtype)
    real, imaginary = rng.normal(size=(2, *x.shape))
    return np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real).astype(x.dtype)


def assert_adjoint(cotangents, results, pulled_back, arguments, where):
    """<ct, A x> equals <A^T ct, x>."""
    sides = [list(zip(cotangents, results, strict=True)), list(zip(pulled_back, arguments))]
    left, right = (
        np.concatenate(
            [[], *(np.real(np.asarray(a, complex) * np.asarray(b)).ravel() for a, b in s)]
        )
        for s in sides
    )
    precision = max(epsilon(x.dtype) for x in [*results, *arguments] if is_inexact(x.dtype))
    limit = 64 * precision * (abs(left).sum() + abs(right).sum())
    assert abs(left.sum() - right.sum()) <= limit, where


def has_jvp(primitive):
    return bool(primitive.jvp or primitive.joint_jvp)


def inexact_samples(primitive):
    return [s for s in samples(primitive) if any(is_inexact(x.dtype) for x in s.operands)]


def precise_samples(primitive):
    """Finite differences say little in single precision."""
    found = inexact_samples(primitive)
    return [s for s in found if any(x.dtype.char in "dD" for x in s.operands)] or found


def subsets(count):
    """Flags for all operands, for each alone, and for all but each."""
    alone = [tuple(k == chosen for k in range(count)) for chosen in range(count)]
    others = [tuple(not flag for flag in flags) for flags in alone]
    return [flags for flags in dict.fromkeys([(True,) * count, *alone, *others]) if any(flags)]


def of_chosen(f, operands, flags):
    """`f` as a function of the flagged operands, and those."""
    operands = funcarr.device_put(list(operands))

    def partial(*chosen):
        chosen = iter(chosen)
        return f(*(next(chosen) if flag else x for x, flag in zip(operands, flags)))

    return partial, list(itertools.compress(operands, flags))


def moving_subsets(operands):
    inexact = [is_inexact(x.dtype) for x in operands]
    found = (tuple(map(min, flags, inexact)) for flags in subsets(len(operands)))
    return [flags for flags in dict.fromkeys(found) if any(flags)]


@contextlib.contextmanager
def unless_it_declines():
    """A rule may refuse some operands, such as the order of a Bessel function, if it says so."""
    try:
        yield
    except NotImplementedError as refusal:
        if "has no derivative in" not in str(refusal):
            raise


def most_differentiable(f, operands):
    for flags in sorted(moving_subsets(operands), key=sum, reverse=True):
        partial, point = of_chosen(f, operands, flags)
        with unless_it_declines():
            funcarr.jvp(partial, point, point)
            return partial, point
    raise AssertionError("it declines every derivative")


def test_names_are_unique_and_every_kind_is_found():
    assert len({primitive.name for primitive in PRIMITIVES}) == len(PRIMITIVES)
    assert set(map(kinds.of, PRIMITIVES)) == set(kinds.ALL)


@for_each()
def test_type_rule_matches_evaluation(primitive):
    assert samples(primitive)
    for operands, params in samples(primitive):
        copies = [x.copy() for x in operands]
        results = reference(primitive, copies, params)
        types = as_list(primitive, primitive.type_rule(*map(type_of, operands), **params))
        assert list(map(type_of, results)) == types, describe(operands, params)
        assert_same(copies, operands, "the operands changed", exact=True)


@for_each(lambda primitive: has_jvp(primitive) and inexact_samples(primitive))
def test_jvp_matches_finite_differences(primitive):
    modes = ["fwd", "rev"]
    for operands, params in precise_samples(primitive):
        order = 2
        for flags in moving_subsets(operands):
            f, point = of_chosen(function(primitive, params), operands, flags)
            with unless_it_declines():
                check_grads(f, point, 1, modes)
                if order == 2:
                    check_grads(f, point, 2, modes)
                    order = 1  # enough for the remaining, smaller sets of operands
        assert order == 1, f"no second derivative {describe(operands, params)}"


@for_each(lambda primitive: not has_jvp(primitive) and inexact_samples(primitive))
def test_without_a_jvp_differentiating_raises(primitive):
    operands, params = inexact_samples(primitive)[0]
    with pytest.raises(NotImplementedError, match=f"{primitive} has no derivative"):
        funcarr.vjp(function(primitive, params), *operands)


@for_each(lambda x: has_jvp(x) and inexact_samples(x))
def test_reverse_mode_is_the_adjoint_of_forward_mode(primitive):
    rng = np.random.default_rng(1)
    for operands, params in inexact_samples(primitive):
        f, point = most_differentiable(function(primitive, params), operands)
        tangents, where = [random_like(rng, x) for x in point], describe(operands, params)
        results, pushed = funcarr.jvp(f, point, tangents)
        assert_same(results, reference(primitive, operands, params), where)
        assert list(map(type_of, pushed)) == list(map(type_of, results)), where
        cotangents = [random_like(rng, y) for y in results]
        pulled = funcarr.vjp(f, *point)[1](cotangents)
        assert list(map(type_of, pulled)) == list(map(type_of, point)), where
        assert_adjoint(cotangents, pushed, pulled, tangents, where)


def is_linear_in(primitive, operands, params, flags):
    scaled = [x * x.dtype.type(-2) if flag else x for x, flag in zip(operands, flags)]
    pairs = zip(reference(primitive, scaled, params), reference(primitive, operands, params))
    return all(is_inexact(y.dtype) and np.allclose(z, -2.0 * y, 1e-4, 0) for z, y in pairs)


@for_each(lambda primitive: primitive.transpose and not isinstance(primitive, kinds.Control))
def test_transpose_satisfies_the_inner_product_identity(primitive):
    rng, checked = np.random.default_rng(2), 0
    for operands, params in inexact_samples(primitive):
        if isinstance(primitive, kinds.Elementwise) and len({x.shape for x in operands}) > 1:
            continue  # summing a scalar's cotangent is the transform's job, tested above
        results = reference(primitive, operands, params)
        for flags in moving_subsets(operands):
            if not is_linear_in(primitive, operands, params, flags):
                continue
            cotangents = funcarr.device_put([random_like(rng, y) for y in results])
            given = [type_of(x) if f else funcarr.device_put(x) for x, f in zip(operands, flags)]
            seed = cotangents if primitive.multiple_results else cotangents[0]
            pulled = list(itertools.compress(primitive.transpose(seed, *given, **params), flags))
            linear, where = list(itertools.compress(operands, flags)), describe(operands, params)
            assert list(map(type_of, pulled)) == list(map(type_of, linear)), where
            assert_adjoint(cotangents, results, pulled, linear, where)
            checked += 1
    assert checked, "it has a transpose rule, but is linear at none of its samples"


@for_each(lambda primitive: not isinstance(primitive, kinds.Source))
def test_batching_matches_a_loop(primitive):
    draws = [samples(primitive, seed) for seed in range(3)]
    for k, (operands, params) in enumerate(draws[0]):
        layout = list(map(type_of, operands))
        examples = [draw[k].operands for draw in draws]
        examples = [x if list(map(type_of, x)) == layout else operands for x in examples]
        stacks = [np.stack(column) for column in zip(*examples)]
        for flags in subsets(len(operands)):
            mixed = [[x[j] if f else x[0] for x, f in zip(stacks, flags)] for j in range(3)]
            looped = zip(*(reference(primitive, list(map(np.asarray, x)), params) for x in mixed))
            partial, _ = of_chosen(function(primitive, params), operands, flags)
            results = funcarr.vmap(partial)(*itertools.compress(stacks, flags))
            where = f"batched {flags} {describe(operands, params)}"
            assert_same(results, list(map(np.stack, looped)), where)


@for_each(lambda primitive: primitive.expand)
def test_expansion_matches_evaluation(primitive):
    for operands, params in samples(primitive):
        expanded = primitive.expand(*funcarr.device_put(list(operands)), **params)
        if expanded is not NotImplemented:
            wanted = reference(primitive, operands, params)
            assert_same(as_list(primitive, expanded), wanted, describe(operands, params))


@pytest.mark.parametrize("backend", ["numpy", "cpu"])
@for_each()
def test_back_end_matches_numpy(primitive, backend):
    cases = samples(primitive)

    def all_samples(*groups):
        return [function(primitive, s.params)(*group) for s, group in zip(cases, groups)]

    found = funcarr.jit(all_samples, backend=backend)(*(s.operands for s in cases))
    for results, (operands, params) in zip(found, cases, strict=True):
        is_real = all(x.dtype.kind != "c" for x in operands)
        exact = (primitive.name in EXACT and is_real) or isinstance(primitive, kinds.ONLY_MOVE)
        wanted = reference(primitive, operands, params)
        assert_same(results, wanted, describe(operands, params), exact or backend == "numpy")
