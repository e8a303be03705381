"""`custom_jvp`, `custom_vjp` and `custom_gradient`."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NoReturn, TypeVar

import numpy as np

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import TracerValueError, error
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer
from funcarr.core.types import ArrayType, NDArray, is_inexact
from funcarr.eager.precision import is_wide_numpy, narrowed_numpy
from funcarr.pytree import PyTree
from funcarr.transforms.callbacks import pure_callback
from funcarr.transforms.closures import Bindings
from funcarr.transforms.control import ruled_calls
from funcarr.transforms.derivatives import matching
from funcarr.transforms.flags import Flags, chosen, negated, spread
from funcarr.transforms.inner import record_at
from funcarr.transforms.late_backward import pulled_back_late
from funcarr.transforms.linearity import with_zeros_shown
from funcarr.transforms.pickling import BindsAsMethod
from funcarr.transforms.record import (
    F,
    P,
    R,
    Recording,
    as_leaf,
    as_positions,
    is_traced,
    named_after,
    sift,
)
from funcarr.transforms.ruled import Closure, Like, RuledCall, floats
from funcarr.transforms.scope import derivative_order, is_settled, may_be_differentiated
from funcarr.transforms.shapes import ShapeDtypeStruct
from funcarr.transforms.zeros import SymbolicZero, instantiated, marked

Result = TypeVar("Result", covariant=True)


class _Custom(BindsAsMethod, Generic[P, Result]):
    """A function with its own rule for derivatives."""

    symbolic_zeros = False

    def __init__(
        self,
        fun: Callable[P, Result],
        nondiff_argnums: Iterable[int] = (),
        nondiff_argnames: Iterable[str] = (),
    ) -> None:
        named_after(fun, type(self).__name__)(self)
        self.fun: Callable[..., Result] = fun
        self._name = getattr(fun, "__name__", repr(fun))
        named = [list(inspect.signature(fun).parameters).index(name) for name in nondiff_argnames]
        self.nondiff_argnums = tuple(sorted({*as_positions(nondiff_argnums), *named}))

    def __reduce__(self) -> str:
        return self.fun.__qualname__

    @property
    def _rules(self) -> tuple[Callable[..., object] | None, ...]:
        raise NotImplementedError

    def _apply_rule(
        self, call: RuledCall, args: list[PyTree], tangents: PyTree, like: Like | None
    ) -> tuple[PyTree, PyTree]:
        """The result, and its tangent as a pytree."""
        raise NotImplementedError

    def _positional(self, args: Sequence[object], kwargs: dict[str, object]) -> Sequence[object]:
        if not kwargs and getattr(self.fun, "__defaults__", None) is None:
            return args
        bound = inspect.signature(self.fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if kwargs.keys() & bound.kwargs.keys():
            raise error(
                TypeError,
                f"`{self._name}` has a custom rule, which cannot take keyword-only arguments",
            )
        return bound.args

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        if not may_be_differentiated() or not any(
            isinstance(x, Tracer) and not is_settled(x) for x in pytree.flatten((args, kwargs))[0]
        ):
            return self._in_32_bits(args, kwargs) if state.narrows else self.fun(*args, **kwargs)
        try:
            positional = self._positional(args, kwargs)
        except TypeError as refusal:
            if derivative_order():
                raise
            return _refusing(functools.partial(self.fun, **kwargs), refusal)(*args)
        result: Result = RuledCall(self, positional).record(derivative_order())
        return result

    def _in_32_bits(self, args: Sequence[object], kwargs: dict[str, object]) -> Result:
        """The function of NumPy's arrays as a derivative would see them."""

        def narrow(tree: PyTree) -> PyTree:
            wide, rebuild = sift(tree, is_wide_numpy)
            return rebuild(map(narrowed_numpy, wide)) if wide else tree

        fixed = {k % len(args) for k in self.nondiff_argnums if -len(args) <= k < len(args)}
        given = [x if k in fixed else narrow(x) for k, x in enumerate(args)]
        return self.fun(*given, **narrow(kwargs))

    def _pair(self, returned: object, rule: str, expected: str) -> tuple[PyTree, PyTree]:
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise error(TypeError, f"the {rule} of `{self._name}` must return a pair, {expected}")
        return returned[0], returned[1]


