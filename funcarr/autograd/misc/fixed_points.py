"""Fixed points, differentiated without their iterations."""

from funcarr.autograd.differential_operators import make_vjp
from funcarr.autograd.extend import defvjp, primitive, vspace
from funcarr.autograd.namespaces import Function
from funcarr.pytree import PyTree

__all__ = ["fixed_point"]


@primitive
def fixed_point(f: Function, a: PyTree, x0: PyTree, distance: Function, tol: float) -> PyTree:
    """Apply `f(a)` from `x0` until the `distance` of a step is within `tol`.

    It has reverse derivatives in `a`, of any order.
    """
    step, x = f(a), x0
    while True:
        before, x = x, step(x)
        if not distance(x, before) > tol:
            return x


def _vjp(x: PyTree, f: Function, a: PyTree, _: PyTree, distance: Function, tol: float) -> Function:
    """The cotangent `u` of the step's result solves `u = g + u @ (d step / d x)`."""
    space = vspace(x)

    def adjoint_step(point: tuple[PyTree, PyTree, PyTree]) -> Function:
        a, x, g = point
        through_x = make_vjp(f(a))(x)[0]
        return lambda u: space.add(through_x(u), g)

    def vjp(g: PyTree) -> PyTree:
        u = fixed_point(adjoint_step, (a, x, g), space.zeros(), distance, tol)
        return make_vjp(lambda a: f(a)(x))(a)[0](u)

    return vjp


defvjp(fixed_point, None, _vjp, None)
