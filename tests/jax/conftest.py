"""These tests need JAX, so `make test-jax` runs them and `make test` does not."""

import os

import pytest

import funcarr.jax

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")


@pytest.fixture(scope="session")
def opaque_negative():
    """A primitive that only XLA can run, as its rule writes MLIR."""
    import jax
    from jax.extend.core import Primitive
    from jax.interpreters import ad, batching, mlir
    from jaxlib.mlir.dialects import stablehlo

    opaque = Primitive("opaque")
    opaque.def_impl(jax.jit(opaque.bind))
    opaque.def_abstract_eval(lambda x: x)
    ad.deflinear(opaque, lambda ct: [opaque.bind(ct)])
    batching.defvectorized(opaque)
    mlir.register_lowering(opaque, lambda _, x: [stablehlo.negate(x)])
    return opaque.bind


@pytest.fixture
def met():
    """Gives `(name, fallback)` for each program since the test began, or for those named."""
    start = len(funcarr.jax.report())

    def records(*names):
        found = funcarr.jax.report()[start:]
        return [(r.name, r.fallback) for r in found if r.name in names or not names]

    return records
