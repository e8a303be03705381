"""`from_jax`: a primitive of funcarr's that holds a JAX function, and asks JAX for its rules."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec

import jax
import numpy as np
from jax.extend.core import JaxprEqn, jaxprs_in_params

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import LeakedTracerError, error
from funcarr.core.interpret import build, interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import outside_traces
from funcarr.core.primitive import Sample, Tangents, sample
from funcarr.core.tracer import as_strong, is_weak
from funcarr.core.types import ArrayType, is_inexact
from funcarr.foreign.leaves import Rebuild
from funcarr.foreign.remembered import SIGNATURES_KEPT
from funcarr.jax import internals
from funcarr.jax.choices import equations_in
from funcarr.jax.pieces import Piece
from funcarr.jax.translation import traced
from funcarr.jax.trees import as_words, leaves_of
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents, unmasked
from funcarr.primitives.rules import batch_size
from funcarr.pytree import PyTree
from funcarr.transforms.batch import apply_batched, ensure_batched
from funcarr.transforms.calls import Results, inlined, split_inline, transpose_inline
from funcarr.transforms.control.scan import one_by_one
from funcarr.transforms.custom import custom_jvp
from funcarr.transforms.flags import Flags, chosen, cut, negated, present, spread
from funcarr.transforms.guard import apply_guarded
from funcarr.transforms.linearity import nonlinear_part
from funcarr.transforms.pickling import made_by
from funcarr.transforms.record import as_leaf
from funcarr.transforms.runner import run_now
from funcarr.transforms.transpose import are_linear

P = ParamSpec("P")
Steps = Callable[..., Sequence[Array]] | None
"""For a piece that forward mode has made: the same work, with what is linear apart."""

_PLAIN_HOLDERS = "jit", "scatter-add"  # of those that hold programs
_RULES_ONLY = "custom_lin", "stop_gradient"


def _applied(piece: Piece, operands: Sequence[Array]) -> Sequence[Array]:
    if piece.jaxpr.effects:
        return _with_effects(piece, operands)
    return jax_call(*operands, piece=piece, steps=None) if piece.result_types else []


def _with_effects(piece: Piece, operands: Sequence[Array]) -> Sequence[Array]:
    """Transforms must see each effect to run it once, so they get the translation and a rule."""
    moving = tuple(is_inexact(x.dtype) for x in operands)

    def rule(
        primals: Sequence[Array], tangents: Sequence[Array]
    ) -> tuple[list[Array], list[Array]]:
        flat = _in_steps(piece, moving, *primals, *chosen(tangents, moving))
        results, found = cut(flat, len(piece.result_types))
        zeros = (p.zeros(y.type) for y in chosen(results, negated(piece.inexact)))
        return list(results), spread(found, piece.inexact, zeros)

    function = custom_jvp(lambda *xs: piece.runner(xs))
    function.defjvp(rule)
    return function(*operands) if any(moving) and any(piece.inexact) else piece.runner(operands)


def _in_steps(piece: Piece, moving: Flags, *flat: Array) -> list[Array]:
    """What `piece.pushed(moving)` computes."""
    (first, linear), (operands, tangents) = piece.halves(moving), cut(flat, len(moving))
    results, saved = cut(_applied(first, operands), len(piece.result_types))
    return [*results, *jax_call(*saved, *tangents, piece=linear, steps=None)]


@functools.lru_cache(256)
def _bound(function: Callable[..., Sequence[Array]], *options: Hashable) -> Steps:
    """The same object each time, so that programs which hold it compare equal."""
    return functools.partial(function, *options)


def _jvp(
    operands: Sequence[Array], tangents: Tangents, piece: Piece, steps: Steps
) -> tuple[Sequence[Array], Tangents]:
    if not any(piece.inexact):
        return jax_call(*operands, piece=piece, steps=steps), [None] * len(piece.inexact)
    moving, given = present(tangents), [t for t in tangents if t is not None]
    steps = _bound(_in_steps, piece, moving)
    flat = jax_call(*operands, *given, piece=piece.pushed(moving), steps=steps)
    results, found = cut(flat, len(piece.result_types))
    return results, spread(found, piece.inexact)


def _split(operands: Sequence[Array], unknown: Flags, piece: Piece, steps: Steps) -> Results:
    if steps is None:
        return jax_call(*operands, piece=piece, steps=None), (True,) * len(piece.result_types)
    return split_inline(operands, unknown, build(steps, [x.type for x in operands]))


def _batched_steps(
    steps: Callable[..., Sequence[Array]], size: int, batched: Flags, wanted: Flags, *flat: Array
) -> list[Array]:
    types = [x.type.with_shape(x.shape[has:]) for x, has in zip(flat, batched)]
    results, flags = apply_batched(build(steps, types), flat, batched)
    if any(has and not wants for has, wants in zip(flags, wanted)):  # JAX knows that they are equal
        results = [y[0] if has > wants else y for y, has, wants in zip(results, flags, wanted)]
    return ensure_batched(results, flags, wanted, size)


def _batch(operands: Sequence[Array], batched: list[bool], piece: Piece, steps: Steps) -> Results:
    if piece.is_guarded and not all(is_inexact(x.dtype) for x in chosen(operands, batched)):
        # JAX would run the branch for every example, if its condition is among those.
        each = functools.partial(jax_call, piece=piece, steps=steps)
        return one_by_one(each, operands, batched), (True,) * len(piece.result_types)
    size = batch_size(operands, batched)
    mapped, flags = piece.batched(size, tuple(batched))
    steps = steps and _bound(_batched_steps, steps, size, tuple(batched), flags)
    return jax_call(*operands, piece=mapped, steps=steps), flags


def _guard(active: Array, *operands: Array, piece: Piece, steps: Steps) -> list[Array]:
    if steps:
        return apply_guarded(build(steps, [x.type for x in operands]), active, operands)
    if piece.may_hang_or_raise:
        return jax_call(active, *operands, piece=piece.guarded, steps=None)
    return jax_call(*operands, piece=piece, steps=None)


def _has_no_rules(equation: JaxprEqn) -> bool:
    """Whether its derivatives are those of what it computes, unlike those of a linear solve."""
    name, programs = equation.primitive.name, list(jaxprs_in_params(equation.params))
    is_plain = name in _PLAIN_HOLDERS or not (programs or name in _RULES_ONLY)
    return is_plain and internals.is_jaxs_own(equation.primitive)


def _is_plainly_linear(piece: Piece, linear: Flags) -> bool:
    is_plain = all(map(_has_no_rules, equations_in(piece.jaxpr, calls=True)))
    if not is_plain or isinstance(program := piece.translation, str):
        return False
    has_control = any(isinstance(e.primitive, kinds.Control) for e in program.equations)
    return not has_control and not nonlinear_part(program, linear)


def _transpose(
    cts: Sequence[Cotangent | None], *operands: Any, piece: Piece, steps: Steps
) -> Cotangents:
    """JAX knows no masks, so funcarr transposes what is plain enough if there are any."""
    linear = tuple(are_linear(operands))
    if any(ct and ct.mask for ct in cts) and _is_plainly_linear(piece, linear):
        return transpose_inline(cts, operands, inlined(piece.program))
    known = [*chosen(operands, negated(linear)), *(ct.cleaned() for ct in cts if ct)]
    return spread(unmasked(_applied(piece.transposed(linear, present(cts)), known)), linear)


def _samples(rng: np.random.Generator) -> list[Sample]:
    x = rng.normal(size=9).astype(np.float32)
    piece = Piece("sin", traced(lambda x: [jax.numpy.sin(x)], [jax.typeof(x)]))
    return [sample(x, piece=piece, steps=None)]


jax_call = kinds.Call(
    "jax_call",
    type_rule=lambda *_, piece, steps: piece.result_types,
    callee=lambda piece, steps: piece.program,
    evaluate=lambda *operands, piece, steps: run_now(piece.runner, operands),
    expand=lambda *operands, piece, steps: interpret(piece.program, operands),
    joint_jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    guard=_guard,
    samples=_samples,
)
"""It is not `costly`: a loop that saved its results would keep a model's weights for each step."""


