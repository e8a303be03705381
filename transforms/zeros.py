"""What a custom rule with `symbolic_zeros` is given in the place of arrays."""

from dataclasses import dataclass

from funcarr import primitives as p
from funcarr import pytree
from funcarr.pytree import PyTree
from funcarr.transforms.shapes import ShapeDtypeStruct, type_of


class SymbolicZero(ShapeDtypeStruct):
    """A tangent or a cotangent that is known to be zero. It has the shape and dtype of `aval`."""

    def __init__(self, aval: object) -> None:
        super().__init__(*type_of(aval))

    @property
    def aval(self) -> ShapeDtypeStruct:
        """Its type."""
        return ShapeDtypeStruct(*self.type)

    def __repr__(self) -> str:
        return f"SymbolicZero({self.type})"


@dataclass
class CustomVJPPrimal:
    """A leaf of a forward rule's arguments, and whether the derivative is taken in it."""

    value: PyTree
    perturbed: bool


def instantiated(tree: PyTree) -> PyTree:
    """The tree with an array for each `SymbolicZero`."""
    leaves, structure = pytree.flatten(tree)
    return structure.unflatten(p.zeros(x.type) if type(x) is SymbolicZero else x for x in leaves)


def marked(primals: PyTree, tangents: PyTree) -> PyTree:
    """The tree with each leaf as a `CustomVJPPrimal`."""
    leaves, structure = pytree.flatten(primals)
    moves = (not isinstance(t, SymbolicZero | None) for t in structure.flatten_up_to(tangents))
    return structure.unflatten(map(CustomVJPPrimal, leaves, moves))
