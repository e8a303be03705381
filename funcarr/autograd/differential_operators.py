"""autograd's operators. `argnum` is the position of the argument to differentiate, or several."""

import inspect
from collections.abc import Callable

from funcarr import pytree
from funcarr.autograd import numpy as anp
from funcarr.autograd.black_boxes import Made, tape
from funcarr.autograd.namespaces import Function
from funcarr.autograd.values import conformed, leaves_like, to_numpy, with_float_arrays
from funcarr.autograd.vspaces import vspace
from funcarr.autograd.wrap_util import Argnum, unary_to_nary
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.pytree import PyTree
from funcarr.transforms import derivatives
from funcarr.transforms.checkpoint import checkpoint
from funcarr.transforms.jacobians import jacrev
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import as_leaf, as_positions

__all__ = [
    "checkpoint", "deriv", "elementwise_grad", "grad", "grad_and_aux", "grad_named", "hessian",
    "hessian_tensor_product", "hessian_vector_product", "holomorphic_grad", "jacobian",
    "make_ggnvp", "make_hvp", "make_jvp", "make_jvp_reversemode", "make_vjp", "multigrad_dict",
    "tensor_jacobian_product", "value_and_grad", "vector_jacobian_product",
]  # fmt: skip


def _in_reverse(
    operator: Callable[[Function, Argnum], Function], transform: Function, fun: Function,
    argnum: Argnum, finish: Function | None = None,
) -> Function:  # fmt: skip
    """One of funcarr's transforms of `finish(fun(...))`, which takes and gives NumPy's arrays."""
    finished = fun if finish is None else lambda *args, **kwargs: finish(fun(*args, **kwargs))
    transformed, positions = transform(finished, argnum), as_positions(argnum)

    @made_by(operator.__name__, fun, operator, fun, argnum)
    def differentiated(*args: PyTree, **kwargs: PyTree) -> PyTree:
        given, outer = list(args), tape.made
        for k in positions:
            if -len(args) <= k < len(args):  # or else the transform says what is wrong
                given[k] = with_float_arrays(args[k])
        tape.made = [] if outer is None else outer
        try:
            return to_numpy(transformed(*given, **kwargs))
        finally:
            tape.made = outer

    return differentiated


def _scalar(y: PyTree) -> PyTree:
    """The one real number in a result."""
    if isinstance(y, Array) and not y.type.shape and y.type.dtype.kind == "f":
        return y
    space = vspace(y)
    if space.size != 1 or space.iscomplex:
        advice = "Sum it, or use `jacobian`, `elementwise_grad` or `holomorphic_grad`."
        raise error(TypeError, f"a gradient needs one real number, not {space}. {advice}")
    return _total(y)


def _total(y: PyTree) -> PyTree:
    if vspace(y).iscomplex:
        raise error(TypeError, "this needs real results; for complex ones use `holomorphic_grad`")
    sums = [anp.sum(leaf) for leaf in pytree.flatten(y)[0]]
    return sum(sums[1:], sums[0])


def grad(fun: Function, argnum: Argnum = 0) -> Function:
    """The gradient of a function that gives one real number. It is typed like the argument."""
    return _in_reverse(grad, derivatives.grad, fun, argnum, _scalar)


def value_and_grad(fun: Function, argnum: Argnum = 0) -> Function:
    """Like `grad`, giving `(value, gradient)`, as `scipy.optimize.minimize(jac=True)` wants."""

    def transform(finished: Function, argnum: Argnum) -> Function:
        gradient = derivatives.grad(finished, argnum, has_aux=True)
        return lambda *args, **kwargs: gradient(*args, **kwargs)[::-1]

    return _in_reverse(value_and_grad, transform, fun, argnum, lambda y: (_scalar(y), y))


def grad_and_aux(fun: Function, argnum: Argnum = 0) -> Function:
    """For a function that gives `(result, aux)`: the gradient of the result's sum, and `aux`."""

    def finish(pair: tuple[PyTree, PyTree]) -> tuple[PyTree, PyTree]:
        result, aux = pair
        return _total(result), aux

    transform = lambda finished, argnum: derivatives.grad(finished, argnum, has_aux=True)
    return _in_reverse(grad_and_aux, transform, fun, argnum, finish)


def elementwise_grad(fun: Function, argnum: Argnum = 0) -> Function:
    """The gradient of the sum of the results, which for an elementwise function is its slope."""
    return _in_reverse(elementwise_grad, derivatives.grad, fun, argnum, _total)


def holomorphic_grad(fun: Function, argnum: Argnum = 0) -> Function:
    """The complex derivative of a holomorphic function that gives one number."""
    finish = lambda y: _scalar(anp.real(y))
    return _in_reverse(holomorphic_grad, derivatives.grad, fun, argnum, finish)


def jacobian(fun: Function, argnum: Argnum = 0) -> Function:
    """The Jacobian, whose shape is the result's followed by the argument's."""
    return _in_reverse(jacobian, jacrev, fun, argnum)