class custom_jvp(_Custom[P, Result]):
    """A function whose derivative, in both modes, comes from a rule for forward mode.

    Arguments in `nondiff_argnums` may be anything, and the rule gets them first. Values that the
    function closes over are differentiated as usual.

    >>> import funcarr, funcarr.numpy as np
    >>> rounded = funcarr.custom_jvp(np.round)
    >>> _ = rounded.defjvp(lambda xs, ts: (rounded(xs[0]), ts[0]))
    >>> funcarr.grad(lambda x: rounded(x) ** 2)(2.7)
    Array(6., dtype=float64)
    """

    jvp: Callable[..., PyTree] | None = None

    def defjvp(self, jvp: F, symbolic_zeros: bool = False) -> F:
        """Set the rule: `jvp(*nondiff, primals, tangents) -> (result, tangent)`.

        With `symbolic_zeros`, the tangent of an argument that does not move is a `SymbolicZero`,
        and the rule may return such tangents too.
        """
        self.jvp, self.symbolic_zeros = jvp, symbolic_zeros
        return jvp

    def defjvps(self, *jvps: Callable[..., PyTree] | None) -> None:
        """Set the rule from one for each argument: `jvp(tangent, result, *primals) -> tangent`."""
        if self.nondiff_argnums:
            raise error(TypeError, "`defjvps` cannot be used with nondiff_argnums; use `defjvp`")

        call: Callable[..., PyTree] = self

        def jvp(primals: Sequence[PyTree], tangents: Sequence[PyTree]) -> tuple[PyTree, PyTree]:
            result = call(*primals)
            leaves, structure = pytree.flatten(result)
            parts = [
                structure.flatten_up_to(rule(t, result, *primals))
                for rule, t in zip(jvps, tangents)
                if rule
            ]
            sums = [sum(column[1:], column[0]) for column in zip(*parts)] or [
                p.zeros(as_leaf(y, "").type) for y in leaves
            ]
            return result, structure.unflatten(sums)

        self.defjvp(jvp)

    @property
    def _rules(self) -> tuple[Callable[..., object] | None, ...]:
        return (self.jvp,)

    def _apply_rule(
        self, call: RuledCall, args: list[PyTree], tangents: PyTree, like: Like | None
    ) -> tuple[PyTree, PyTree]:
        if self.jvp is None:
            raise error(AttributeError, f"`{self._name}` has no rule yet; set one with `defjvp`")
        primals = tuple(chosen(args, negated(call.is_fixed)))
        returned = self.jvp(*call.fixed, primals, tuple(tangents))
        return self._pair(returned, "JVP rule", "(result, tangent)")


class custom_vjp(_Custom[P, Result]):
    """A function whose derivative comes from a rule for reverse mode.

    Forward mode works too, if the backward rule is linear in the cotangent.

    >>> import funcarr, funcarr.numpy as np
    >>> clipped = funcarr.custom_vjp(lambda x: x)
    >>> clipped.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))
    >>> funcarr.grad(lambda x: 5 * clipped(x))(2.0)
    Array(1., dtype=float64)
    """

    fwd: Callable[..., PyTree] | None = None
    bwd: Callable[..., PyTree] | None = None

    def defvjp(
        self, fwd: Callable[..., PyTree], bwd: Callable[..., PyTree], symbolic_zeros: bool = False
    ) -> None:
        """Set `fwd(*args) -> (result, residuals)` and `bwd(*nondiff, residuals, cotangent)`.

        `bwd` returns a tuple with a cotangent, or None for zero, for each of the other arguments.

        With `symbolic_zeros`, `fwd` gets each leaf of those as a `CustomVJPPrimal`, and the
        cotangent of a result that is not used is a `SymbolicZero`.
        """
        self.fwd, self.bwd, self.symbolic_zeros = fwd, bwd, symbolic_zeros

    @property
    def _rules(self) -> tuple[Callable[..., object] | None, ...]:
        return self.fwd, self.bwd

    def _apply_rule(
        self, call: RuledCall, args: list[PyTree], tangents: PyTree, like: Like | None
    ) -> tuple[PyTree, PyTree]:
        if self.fwd is None:
            raise error(AttributeError, f"`{self._name}` has no rule yet; set one with `defvjp`")
        if self.symbolic_zeros:
            primals = marked(chosen(args, negated(call.is_fixed)), tangents)
            args, tangents = spread(call.fixed, call.is_fixed, primals), instantiated(tangents)
        result, residuals = self._pair(self.fwd(*args), "forward rule", "(result, residuals)")
        structure, types = like or Like.of(self._name, result)
        is_float = [is_inexact(t.dtype) for t in types]
        at_rest = [p.zeros(t) for t in types if not is_inexact(t.dtype)]
        moving = floats(pytree.flatten(tangents)[0])

        def backward(residuals: PyTree, *cts: Array | SymbolicZero) -> list[Array]:
            zero = SymbolicZero if self.symbolic_zeros else p.zeros
            others = (zero(t) for t in types if not is_inexact(t.dtype))
            cotangent = structure.unflatten(spread(cts, is_float, others))
            return self._pull_back(call.fixed, residuals, cotangent, tangents)

        if self.symbolic_zeros and sum(is_float) > 1:  # a lone cotangent is never zero
            slopes = _pulled_back_late(call, backward, residuals, floats(types), moving)
        else:
            traced = _record_backward(self._name, backward, residuals, floats(types), moving)
            slopes = ruled_calls.pulled_back(
                *moving,
                *traced.captured,
                backward=traced.program,
                count=sum(is_float),
                name=self._name,
            )
        return result, structure.unflatten(spread(slopes, is_float, at_rest))

    def _pull_back(
        self, fixed: list[object], residuals: PyTree, cotangent: PyTree, like: list[PyTree]
    ) -> list[Array]:
        assert self.bwd
        returned = self.bwd(*fixed, residuals, cotangent)
        role = f"the result of the backward rule of `{self._name}`"
        if not isinstance(returned, tuple | list) or len(returned) != len(like):
            raise error(
                TypeError,
                f"{role} must be a tuple with an entry for each of its {len(like)} arguments",
            )
        expected, structure = pytree.flatten(tuple(like))
        try:
            leaves = pytree.broadcast_prefix(tuple(returned), tuple(like))
        except ValueError:
            structure_found = pytree.flatten(tuple(returned))[1]
            raise error(
                TypeError, f"{role} must have the structure {structure}, not {structure_found}"
            ) from None
        filled = [
            p.zeros(x.type)
            if isinstance(ct, SymbolicZero | None) or not is_inexact(x.dtype)
            else ct
            for ct, x in zip(leaves, expected)
        ]
        return floats(
            matching(role, structure.unflatten(filled), structure, [x.type for x in expected])
        )


