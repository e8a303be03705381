"""Declaring new primitives. `expr` and `math` are for writing one as scalar code."""

import enum
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from funcarr.core import primitive as core
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.keys import computed_once
from funcarr.core.primitive import Evaluate, Jvp, TypeRule, bind, sample
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.elementwise import elementwise as _elementwise
from funcarr.primitives.library import library as _library
from funcarr.primitives.library import type_of
from funcarr.primitives.unary import smooth as _smooth
from funcarr.pytree.exact_keys import exact_key
from funcarr.scalar import expr, math
from funcarr.scalar.expr import Expr
from funcarr.transforms.control.scan import one_by_one

__all__ = [
    "ArrayType", "Expr", "Kind", "Primitive", "elementwise", "expr", "library", "math", "sample",
    "smooth",
]  # fmt: skip


def _no_samples(rng: np.random.Generator) -> list[core.Sample]:
    return []


class _ExactParams(tuple[tuple[str, object], ...]):
    """Parameters that compare by type and bits, so that no cache takes `1` for `1.0`."""

    @computed_once
    def _key(self) -> Hashable:
        return exact_key(tuple(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ExactParams) and self._key == other._key

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self._key)


class Kind(enum.Enum):
    """How a new operation's result depends on its operands."""

    ELEMENTWISE = kinds.Elementwise
    LIBRARY = kinds.Library


class Primitive(core.Primitive[Any]):
    """A new operation. Call it with arrays as operands, and hashable keywords as parameters.

    Args:
        name: What programs and errors call it.
        type_rule: `(*operand_types, **params) -> ArrayType`.
        evaluate: `(*ndarrays, **params) -> ndarray`. It must not change its operands.
        fields: Any other fields of `funcarr.core.primitive.Primitive`. `jvp` has, for each operand,
            `(tangent, result, *operands, **params) -> tangent` or None. Without `batch`, `vmap`
            evaluates one example after another.

    >>> import funcarr, scipy.special
    >>> cube_root = funcarr.extend.Primitive(
    ...     "cube_root",
    ...     type_rule=lambda x: x,
    ...     evaluate=scipy.special.cbrt,
    ...     jvp=[lambda t, y, x: t / (3 * y * y)],
    ... )
    >>> funcarr.jit(funcarr.grad(cube_root))(-1.0)
    Array(0.33333333, dtype=float64)
    """

    def __new__(cls, *_: object, kind: Kind = Kind.LIBRARY, **__: object) -> "Primitive":
        return object.__new__(_of_kind(cls, kind.value))

    def __init__(
        self, name: str, *, type_rule: TypeRule, evaluate: Evaluate, **fields: Any
    ) -> None:
        fields = {"costly": True, "batch": self._one_by_one, "samples": _no_samples, **fields}
        fields["jvp"] = [rule and self._checked_jvp(rule) for rule in fields.get("jvp", ())]
        fields.pop("kind", None)
        super().__init__(name, type_rule=type_rule, evaluate=self._checked(evaluate), **fields)

    def __call__(self, *operands: ArrayLike, **params: object) -> Any:
        if self.jvp and len(self.jvp) != len(operands):
            message = f"`{self}` has {len(self.jvp)} JVP rules, but got {len(operands)} operands"
            raise error(TypeError, message)
        return bind(self, list(map(as_array, operands)), _ExactParams(params.items()))

    def _one_by_one(
        self, operands: Sequence[Array], batched: list[bool], **params: object
    ) -> object:
        return one_by_one(functools.partial(self, **params), operands, batched)

    def _checked(self, evaluate: Evaluate) -> Evaluate:
        """Compiled code relies on the type rule, and on operands staying as they are."""

        def checked(*operands: NDArray, **params: object) -> NDArray | list[NDArray]:
            views = [np.asarray(x).view() for x in operands]
            for view in views:
                view.flags.writeable = False
            results = [np.array(y) for y in self.as_list(evaluate(*views, **params))]
            found = list(map(type_of, results))
            promised = list(self.as_list(self.type_rule(*map(type_of, views), **params)))
            if found != promised:
                found_text, promised_text = (", ".join(map(str, ts)) for ts in (found, promised))
                raise error(
                    TypeError,
                    f"`{self}` evaluated to {found_text}, but its type rule says {promised_text}",
                )
            return results if self.multiple_results else results[0]

        return checked

    def _checked_jvp(self, rule: Jvp) -> Jvp:
        def checked(t: Array, y: Array, *operands: Array, **params: object) -> Array | None:
            tangent = rule(t, y, *operands, **params)
            if tangent is None:
                return None
            tangent = as_array(tangent)
            if tangent.dtype != y.dtype or tangent.shape not in (y.shape, ()):
                message = f"a JVP rule of `{self}` returned {tangent.type} for a result of {y.type}"
                raise error(TypeError, message)
            return tangent

        return checked


def _of_kind(checked: type[Primitive], kind: type) -> type[Primitive]:
    return checked if issubclass(checked, kind) else type(checked.__name__, (checked, kind), {})


def _public(
    declare: Callable[..., core.Primitive[object]], **defaults: object
) -> Callable[..., Primitive]:
    """One of funcarr's own declarers, giving a primitive with the checks above."""

    @functools.wraps(declare)
    def public(*args: object, **fields: object) -> Primitive:
        inner = declare(*args, **(defaults | fields))
        # Its batching rule applies `inner`, which must be checked as well.
        declared = vars(inner).copy()
        object.__setattr__(inner, "__class__", _of_kind(Primitive, type(inner)))
        Primitive.__init__(cast("Primitive", inner), **declared)
        return cast("Primitive", inner)

    return public


elementwise = _public(_elementwise)
smooth = _public(_smooth)
library = _public(_library, samples=_no_samples)
