"""Programs whose derivatives go through rules and loops of their own, for other targets to run."""

import numpy as np

import funcarr
import funcarr.numpy as xp
from funcarr import lax
from funcarr.scipy.integrate import odeint
from funcarr.scipy.sparse.linalg import cg

X = np.array([0.7, 1.3, 2.1])
MATRIX = np.array([[4.0, 1, 0], [1, 3, 0.5], [0, 0.5, 2]])


def custom_jvp(x):
    f = funcarr.custom_jvp(xp.sin)
    f.defjvp(lambda primals, tangents: (f(*primals), 3 * primals[0] * tangents[0]))
    return f(x).sum()


def custom_vjp(x):
    f = funcarr.custom_vjp(xp.exp)
    f.defvjp(lambda x: (xp.exp(x), x), lambda x, g: (xp.clip(g * x, 0, 1),))
    return f(x).sum()


def checkpoint(x):
    return funcarr.checkpoint(lambda x: xp.tanh(MATRIX @ xp.sin(x)))(x).sum()


def while_loop(x):
    return lax.while_loop(lambda y: y.sum() < 20, lambda y: y * 1.1 + xp.sin(y) ** 2, x).sum()


def root(x):
    def newton(f, y):
        return lax.fori_loop(0, 9, lambda _, y: y - f(y) / (2 * y), y)

    start = xp.ones(3)
    return lax.custom_root(lambda y: y * y - x, start, newton, lambda g, y: y / g(start)).sum()


def conjugate_gradients(x):
    return cg(lambda v: MATRIX @ v + x * v, x, tol=1e-14)[0].sum()


def ode(x):
    return odeint(lambda y, t, k: -k * y, xp.ones(3), xp.array([0.0, 0.5]), x)[-1].sum()


def eigenvector_curvature(x):
    component = lambda x: xp.linalg.eigh(MATRIX + xp.diag(x))[1][0, 0] ** 2
    return funcarr.grad(component)(x)[0]


WITHOUT_FACTORISATIONS = [
    custom_jvp, custom_vjp, checkpoint, while_loop, root, conjugate_gradients, ode,
]  # fmt: skip
COMPOSITES = [*WITHOUT_FACTORISATIONS, eigenvector_curvature]