def _traced(
    fun: Callable[..., PyTree],
    arguments: Callable[[Sequence[object]], PyTree],
    types: Sequence[ArrayType],
    weak: Flags,
) -> tuple[Piece, Rebuild]:
    rebuild: Rebuild

    def flat(*tracers: jax.Array) -> list[jax.Array]:
        nonlocal rebuild
        args, kwargs = arguments(tracers)
        leaves, rebuild, _ = leaves_of(fun(*args, **kwargs))
        return list(map(jax.numpy.asarray, as_words(leaves)[0]))

    name = str(getattr(fun, "__name__", type(fun).__name__))
    avals = [jax.core.ShapedArray(*type, weak_type=flag) for type, flag in zip(types, weak)]
    try:
        with outside_traces():
            jaxpr = traced(flat, avals)
    except (jax.errors.TracerArrayConversionError, LeakedTracerError) as failure:
        failure.add_note(f"If `{name}` closes over an array of funcarr's, pass it as an argument.")
        raise
    if any(isinstance(x, jax.core.Tracer) for x in jaxpr.consts):
        raise error(TypeError, f"`{name}` closes over a tracer of JAX's. Pass it as an argument.")
    return Piece(name, jaxpr), rebuild


def _as_operand(x: object) -> Array:
    array = as_strong(as_leaf(x, "`from_jax` got"))
    return p.cast(array, jax.dtypes.canonicalize_dtype(array.dtype))


def imported(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    known: BoundedCache[Hashable, tuple[Piece, Rebuild]] = BoundedCache(SIGNATURES_KEPT)

    @made_by("from_jax", fun, imported, fun)
    def on_funcarr_arrays(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        leaves, arguments, key = leaves_of((args, kwargs))
        words, as_keys, key_kinds = as_words(leaves)
        operands, config = list(map(_as_operand, words)), jax.config
        types = [x.type for x in operands]
        weak = tuple(is_weak(x) or getattr(x, "weak_type", False) for x in words)
        streams = config.jax_default_prng_impl, config.jax_threefry_partitionable
        key = key, key_kinds, weak, config.jax_enable_x64, streams, *types
        piece, rebuild = known.get(key) or known.remember(
            key, _traced(fun, lambda tracers: arguments(as_keys(tracers)), types, weak)
        )
        return rebuild(_applied(piece, operands))

    return on_funcarr_arrays
