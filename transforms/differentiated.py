"""Tracing a function that is to be differentiated, and checking that it can be."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.modes import state
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.tracing import Mode, Scope
from funcarr.core.types import ArrayType, is_inexact
from funcarr.eager.borrowing import Loans
from funcarr.pytree import PyTree
from funcarr.transforms.kinks import has_kinks
from funcarr.transforms.known import recall
from funcarr.transforms.live import LiveTrace
from funcarr.transforms.prune import prune
from funcarr.transforms.record import as_leaf, as_positions, is_traced, record_in, sift
from funcarr.transforms.runner import flattened

_PASSING, _KEPT = Scope(order=1), Scope(order=1, is_kept=True)


class Options(NamedTuple):
    """What `grad` and the Jacobians take besides the function."""

    argnums: int | Sequence[int]
    has_aux: bool
    holomorphic: bool = False
    allow_int: bool = False


def select_arguments(
    name: str,
    fun: Callable[..., PyTree],
    argnums: int | Sequence[int],
    args: Sequence[object],
    kwargs: dict[str, object],
) -> tuple[Callable[..., PyTree], PyTree]:
    """`fun` as a function of the chosen arguments alone, and those: one, or a tuple of them."""
    if type(argnums) is int and not argnums and args:
        if len(args) == 1 and not kwargs:
            return fun, args[0]
        return lambda x: fun(x, *args[1:], **kwargs), args[0]
    positions = (argnums,) if type(argnums) is int else as_positions(argnums)
    if not all(-len(args) <= k < len(args) for k in positions):
        raise error(
            TypeError, f"`{name}` has argnums={argnums}, but {len(args)} positional arguments"
        )
    if len({k % len(args) for k in positions}) < len(positions):
        raise error(ValueError, f"`{name}` has argnums={argnums}, which names an argument twice")
    is_single = not isinstance(argnums, Iterable)

    def of_chosen(values: PyTree) -> PyTree:
        replaced = list(args)
        for k, value in zip(positions, [values] if is_single else values):
            replaced[k] = value
        return fun(*replaced, **kwargs)

    return of_chosen, args[positions[0]] if is_single else tuple(args[k] for k in positions)


def _as_argument(name: str, x: object, loans: Loans | None) -> Array:
    lent = loans.take(x) if loans else None
    return as_leaf(x, f"`{name}` was asked to differentiate") if lent is None else lent


class Differentiated:
    """A function of one pytree, traced at its value.

    The program's first `count` inputs are the argument's leaves, and its first `result_count`
    outputs are the result's. The other outputs are the traced leaves of the auxiliary data.

    Args:
        is_kept: Whether the derivative is handed out as a function, which may be differentiated.
        loans: Given by an outermost gradient, which may read its arguments in place, and which
            itself deals with the values that were computed while tracing.
    """

    def __init__(
        self,
        name: str,
        fun: Callable[[PyTree], PyTree],
        argument: PyTree,
        has_aux: bool,
        is_kept: bool = False,
        loans: Loans | None = None,
    ) -> None:
        self.name, self.has_aux = name, has_aux
        leaves, self.in_structure = pytree.flatten(argument)
        values = [_as_argument(name, x, loans) for x in leaves]
        self.argument_types, self.count = [x.type for x in values], len(values)

        def flat(*tracers: Array) -> PyTree:
            result = fun(self.in_structure.unflatten(tracers))
            return self._set_aux_aside(result) if has_aux else result

        trace = self.trace = LiveTrace(name, Mode.EAGER, _KEPT if is_kept else _PASSING)
        trace.known.sources, trace.known.differentiates = dict(enumerate(values)), True
        traced = record_in(trace, flat, self.argument_types, map(is_weak, leaves))
        if loans is None:
            traced = traced.with_known_values()
        self.program, self.inputs = traced.program, values + traced.captured
        structure = traced.structure
        self.out_structure = structure.child(0) if has_aux else structure
        self.result_count = self.out_structure.num_leaves

    @staticmethod
    def in_arguments(
        name: str,
        fun: Callable[..., PyTree],
        options: Options,
        args: Sequence[object],
        kwargs: dict[str, object],
        loans: Loans | None = None,
    ) -> "Differentiated":
        """A call, as a function of the arguments that `argnums` names."""
        selected = select_arguments(name, fun, options.argnums, args, kwargs)
        traced = Differentiated(name, *selected, options.has_aux, loans=loans)
        if not options.allow_int:
            traced._require_inexact_arguments()
        return traced

    @property
    def result_types(self) -> list[ArrayType]:
        return self.program.types_of(self.program.outputs[: self.result_count])

    def _set_aux_aside(self, returned: object) -> tuple[PyTree, list[Array]]:
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise error(
                TypeError,
                f"with has_aux, `{self.name}` needs a function that returns (result, aux)",
            )
        tracers, self._rebuild_aux = sift(returned[1], is_traced)
        return returned[0], tracers

    def rebuild(self, outputs: Sequence[Array]) -> list[PyTree]:
        """From the program's outputs, `[result]` or `[result, aux]`."""
        if state.trace is not None and any(isinstance(y, Tracer) for y in outputs):
            outputs = self._with_own_slopes(outputs)
        result = self.out_structure.unflatten(outputs[: self.result_count])
        if not self.has_aux:
            return [result]
        return [result, self._rebuild_aux(outputs[self.result_count :])]

    def _with_own_slopes(self, outputs: Sequence[Array]) -> Sequence[Array]:
        """In a derivative a kink's slope is NaN. The function's own results keep the slope 0."""
        program = (
            self.program
            if self.trace.staged and not has_kinks(self.program)
            else flattened(self.program)
        )
        if not has_kinks(program) or (program := prune(program, effects=False)).has_effect:
            return outputs
        return recall(program, self.inputs, outputs, place="after")

    def _require_inexact_arguments(self) -> None:
        for k, type in enumerate(self.argument_types):
            if not is_inexact(type.dtype):
                path = pytree.leaf_paths(self.in_structure, "the argument")[k]
                raise error(
                    TypeError,
                    f"`{self.name}` differentiates with respect to floats, but {path} is {type}, "
                    "which holds integers or booleans. Write 1.0 for 1, or use `x.astype(float)`.",
                )

    def require_scalar_result(self, holomorphic: bool) -> None:
        if not self.out_structure.is_leaf():
            problem = f"a {self.out_structure}. For extra results, pass has_aux=True"
        elif (result := self.program.types[self.program.outputs[0]]).shape:
            problem = (
                f"{result}, of shape {result.shape}. Sum it, or use `jacrev` or `vmap(grad(f))`"
            )
        elif not is_inexact(result.dtype):
            problem = f"{result}, which is not a float"
        elif result.dtype.kind == "c" and not holomorphic:
            problem = f"{result}. Take its real part, or pass holomorphic=True"
        else:
            return
        raise error(
            TypeError,
            f"`{self.name}` needs a real scalar result, but the function returned {problem}.",
        )