def hessian(fun: Function, argnum: Argnum = 0) -> Function:
    """The Jacobian of the Jacobian."""
    # Forward mode would be quicker, but a primitive seldom has a rule for it.
    return _in_reverse(hessian, lambda f, k: jacrev(jacrev(f, k), k), fun, argnum)


def grad_named(fun: Function, argname: str) -> Function:
    """`grad`, for the positional parameter of this name."""
    return grad(fun, list(inspect.signature(fun).parameters).index(argname))


def multigrad_dict(fun: Function) -> Function:
    """The gradients for all parameters, in a dict by their names."""
    signature = inspect.signature(fun)

    def of_named(arguments: dict[str, PyTree]) -> PyTree:
        bound = signature.bind_partial()
        bound.arguments.update(arguments)
        return fun(*bound.args, **bound.kwargs)

    def gradients(*args: PyTree, **kwargs: PyTree) -> PyTree:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return grad(of_named)(bound.arguments)

    return gradients


def _matcher(value: PyTree, role: str) -> Function:
    """A function that types a tangent or a cotangent exactly like this value."""
    leaves, structure = pytree.flatten(value)
    types = [as_leaf(x, "a derivative was asked of").type for x in leaves]
    return lambda given: structure.unflatten(
        conformed(x, type, role) for x, type in zip(leaves_like(given, structure), types)
    )


@unary_to_nary
def make_vjp(fun: Function, x: PyTree) -> tuple[Function, PyTree]:
    """A function of the arguments that gives `(vjp, value)`, where `vjp` takes a cotangent."""
    outer = tape.made
    made: list[Made] = [] if outer is None else outer
    tape.made = made
    try:
        value, pullback = derivatives.vjp(fun, x)
    finally:
        tape.made = outer
    matched = _matcher(value, "the cotangent")

    def vjp(g: PyTree, _kept: list[Made] = made) -> PyTree:
        return to_numpy(pullback(matched(g))[0])

    return vjp, to_numpy(value)


@unary_to_nary
def make_jvp(fun: Function, x: PyTree) -> Function:
    """A function of the arguments that gives `jvp`, where `jvp(tangent)` is `(value, slope)`."""
    matched = _matcher(x, "the tangent")
    return lambda v: to_numpy(derivatives.jvp(fun, (x,), (matched(v),)))


@unary_to_nary
def deriv(fun: Function, x: PyTree) -> PyTree:
    """The slope as all elements of the argument rise together, by forward mode."""
    return make_jvp(fun)(x)(vspace(x).ones())[1]


@unary_to_nary
def make_jvp_reversemode(fun: Function, x: PyTree) -> PyTree:
    """Like `make_jvp`, with no rules for forward mode. `jvp(tangent)` is the slope alone."""
    return _transposed(*make_vjp(fun)(x))


def _transposed(vjp: Function, value: PyTree) -> PyTree:
    return make_vjp(vjp)(vspace(value).zeros())[0]


@unary_to_nary
def make_hvp(fun: Function, x: PyTree) -> PyTree:
    """A function of the arguments that gives `(hvp, gradient)`, for many products at one point."""
    return make_vjp(grad(fun))(x)


def _half_square(y: PyTree) -> PyTree:
    return anp.sum(y**2, axis=-1) / 2


def make_ggnvp(f: Function, g: Function = _half_square, f_argnum: Argnum = 0) -> Function:
    """A function of the arguments that gives `v -> J.T @ H @ J @ v`, the Gauss-Newton product.

    `J` is the Jacobian of `f`, and `H` the Hessian of `g` at the value of `f`.
    """

    @unary_to_nary
    def make_ggnvp(fun: Function, x: PyTree) -> Function:
        vjp, value = make_vjp(fun)(x)
        jvp, (hvp, _) = _transposed(vjp, value), make_hvp(g)(value)
        return lambda v: vjp(hvp(jvp(v)))

    product: Function = make_ggnvp(f, f_argnum)
    return product


def hessian_tensor_product(fun: Function, argnum: Argnum = 0) -> Function:
    """A function of `(*args, tensor)` that gives the Hessian times the tensor."""
    return lambda *args, **kwargs: grad(_against(grad(fun, argnum), args[-1]), argnum)(
        *args[:-1], **kwargs
    )


def tensor_jacobian_product(fun: Function, argnum: Argnum = 0) -> Function:
    """A function of `(*args, tensor)` that gives the tensor times the Jacobian."""
    return lambda *args, **kwargs: jacobian(_against(fun, args[-1]), argnum)(*args[:-1], **kwargs)


def _against(fun: Function, tensor: PyTree) -> Function:
    """The function, with the first axes of its result contracted with all of the tensor's."""
    return lambda *args, **kwargs: anp.tensordot(tensor, fun(*args, **kwargs), anp.ndim(tensor))


hessian_vector_product, vector_jacobian_product = hessian_tensor_product, tensor_jacobian_product