def _refusing(fun: Callable[..., R], refusal: Exception) -> Callable[..., R]:
    """A function that works until it is differentiated."""

    def rule(*_: object) -> NoReturn:
        raise refusal

    function = custom_jvp(lambda *args: fun(*args))
    function.defjvp(rule)
    return function


def custom_gradient(fun: Callable[P, tuple[R, Callable[..., PyTree]]]) -> Callable[P, R]:
    """`custom_vjp` for a function that returns its result and its own pullback.

    >>> import funcarr
    >>> f = funcarr.custom_gradient(lambda x: (x * x, lambda g: g * x))
    >>> funcarr.grad(f)(3.0)
    Array(3., dtype=float64)
    """

    def forward(*args: P.args, **kwargs: P.kwargs) -> tuple[R, PyTree]:
        result, rule = fun(*args, **kwargs)
        return result, (rule, len(args))

    def backward(saved: tuple[Callable[..., PyTree], int], cotangent: PyTree) -> PyTree:
        found = saved[0](cotangent)
        is_wrapped = isinstance(found, tuple | list) and len(found) == saved[1]
        return found if is_wrapped or saved[1] != 1 else (found,)

    @named_after(fun, "custom_gradient")
    def value(*args: P.args, **kwargs: P.kwargs) -> R:
        return fun(*args, **kwargs)[0]

    function = custom_vjp(value)
    function.defvjp(forward, backward)
    return function


def _record_backward(
    name: str,
    backward: Callable[..., list[Array]],
    residuals: PyTree,
    types: Sequence[ArrayType],
    tangents: Sequence[Array],
) -> Recording:
    """Trace a backward rule at cotangents of these types."""
    record = functools.partial(record_at, name, leaves=(), more=types, runs_later=True)
    try:
        traced = record(functools.partial(backward, residuals))
    except TracerValueError:  # it asks for the cotangent's value, so it must wait for one
        wanted = [t.type for t in tangents]
        traced = record(lambda *cts: _when_known(backward, wanted, residuals, cts))
    return with_zeros_shown(traced)


def _pulled_back_late(
    call: RuledCall,
    backward: Callable[..., list[Array]],
    residuals: PyTree,
    types: list[ArrayType],
    tangents: Sequence[Array],
) -> list[Array]:
    """The tangents of the results, by a backward rule that waits to see which are used."""
    captured = [*sift(residuals, is_traced)[0], *call.reachable]
    closure = Closure(call.name, captured, Bindings(call.custom._rules))

    def trace(nonzero: Flags) -> Program:
        def rule(*cts: Array) -> list[Array]:
            given = (ct if is_used else SymbolicZero(ct) for ct, is_used in zip(cts, nonzero))
            return backward(residuals, *given)

        return closure.program(rule, types)

    return pulled_back_late(
        *tangents,
        *captured,
        backward=ruled_calls.Deferred(trace, closure, sees_zeros=True),
        types=tuple(types),
        tangents=len(tangents),
        name=call.name,
    )


def _when_known(
    backward: Callable[..., list[Array]],
    wanted: list[ArrayType],
    residuals: PyTree,
    cts: Sequence[Array],
) -> PyTree:
    leaves, structure = pytree.flatten(residuals)
    flags = list(map(is_traced, leaves))
    rest = chosen(leaves, negated(flags))
    others = [x.copy() if isinstance(x, np.ndarray) else x for x in rest]  # it may change meanwhile

    def on_values(traced: list[NDArray], cts: Sequence[NDArray]) -> list[Array]:
        as_arrays = [as_leaf(x, "") for x in (*traced, *cts)]
        return backward(
            structure.unflatten(spread(as_arrays, flags, others)), *as_arrays[len(traced) :]
        )

    return pure_callback(
        on_values, [ShapeDtypeStruct(*t) for t in wanted], chosen(leaves, flags), cts
    )
