"""What custom rules with `symbolic_zeros` work with. The decorators are here too."""

from funcarr import primitives as p
from funcarr import tree
from funcarr.pytree import PyTree
from funcarr.transforms.conversion import closure_convert as closure_convert
from funcarr.transforms.custom import custom_gradient as custom_gradient
from funcarr.transforms.custom import custom_jvp as custom_jvp
from funcarr.transforms.custom import custom_vjp as custom_vjp
from funcarr.transforms.shapes import type_of
from funcarr.transforms.zeros import CustomVJPPrimal, SymbolicZero

__all__ = ["CustomVJPPrimal", "SymbolicZero", "custom_vjp_primal_tree_values", "zero_from_primal"]


def custom_vjp_primal_tree_values(primals: PyTree) -> PyTree:
    """A tree of `CustomVJPPrimal`s as that of their values."""
    return tree.map(lambda x: x.value, primals)


def zero_from_primal(val: PyTree, symbolic_zeros: bool = False) -> PyTree:
    """The zero tangent of a pytree, as arrays or as `SymbolicZero`s."""
    return tree.map(SymbolicZero if symbolic_zeros else lambda x: p.zeros(type_of(x)), val)
