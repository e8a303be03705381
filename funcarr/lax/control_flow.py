"""Loops and branches that can be compiled, batched and differentiated."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike, scalar
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.tracer import is_weak, weak_array
from funcarr.core.types import BOOL, INT64, UINT64, ArrayType, DType, NDArray, T
from funcarr.eager.precision import narrowed
from funcarr.lax import stepping
from funcarr.lax.promotion import Operand
from funcarr.lax.stepping import Step, Test
from funcarr.pytree import PyTree
from funcarr.transforms.control import cond as conds
from funcarr.transforms.control import scan as scans
from funcarr.transforms.control import while_loop as while_loops
from funcarr.transforms.control.staging import (
    apply_control,
    as_condition,
    record_loop_body,
    sharing_captures,
    weak_fits,
    with_output_types,
)
from funcarr.transforms.control.varying import run_control
from funcarr.transforms.record import Recording, as_leaf, record

__all__ = ["cond", "fori_loop", "scan", "switch", "while_loop"]

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# A pytree keeps its type through a loop or a branch if it has no numbers, which become arrays.
Arrays: TypeAlias = "Array | Sequence[Arrays] | Mapping[Any, Arrays] | DataclassInstance | None"
Carry = TypeVar("Carry", bound=Arrays)
Bound = TypeVar("Bound", Array, int)
Branch: TypeAlias = Callable[..., T]
Condition: TypeAlias = Callable[[PyTree], ArrayLike]
Body: TypeAlias = Callable[[Array, PyTree], PyTree]
_WRAPS = "the counter of `fori_loop` would overflow {}, the dtype of its bounds; make them int64"


@overload
def scan(
    f: Callable[..., tuple[PyTree, T]], init: complex | NDArray, xs: PyTree = None,
    length: int | None = None, reverse: bool = False, unroll: int = 1,
) -> tuple[Array, T]: ...  # fmt: skip
@overload
def scan(
    f: Callable[..., tuple[PyTree, T]], init: Carry, xs: PyTree = None, length: int | None = None,
    reverse: bool = False, unroll: int = 1,
) -> tuple[Carry, T]: ...  # fmt: skip
@overload
def scan(
    f: Callable[..., tuple[PyTree, T]], init: PyTree, xs: PyTree = None, length: int | None = None,
    reverse: bool = False, unroll: int = 1,
) -> tuple[PyTree, T]: ...  # fmt: skip
def scan(
    f: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]], init: PyTree, xs: PyTree = None,
    length: int | None = None, reverse: bool = False, unroll: int = 1,
) -> tuple[PyTree, PyTree]:  # fmt: skip
    """Run `carry, y = f(carry, x)` for each row `x` of `xs`. Gives the last carry, and each `y`.

    Args:
        f: It must give back a carry with the structure, shapes and dtypes that it got.
        init: The first carry.
        xs: A pytree of arrays with the same length, or None.
        length: The number of steps, needed only if there are no `xs`.
        reverse: Go from the last row to the first.
        unroll: A hint about speed. Every loop is native code already, so it changes nothing.

    >>> from funcarr import lax, numpy as np
    >>> lax.scan(lambda total, x: (total + x, total), 0, np.array([1, 2, 3]))
    (Array(6, dtype=int64), Array([0, 1, 3], dtype=int64))
    """
    carry, ys = _scan("scan", f, init, xs, length, reverse)
    return carry, ys


def _scan(
    name: str, f: Callable[..., object], init: PyTree, xs: PyTree, length: int | None, reverse: bool
) -> PyTree:
    leaves, structure = pytree.flatten(xs)
    sliced = [as_leaf(x, "`scan` was asked to loop over") for x in leaves]
    length = _common_length(sliced, length)

    def body(carry: PyTree, *rows: Array) -> PyTree:
        result = f(carry, structure.unflatten(rows))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise error(
                TypeError, "the function given to `scan` must return a pair, (carry, output)"
            )
        return tuple(result)

    if length and stepping.is_on():
        return stepping.scan(name, body, init, sliced, range(length)[:: -1 if reverse else 1])
    traced, carry = record_loop_body(
        name, body, init, [scans.row_type(x) for x in sliced], not length
    )
    loop = {
        "carries": len(carry),
        "slices": len(sliced),
        "length": length,
        "reverse": bool(reverse),
    }
    operands = [*carry, *sliced, *traced.captured]
    return traced.structure.unflatten(
        apply_control(scans.scan, operands, body=traced.program, **loop)
    )


def _common_length(sliced: Sequence[Array], length: int | None) -> int:
    lengths = {x.shape[0] if x.shape else -1 for x in sliced}.union(
        () if length is None else [operator.index(length)]
    )
    if len(lengths) != 1 or min(lengths) < 0:
        shapes = [x.shape for x in sliced]
        raise error(
            ValueError,
            f"`scan` needs one length, but got length={length} and xs of shapes {shapes}",
        )
    return lengths.pop()


@overload
def while_loop(cond_fun: Condition, body_fun: Step, init_val: complex | NDArray) -> Array: ...
@overload
def while_loop(cond_fun: Condition, body_fun: Step, init_val: Carry) -> Carry: ...
@overload
def while_loop(cond_fun: Condition, body_fun: Step, init_val: PyTree) -> PyTree: ...
def while_loop(cond_fun: Condition, body_fun: Step, init_val: PyTree) -> PyTree:
    """`while cond_fun(value): value = body_fun(value)`, for a value that keeps its type.

    Args:
        cond_fun: Takes the value, and returns a boolean scalar.
        body_fun: Takes the value, and returns one of the same structure, shapes and dtypes.
        init_val: The first value: any pytree of arrays.

    >>> from funcarr import lax
    >>> lax.while_loop(lambda n: n < 100, lambda n: 2 * n, 1)
    Array(128, dtype=int64)
    """

    def goes_on(value: PyTree) -> Array:
        condition = as_leaf(cond_fun(value), "the condition of `while_loop` is")
        if condition.dtype != BOOL:
            message = f"the condition of `while_loop` must be a boolean, not {condition.type}"
            raise error(TypeError, f"{message}; compare it, as in `x > 0` or `x != 0`")
        return condition

    return _while_loop("while_loop", goes_on, body_fun, init_val)


def _while_loop(name: str, goes_on: Test, step: Step, init: PyTree) -> PyTree:
    if stepping.is_on():
        return stepping.while_loop(name, goes_on, step, init, _traced_while_loop)
    return _traced_while_loop(name, goes_on, step, init)


def _traced_while_loop(name: str, goes_on: Test, step: Step, init: PyTree) -> PyTree:
    traced, carry = record_loop_body(name, lambda value: (step(value), None), init, (), True)
    structure, types = traced.structure.child(0), [x.type for x in carry]
    weak = [is_weak(x) and stays for x, stays in zip(pytree.flatten(init)[0], traced.weak_outputs)]
    test = record(
        name,
        lambda *xs: as_condition(goes_on(structure.unflatten(xs)), name),
        types,
        weak,
        is_conditional=True,
    )
    operands = [*carry, *traced.captured, *test.captured]
    program = while_loops.tested_loop(traced.program, test.program)
    return structure.unflatten(run_control(program, operands))


@overload
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Body, init_val: complex | NDArray, *,
    unroll: int | None = None,
) -> Array: ...  # fmt: skip
@overload
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Body, init_val: Carry, *,
    unroll: int | None = None,
) -> Carry: ...  # fmt: skip
@overload
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Body, init_val: PyTree, *,
    unroll: int | None = None,
) -> PyTree: ...  # fmt: skip
def fori_loop(
    lower: ArrayLike, upper: ArrayLike, body_fun: Body, init_val: PyTree, *,
    unroll: int | None = None,
) -> PyTree:  # fmt: skip
    """`for i in range(lower, upper): value = body_fun(i, value)`.

    With bounds that are known it is a `scan`, and with traced ones a `while_loop`. Both can be
    differentiated in either mode.

    Args:
        lower: The first value of `i`.
        upper: The end, which is left out.
        body_fun: Takes `i` and the value, and returns one of the same structure, shapes and dtypes.
        init_val: The first value: any pytree of arrays.

    >>> from funcarr import lax
    >>> lax.fori_loop(1, 5, lambda i, product: product * i, 1)
    Array(24, dtype=int64)
    """
    first, last = (_integer_scalar(x, "the bounds of `fori_loop`") for x in (lower, upper))
    strong = [x.dtype for x, given in ((first, lower), (last, upper)) if not is_weak(given)]
    dtype = np.result_type(*strong) if strong else INT64
    dtype = dtype if dtype.kind in "iu" else INT64

    def advance(i: Array, value: PyTree) -> PyTree:
        return body_fun(
            p.cast(i, dtype) if strong else weak_array(narrowed(i, False) if state.narrows else i),
            value,
        )

    start, stop = map(stepping.known, (first, last))
    if start is None or stop is None:
        step = lambda state: (state[0] + 1, advance(*state))
        fits = _counts_in(dtype, first, last)
        begin = p.checked(p.cast(first, INT64), fits, OverflowError, _WRAPS.format(dtype))
        goes_on = lambda state: (first < last) & (state[0] < last)
        return _while_loop("fori_loop", goes_on, step, (begin, init_val))[1]
    if not _counts_in(dtype, int(start), int(stop)):
        raise error(OverflowError, _WRAPS.format(dtype))
    trips = max(int(stop) - int(start), 0)

    def loop(init: PyTree) -> PyTree:
        step = lambda value, i: (advance(i + (int(start) if trips else 0), value), None)
        return _scan("fori_loop", step, init, p.iota(size=trips), None, False)[0]

    if stepping.is_on():
        return loop(init_val)
    # Traced as a whole, the counter is never an array in memory.
    traced = record("fori_loop", lambda: loop(init_val), [], [], is_conditional=True)
    return traced.structure.unflatten(run_control(traced.program, traced.captured))


def _counts_in(dtype: DType, start: Bound, stop: Bound) -> Bound:
    """Whether all of `range(start, stop)` fits this dtype, and the int64 that does the counting."""
    limits = np.iinfo(dtype)
    return (start >= stop) | ((start >= limits.min) & (stop <= min(limits.max + 1, 2**63 - 1)))


def _integer_scalar(x: ArrayLike, role: str) -> Array:
    value = as_leaf(x, f"{role} must be integers, not")
    if value.shape or value.dtype.kind not in "biu":
        raise error(TypeError, f"{role} must be integer scalars, not {value.type}")
    return value


@overload
def cond(
    pred: ArrayLike, true_fun: Branch[Operand], false_fun: Branch[Operand], *operands: PyTree,
    **named: PyTree,
) -> Array: ...  # fmt: skip
@overload
def cond(
    pred: ArrayLike, true_fun: Branch[Carry], false_fun: Branch[Carry], *operands: PyTree,
    **named: PyTree,
) -> Carry: ...  # fmt: skip
@overload
def cond(
    pred: ArrayLike, true_fun: Branch[PyTree], false_fun: Branch[PyTree], *operands: PyTree,
    **named: PyTree,
) -> PyTree: ...  # fmt: skip
def cond(
    pred: ArrayLike, true_fun: Branch[PyTree], false_fun: Branch[PyTree], *operands: PyTree,
    **named: PyTree,
) -> PyTree:  # fmt: skip
    """`true_fun(*operands) if pred else false_fun(*operands)`. Both must give the same types.

    Under `vmap` both run, but the one that is not taken neither raises nor adds to a derivative.
    A single operand may be passed as `operand=`.

    Args:
        pred: A scalar, which may be traced.
        true_fun: What to call if it holds.
        false_fun: What to call if not.
        *operands: Their arguments: any pytrees of arrays.

    >>> from funcarr import lax
    >>> lax.cond(2 > 1, lambda x: x + 1, lambda x: x - 1, 10)
    Array(11, dtype=int64)
    """
    index = p.cast(as_condition(pred, "cond"), INT64)
    return _branch("cond", index, [false_fun, true_fun], _operands(operands, **named))


def switch(
    index: ArrayLike, branches: Sequence[Branch[PyTree]], *operands: PyTree, **named: PyTree
) -> PyTree:
    """`branches[index](*operands)`, with the index clipped to their range. See `cond`.

    >>> from funcarr import lax
    >>> lax.switch(1, [lambda x: x + 1, lambda x: 10 * x], 2.0)
    Array(20., dtype=float64)
    """
    if not branches:
        raise error(ValueError, "`switch` needs at least one branch")
    chosen = _integer_scalar(index, "the indices of `switch`")
    if chosen.dtype == UINT64:  # a large one would turn negative
        chosen = p.minimum(chosen, p.like(len(branches), chosen))
    chosen = p.clip(p.cast(chosen, INT64), scalar(0, INT64), scalar(len(branches) - 1, INT64))
    return _branch("switch", chosen, branches, _operands(operands, **named))


def _operands(positional: tuple[PyTree, ...], **named: PyTree) -> tuple[PyTree, ...]:
    if named and (positional or list(named) != ["operand"]):
        raise error(
            TypeError, f"pass operands by position, or one as `operand=`, not {list(named)}"
        )
    return positional or tuple(named.values())


def _branch(
    name: str, index: Array, functions: Sequence[Branch[PyTree]], operands: PyTree
) -> PyTree:
    if stepping.is_on() and (taken := stepping.known(index)) is not None:
        return stepping.as_results(
            name, functions[operator.index(taken)](*stepping.as_arguments(name, operands))
        )
    leaves, structure = pytree.flatten(operands)
    arrays, weak = (
        [as_leaf(x, f"the operands of `{name}` hold") for x in leaves],
        list(map(is_weak, leaves)),
    )

    def flat(function: Branch[PyTree]) -> Branch[PyTree]:
        return lambda *xs: function(*structure.unflatten(xs))

    traced = [
        record(name, flat(f), [x.type for x in arrays], weak, is_conditional=True)
        for f in functions
    ]
    types = _common_result_types(name, traced)
    programs, captured = sharing_captures(traced)
    branches = tuple(with_output_types(program, types) for program in programs)
    results = apply_control(conds.cond, [index, *arrays, *captured], branches=branches)
    return traced[0].structure.unflatten(results)


def _common_result_types(name: str, branches: Sequence[Recording]) -> list[ArrayType]:
    """A Python number that one branch returns takes the dtype that another does."""
    structure, common = branches[0].structure, []
    for branch in branches:
        if branch.structure != structure:
            raise error(
                TypeError,
                f"the branches of `{name}` return both {structure} and {branch.structure}",
            )
    results = zip(*(zip(b.program.output_types, b.weak_outputs) for b in branches))
    for k, choices in enumerate(results):
        strong = [type for type, weak in choices if not weak]
        best = (
            strong[0]
            if strong
            else choices[0][0]._replace(dtype=np.result_type(*(t.dtype for t, _ in choices)))
        )
        for type, weak in choices:
            if type != best and not (
                weak and type.shape == best.shape and weak_fits(type.dtype, best.dtype)
            ):
                path = pytree.leaf_paths(structure, "result")[k]
                raise error(
                    TypeError,
                    f"the branches of `{name}` must return the same types, "
                    f"but {path} is both {best} and {type}",
                )
        common.append(best)
    return common
