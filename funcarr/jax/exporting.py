"""`to_jax`: a primitive of JAX's that holds a funcarr program."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.types import ArrayType, canonical_dtype
from funcarr.foreign.exported import Exported
from funcarr.foreign.leaves import Rebuild
from funcarr.foreign.remembered import SIGNATURES_KEPT, remembered
from funcarr.foreign.tracing import exported_call
from funcarr.jax import custom_call, internals
from funcarr.jax.choices import Settled
from funcarr.jax.parcels import Parcels
from funcarr.jax.translation import rule
from funcarr.jax.trees import as_words, leaves_of
from funcarr.pytree import PyTree
from funcarr.transforms.flags import chosen, cut, negated, present, spread
from funcarr.transforms.pickling import made_by

P = ParamSpec("P")
R = TypeVar("R")
Values = Sequence[Any]

held_program = Primitive("funcarr_program")
held_program.multiple_results = True
internals.count_as_jaxs_own(held_program)


_parcels: Parcels[Exported] = Parcels()
_parcel = remembered(_parcels.wrapped)


def _applied(held: Exported, operands: Values) -> list[jax.Array]:
    results: list[jax.Array] = held_program.bind(*operands, parcel=_parcel(held))
    return results


def _opening(function: Callable[..., R]) -> Callable[..., R]:
    """A rule, as JAX calls it."""
    return lambda *arguments, parcel: function(*arguments, held=_parcels.opened(parcel))


@functools.cache
def _effects() -> object:
    """Those of an ordered callback, which JAX allows under all its transforms."""
    return jax.make_jaxpr(lambda: jax.debug.callback(print, ordered=True))().effects


def _types(*_: object, held: Exported) -> tuple[list[object], object]:
    types = held.program.output_types
    weak = held.weak + (False,) * len(types)
    avals = [jax.core.ShapedArray(*type, weak_type=flag) for type, flag in zip(types, weak)]
    return avals, _effects() if held.program.has_effect else frozenset()


@remembered
def _jitted(held: Exported) -> Callable[..., Values]:
    """JAX keeps its jaxpr as long as `held` keeps it, so the jaxpr may not keep `held`."""
    parcel = _parcels.wrapped(weakref.proxy(held))

    def call(*operands: jax.Array) -> object:
        return held_program.bind(*operands, parcel=parcel)

    call.__name__ = Settled(held_program.name)
    jitted: Callable[..., Values] = jax.jit(call)
    return jitted


def _evaluate(*operands: jax.Array, held: Exported) -> Values:
    with jax.disable_jit(False), jax.debug_nans(False), jax.debug_infs(False):  # they would recur
        return _jitted(held)(*operands)


def _jvp(operands: Values, tangents: Values, held: Exported) -> tuple[Values, Values]:
    moving = tuple(type(t) is not ad.Zero and t.dtype != jax.dtypes.float0 for t in tangents)
    first, linear, moving_results = held.halves(moving)
    results, saved = cut(_applied(first, operands), len(moving_results))
    found = _applied(linear, [*operands, *saved, *chosen(tangents, moving)])
    at_rest = chosen(results, negated(moving_results))
    zeros = (ad.Zero(jax.typeof(y).to_tangent_aval()) for y in at_rest)
    return results, spread(found, moving_results, zeros)


def _transpose(cotangents: Values, *operands: object, held: Exported) -> Values:
    linear = tuple(map(ad.is_undefined_primal, operands))
    given = tuple(type(ct) is not ad.Zero for ct in cotangents)
    known = [*chosen(operands, negated(linear)), *chosen(cotangents, given)]
    return spread(_applied(held.transposed(linear, given), known), linear)


def _batch(operands: Values, axes: Sequence[int | None], held: Exported) -> tuple[Values, Values]:
    moved = [x if k is None else jax.numpy.moveaxis(x, k, 0) for x, k in zip(operands, axes)]
    mapped, flags = held.batched(len(chosen(moved, present(axes))[0]), present(axes))
    return _applied(mapped, moved), [0 if flag else None for flag in flags]


@remembered
def _compiled(held: Exported) -> custom_call.Compiled:
    return custom_call.Compiled(held.program)


def _lower(context: Any, *operands: object, held: Exported) -> Values:
    return custom_call.lowered(context, _compiled(held), operands)


def _inlined(_: object, *operands: Array, held: Exported) -> list[Array]:
    return interpret(held.program, operands)


held_program.def_impl(_opening(_evaluate))
held_program.def_effectful_abstract_eval(_opening(_types))
ad.primitive_jvps[held_program] = _opening(_jvp)
ad.primitive_transposes[held_program] = _opening(_transpose)
batching.primitive_batchers[held_program] = _opening(_batch)
mlir.register_lowering(held_program, _opening(_lower), platform="cpu", cacheable=False)
rule(held_program.name)(_opening(_inlined))


def _as_operand(x: object) -> jax.Array:
    if isinstance(x, jax.Array):
        return x
    if type(x) not in (float, complex):  # JAX takes neither a pandas column nor any byte order
        data = np.asarray(x)
        x = data.astype(canonical_dtype(data.dtype), copy=False)
    return jax.numpy.asarray(x)


def exported(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    known: BoundedCache[Hashable, tuple[Exported, Rebuild]] = BoundedCache(SIGNATURES_KEPT)

    @made_by("to_jax", fun, exported, fun)
    def on_jax_arrays(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        leaves, arguments, key = leaves_of((args, kwargs))
        operands = list(map(_as_operand, as_words(leaves)[0]))
        types = [ArrayType(x.shape, canonical_dtype(x.dtype)) for x in operands]
        weak = tuple(jax.typeof(x).weak_type for x in operands)
        is_narrow = not jax.config.jax_enable_x64
        key = key, weak, is_narrow, *types
        held, rebuild = known.get(key) or known.remember(
            key,
            exported_call(
                "to_jax", fun, arguments, types, weak, split=leaves_of, is_narrow=is_narrow
            ),
        )
        return rebuild(_applied(held, operands))

    return on_jax_arrays
