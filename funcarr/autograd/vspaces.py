"""The vector space that a nest of arrays lies in."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from funcarr import pytree
from funcarr.autograd import numpy as anp
from funcarr.autograd.values import leaves_like
from funcarr.core.errors import error
from funcarr.core.types import DType, Shape
from funcarr.pytree import PyTree
from funcarr.transforms.record import is_operand


class VSpace:
    """All values with the structure, shapes and dtypes of one. It is a space over the reals."""

    def __init__(self, value: PyTree) -> None:
        leaves, self._structure = pytree.flatten(value)
        if not all(map(is_operand, leaves)):
            raise error(TypeError, f"{value!r} is not made of arrays, so it is in no vector space")
        self._types = [(np.shape(x), np.result_type(x)) for x in leaves]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, VSpace) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"VSpace({self._filled(f'{dtype}{list(shape)}' for shape, dtype in self._types)})"

    @property
    def shape(self) -> PyTree:
        return self._filled(shape for shape, _ in self._types)

    @property
    def dtype(self) -> PyTree:
        return self._filled(dtype for _, dtype in self._types)

    @property
    def ndim(self) -> PyTree:
        return self._filled(len(shape) for shape, _ in self._types)

    @property
    def iscomplex(self) -> bool:
        return any(dtype.kind == "c" for _, dtype in self._types)

    @property
    def size(self) -> int:
        """Its dimension, in which a complex number counts twice."""
        return sum(int(np.prod(shape)) * len(_units(dtype)) for shape, dtype in self._types)

    def zeros(self) -> PyTree:
        return self._drawn(np.zeros)

    def ones(self) -> PyTree:
        """The sum of the basis, so a complex element is `1 + 1j`."""
        return self._drawn(np.ones)

    def randn(self) -> PyTree:
        """A draw from NumPy's global generator."""
        return self._drawn(np.random.standard_normal)

    def standard_basis(self) -> Iterator[PyTree]:
        for k, (shape, dtype) in enumerate(self._types):
            for index in np.ndindex(shape):
                for unit in _units(dtype):
                    leaves = [np.zeros(*type) for type in self._types]
                    leaves[k][index] = unit
                    yield self._filled(leaves)

    def add(self, x: PyTree, y: PyTree) -> PyTree:
        return self._filled(self._each(anp.add, x, y))

    def mut_add(self, x: PyTree, y: PyTree) -> PyTree:
        """`add`, where `x` may be None for zero."""
        return self.add(self.zeros() if x is None else x, y)

    def scalar_mul(self, x: PyTree, a: PyTree) -> PyTree:
        return self._filled(self._each(lambda leaf: leaf * a, x))

    def inner_prod(self, x: PyTree, y: PyTree) -> PyTree:
        return sum(self._each(lambda a, b: anp.real(anp.vdot(a, b)), x, y))

    def covector(self, x: PyTree) -> PyTree:
        return self._filled(self._each(anp.conj, x))

    def _each(self, function: Callable[..., PyTree], *trees: PyTree) -> Iterator[PyTree]:
        return map(function, *(leaves_like(tree, self._structure) for tree in trees))

    def _filled(self, leaves: Iterable[object]) -> PyTree:
        return self._structure.unflatten(leaves)

    def _drawn(self, draw: Callable[[Shape], PyTree]) -> PyTree:
        return self._filled(
            np.array(sum(unit * draw(shape) for unit in _units(dtype)), dtype)
            for shape, dtype in self._types
        )


def _units(dtype: DType) -> tuple[complex, ...]:
    return (1, 1j) if dtype.kind == "c" else (1,)


def vspace(value: PyTree) -> VSpace:
    """The space of an array, or of lists, tuples and dicts of them."""
    return VSpace(value)
