"""An error that sends the user to another function names the right one."""

import math

import pytest
import scipy.linalg
import scipy.ndimage
import scipy.special
import scipy.stats

import funcarr
import funcarr.numpy as np
from funcarr import TracerValueError, grad, jit, lax, vmap

X = np.array([1.0, 2.0, 4.0])


@pytest.mark.parametrize("transform", [jit, grad])
@pytest.mark.parametrize(
    "f, name",
    [
        (lambda x: scipy.special.logsumexp(x), "funcarr.scipy.special.logsumexp"),
        (lambda x: scipy.linalg.expm(np.diag(x)), "funcarr.scipy.linalg.expm"),
        (lambda x: scipy.stats.norm.logpdf(x), "funcarr.scipy.stats.norm.logpdf"),
        (lambda x: scipy.stats.gaussian_kde(x), "funcarr.scipy.stats.gaussian_kde"),
        (lambda x: scipy.ndimage.median_filter(x, 3), "funcarr.scipy"),
        (lambda x: math.erf(x[0]), "funcarr.scipy"),
        (lambda x: funcarr.scipy.optimize.minimize(np.sum, x), "funcarr.optim.lbfgs"),
    ],
)
def test_what_can_compute_on_a_tracer(transform, f, name):
    with pytest.raises(TracerValueError, match=f"`{name}`"):
        transform(f)(X)


@pytest.mark.parametrize(
    "f, way",
    [
        (jit(np.zeros), "static_argnums"),
        (lambda n: vmap(np.zeros)(n[None]), "in_axes"),
        (lambda n: lax.map(np.zeros, n[None]), "close over it"),
    ],
)
def test_how_to_keep_a_size_from_being_traced(f, way):
    with pytest.raises(TracerValueError, match=way):
        f(np.array(2))
