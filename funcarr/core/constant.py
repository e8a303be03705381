"""The primitive that holds a literal, and its kind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Rule1, sample
from funcarr.core.program import Literal

if TYPE_CHECKING:
    from funcarr.scalar.affine import Index
    from funcarr.scalar.expr import Expr


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Source(Primitive[Array]):
    """An array made of parameters alone. `lower(index)` gives an element, if it has a formula."""

    lower: Rule1[Index, Expr] | None = None


constant = Source(
    "constant",
    type_rule=lambda value: value.type,
    evaluate=lambda value: value.value,
    onnx="Constant",
    samples=lambda rng: [sample(value=Literal.of(rng.normal(size=s))) for s in [(), (2, 9)]],
)
