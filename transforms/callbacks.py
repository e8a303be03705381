"""`pure_callback` and `io_callback`: Python functions inside transformed code."""

import types
from collections.abc import Callable, Sequence

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array, scalar
from funcarr.core.errors import error
from funcarr.core.primitive import Primitive
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.pytree import PyTree
from funcarr.transforms.control import host
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.record import as_leaf, is_operand
from funcarr.transforms.shapes import type_of

_VMAP_METHODS = (
    "sequential", "sequential_unrolled", "expand_dims", "broadcast_all", "legacy_vectorized"
)  # fmt: skip


class _OnLeaves:
    """A function of pytrees as one of their arrays. It compares equal, so programs recur."""

    def __init__(self, callback: Callable[..., PyTree], arguments: PyTree, results: PyTree) -> None:
        self.callback = callback
        self.__name__ = getattr(callback, "__name__", type(callback).__name__)
        leaves, self.structure, key = pytree.flatten_with_key(arguments)
        self.is_array = list(map(is_operand, leaves))
        self.others = chosen(leaves, negated(self.is_array))
        described, self.result_structure = pytree.flatten(results)
        self.types = tuple(map(type_of, described))
        # Objects that are equal may keep their own state. A method is made anew at each mention.
        is_method = isinstance(callback, types.MethodType | types.BuiltinMethodType)
        self.key = (
            callback if is_method else id(callback),
            key,
            self.is_array,
            list(map(id, self.others)),
            self.result_structure,
            self.types,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _OnLeaves) and self.key == other.key

    def __hash__(self) -> int:
        return hash((self.__name__, self.types))

    def __call__(self, *arrays: NDArray) -> Sequence[NDArray]:
        args, kwargs = self.structure.unflatten(spread(arrays, self.is_array, self.others))
        returned = self.callback(*args, **kwargs)
        if not self.types:
            return [np.array(True)]
        leaves, structure = pytree.flatten(returned)
        if structure != self.result_structure:
            message = (
                f"the callback `{self.__name__}` returned {structure}, not {self.result_structure}"
            )
            raise error(TypeError, message)
        return list(map(self._checked, leaves, self.types))

    def _checked(self, value: object, type: ArrayType) -> NDArray:
        is_number = (
            isinstance(value, int | float) and np.result_type(value, type.dtype) == type.dtype
        )
        array = np.array(value, type.dtype if is_number else None)
        if (found := ArrayType(array.shape, array.dtype)) != type:
            raise error(
                TypeError, f"the callback `{self.__name__}` returned {found}, but promised {type}"
            )
        return array


def _call(
    primitive: Primitive[list[Array]],
    callback: Callable[..., PyTree],
    results: PyTree,
    arguments: PyTree,
) -> PyTree:
    function = _OnLeaves(callback, arguments, results)
    operands = [
        as_leaf(x, "a callback got")
        for x in chosen(pytree.flatten(arguments)[0], function.is_array)
    ]
    outputs = primitive(
        scalar(True, BOOL), *operands, host=host.HostFunction(function, function.types or host.DONE)
    )
    return function.result_structure.unflatten(outputs[: len(function.types)])


def pure_callback(
    callback: Callable[..., PyTree],
    result_shape_dtypes: PyTree,
    *args: PyTree,
    vmap_method: str | None = None,
    **kwargs: PyTree,
) -> PyTree:
    """Call a Python function of NumPy arrays, also under `jit`. It may be skipped or repeated.

    Args:
        callback: The function. It gets copies of the arrays.
        result_shape_dtypes: A pytree like its result, of anything with a shape and a dtype.
        vmap_method: Under `vmap` it is called for one example after another. JAX's other methods
            promise the same results, and are taken to mean this.

    >>> import funcarr, funcarr.numpy as np, scipy.special
    >>> funcarr.jit(lambda x: funcarr.pure_callback(scipy.special.cbrt, x, x))(np.array([8.0]))
    Array([2.], dtype=float64)
    """
    if vmap_method is not None and vmap_method not in _VMAP_METHODS:
        raise error(ValueError, f"`vmap_method` must be in {_VMAP_METHODS}, not {vmap_method!r}")
    return _call(host.pure_callback, callback, result_shape_dtypes, (args, kwargs))


def io_callback(
    callback: Callable[..., PyTree],
    result_shape_dtypes: PyTree,
    *args: PyTree,
    ordered: bool = True,
    **kwargs: PyTree,
) -> PyTree:
    """Like `pure_callback`, for a function with effects: it runs exactly once, and always in order.

    Its result, which may be None, counts as a constant in derivatives.
    """
    return call_in_order(callback, result_shape_dtypes, args, kwargs)


def call_in_order(
    callback: Callable[..., PyTree],
    results: PyTree,
    args: tuple[PyTree, ...],
    kwargs: dict[str, PyTree],
) -> PyTree:
    """`io_callback` with its arguments packed, so that any keyword is free for the user."""
    return _call(host.effect, callback, results, (args, kwargs))
