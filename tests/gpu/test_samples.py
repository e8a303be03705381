"""Every primitive's samples, compiled for the GPU and through each of CUDA's libraries."""

import numpy as np
import pytest

from funcarr import primitives as p
from funcarr.backends.cuda import blas, driver, library
from funcarr.core.primitive import sample
from tests import test_primitives as common


def up_to_freedom(primitive, params, results):
    """Without what a library may choose: the bases of eigenspaces, and an unused triangle."""
    if primitive is p.potrf:
        return [np.tril(results[0]), results[1]]
    if primitive in (p.eigh, p.syevd) and params["vectors"]:
        w, v = results[:2]
        return [w, v.conj().mT @ v + 1, (v * w[..., None, :]) @ v.conj().mT, *results[2:]]
    if primitive is p.eigh_subset and params["vectors"]:
        w, v = results
        return [w, v @ v.conj().mT]
    if primitive in (p.svd, p.gesdd):
        u, s, vh = results[:3]
        k = s.shape[-1]
        product = (u[..., :k] * s[..., None, :]) @ vh[..., :k, :]
        return [s, product, u.conj().mT @ u + 1, vh @ vh.conj().mT + 1, *results[3:]]
    return results


def assert_matches(primitive, case, results):
    is_real = all(x.dtype.kind != "c" for x in case.operands)
    exact = (primitive.name in common.EXACT and is_real) or isinstance(
        primitive, common.kinds.ONLY_MOVE
    )
    sides = results, common.reference(primitive, *case)
    comparable = [up_to_freedom(primitive, case.params, side) for side in sides]
    common.assert_same(*comparable, common.describe(*case), exact)


@common.for_each()
def test_compiled(gpu, primitive):
    cases = common.samples(primitive)
    counts = [len(common.reference(primitive, *case)) for case in cases]

    def all_samples(*groups):
        return [common.function(primitive, s.params)(*group) for s, group in zip(cases, groups)]

    for found in gpu.results(all_samples, *(s.operands for s in cases)):
        for case, count in zip(cases, counts):
            assert_matches(primitive, case, found[:count])
            del found[:count]


def evaluated(primitive, case):
    """Straight through the driver, at an offset, since the compiler keeps small cases inline."""
    gpu, offset = driver.driver(0), 64
    place = lambda type: (gpu.allocate(offset + type.nbytes), offset, type)
    operands = [place(common.type_of(x)) for x in case.operands]
    for (memory, *_), x in zip(operands, case.operands):
        gpu.write(memory, x.copy(), offset)
    results = [place(common.type_of(x)) for x in common.reference(primitive, *case)]
    gpu.evaluate(primitive, case.params, operands, results)
    read = lambda places: [gpu.read(memory, type, offset) for memory, _, type in places]
    common.assert_same(read(operands), case.operands, "the operands changed", exact=True)
    return read(results)


@pytest.mark.parametrize("primitive", blas.ROUTINES | library.ROUTINES, ids=str)
def test_library_routine(gpu, primitive):
    for case in common.samples(primitive):
        gpu.calls.clear()
        assert_matches(primitive, case, evaluated(primitive, case))
        arrays = len(case.operands) + len(common.reference(primitive, *case))
        assert gpu.calls["read"] == arrays, "it went through the host"


NAN = float("nan")
AWKWARD = {
    "negative NaN": (p.sort, sample([2, -NAN, -np.inf, NAN, 1.0])),
    "ties": (p.argsort, sample(np.array([0.0, -NAN, -0.0, NAN, 0.0, -1], "f4"))),
    "half precision": (p.sort, sample(np.array([[2, NAN, -1], [3, 1, 2]], "f2"))),
    "empty": (p.sort, sample(np.zeros((2, 0)))),
    "not finite": (p.singular_values, sample([[[1, NAN], [0, 1]], [[3, 0], [0, 2.0]]])),
    "infinite filter": (p.convolve, sample([1.0, 2, 3, 4], [1, np.inf], kept=range(5))),
    "singular": (p.getrf, sample(np.ones((3, 3)))),
    "large batch": (p.getrf, sample(np.random.default_rng(0).normal(size=(5, 6, 6)))),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_operands(gpu, name):
    assert_matches(*AWKWARD[name], evaluated(*AWKWARD[name]))
