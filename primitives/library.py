"""The library kind: operations on the last axes of their operands, batched over the others.

`lower(*operand_types, **params)` gives an `Inline`, a `Fortran`, a `Composite`, or
`NotImplemented`, with which compiled code calls the primitive's `evaluate`.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, Unpack

import numpy as np

from funcarr.core.array import Array, ArrayLike
from funcarr.core.primitive import Evaluate, Rule1, TypeRule
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import kinds, rules


class Inline(NamedTuple):
    """Straight-line code: a function between nested lists of expressions, one for each array."""

    batch_ndim: int
    function: Callable[..., Sequence[Any]]


class Composite(NamedTuple):
    """Other primitives that suit a processor better: a function with the primitive's arguments."""

    function: Callable[..., Any]


class Operand(NamedTuple):
    """In a Fortran call, an operand. If the routine `destroys` it, it gets a copy."""

    position: int
    destroys: bool = False


class Result(NamedTuple):
    """In a Fortran call, a result. It starts as a copy of an operand, if one is named."""

    position: int
    starts_as: int | None = None


class Columns:
    """In a Fortran call, the number of columns of the first result, if each is solved by itself."""


class Fortran(NamedTuple):
    """A call of a BLAS or LAPACK routine, for each matrix of the batch.

    An argument is an `Operand`, a `Result`, `Columns`, an `ArrayType` for scratch space, or a
    NumPy scalar or a one-letter string. Matrices are passed by rows, so the routine sees their
    transposes, unless `by_columns` is set.
    """

    batch_ndim: int
    routine: str
    arguments: Sequence[Any]
    work: int
    by_columns: bool = False


Recipe: TypeAlias = Inline | Fortran | Composite


def library(
    name: str,
    type_rule: TypeRule,
    evaluate: Evaluate,
    lower: Rule1[ArrayType, Recipe] | None = None,
    uses_blas: bool = True,
    block_of_rows: int | None = None,
    **fields: Unpack[kinds.Fields],
) -> kinds.Library[Any]:
    """Declare an operation whose operands share their leading axes."""

    def batch(operands: Sequence[Array], batched: list[bool], **params: object) -> object:
        return primitive(*rules.batch_all(operands, batched), **params)

    shared: kinds.Fields = {"batch": batch, "costly": True, **fields}
    primitive: kinds.Library[Any] = kinds.Library(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        lower=lower,
        uses_blas=uses_blas,
        block_of_rows=block_of_rows,
        **shared,
    )
    return primitive


def for_each_matrix(
    function: Callable[..., Sequence[ArrayLike]],
    operands: Sequence[NDArray],
    results: Sequence[ArrayType],
) -> list[NDArray]:
    """Evaluate a function of single matrices over the first operand's batch."""
    if operands[0].ndim == 2 and results[0].size:
        return [np.asarray(y, t.dtype) for y, t in zip(function(*operands), results)]
    outputs = [np.zeros(t.shape, t.dtype) for t in results]
    if outputs[0].size:
        for index in np.ndindex(operands[0].shape[:-2]):
            for output, value in zip(outputs, function(*(x[index] for x in operands))):
                output[index] = value
    return outputs


def type_of(x: NDArray) -> ArrayType:
    return ArrayType(x.shape, x.dtype)


def require_matrices(name: str, *types: ArrayType, square: bool = True) -> None:
    """Refuse all but stacks of matrices that LAPACK takes, with as many rows as the first."""
    a = types[0]
    rules.require_dtype(name, "fc", *types)
    rules.require(a.dtype.itemsize > 2, name, "single or double precision", *types)
    stacked = all(t.ndim >= 2 and t.shape[:-1] == a.shape[:-1] for t in types)
    rules.require(stacked, name, "matrices with the same batch and number of rows", *types)
    rules.require(not square or a.shape[-1] == a.shape[-2], name, "a square matrix", a)
