"""What an optimiser is, and how optimisers combine."""

from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple, TypeAlias

import funcarr.numpy as np
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.pytree import PyTree

__all__ = [
    "EmptyState", "GradientTransformation", "GradientTransformationExtraArgs", "MaskedState",
    "OptState", "Params", "Updates", "apply_updates", "chain", "global_norm", "identity",
    "incremental_update", "masked", "multi_transform", "partition", "set_to_zero", "stateless",
    "with_extra_args_support",
]  # fmt: skip

Params: TypeAlias = PyTree
Updates: TypeAlias = PyTree
OptState: TypeAlias = PyTree
Step: TypeAlias = tuple[Updates, OptState]


class GradientTransformation(NamedTuple):
    """`state = init(params)`, then `updates, state = update(gradients, state, params)`."""

    init: Callable[[Params], OptState]
    update: Callable[..., Step]


class GradientTransformationExtraArgs(GradientTransformation):
    """A transformation whose `update` also takes keywords, such as those of a line search."""


def with_extra_args_support(tx: GradientTransformation) -> GradientTransformationExtraArgs:
    """The transformation, made to ignore any keywords unless it takes them itself."""
    if isinstance(tx, GradientTransformationExtraArgs):
        return tx
    update = lambda updates, state, params=None, **_: tx.update(updates, state, params)
    return GradientTransformationExtraArgs(tx.init, update)


def no_steps() -> Array:
    return np.zeros((), np.int32)


def incremented(count: Array) -> Array:
    """One more step. The count stays at the greatest int32, and does not wrap."""
    return np.minimum(count, 2**31 - 2) + 1


class EmptyState(NamedTuple):
    """The state of a transformation that has none."""


class MaskedState(NamedTuple):
    """The state of `masked`."""

    inner_state: OptState


def stateless(f: Callable[[Updates, Params], Updates]) -> GradientTransformation:
    """The transformation that applies `f(updates, params)`."""
    return GradientTransformation(
        lambda params: EmptyState(), lambda updates, state, params=None: (f(updates, params), state)
    )


def identity() -> GradientTransformation:
    """Leave the updates as they are."""
    return stateless(lambda updates, _: updates)


def set_to_zero() -> GradientTransformation:
    """Make the updates zero, which freezes the parameters."""
    return stateless(lambda updates, _: tree.map(np.zeros_like, updates))


def chain(*transforms: GradientTransformation) -> GradientTransformationExtraArgs:
    """Apply transformations one after another. The state is a tuple of theirs."""
    transforms = tuple(map(with_extra_args_support, transforms))

    def update(updates: Updates, state: OptState, params: Params = None, **extra: object) -> Step:
        if len(state) != len(transforms):
            raise error(ValueError, f"{len(transforms)} transformations got {len(state)} states")
        states = []
        for transform, before in zip(transforms, state):
            updates, after = transform.update(updates, before, params, **extra)
            states.append(after)
        return updates, tuple(states)

    return GradientTransformationExtraArgs(lambda x: tuple(t.init(x) for t in transforms), update)


def masked(inner: GradientTransformation, mask: PyTree) -> GradientTransformation:
    """Apply `inner` only where `mask` is true. The other updates pass through unchanged.

    `mask` is a prefix of the parameters' tree with Python booleans, or a function that gives one.
    """

    inner = with_extra_args_support(inner)

    def flags(like: PyTree) -> PyTree:
        return mask(like) if callable(mask) else mask

    def kept(chosen: PyTree, whole: PyTree) -> PyTree:
        if whole is None:
            return None
        return tree.map(lambda flag, part: part if flag else None, chosen, whole)

    def update(updates: Updates, state: OptState, params: Params = None, **extra: object) -> Step:
        chosen = flags(updates)
        own = kept(chosen, updates), state.inner_state, kept(chosen, params)
        new, after = inner.update(*own, **extra)
        merged = tree.map(lambda flag, x, y: x if flag else y, chosen, new, updates)
        return merged, MaskedState(after)

    init = lambda params: MaskedState(inner.init(kept(flags(params), params)))
    return GradientTransformationExtraArgs(init, update)


def partition(
    transforms: Mapping[Hashable, GradientTransformation], param_labels: PyTree
) -> GradientTransformation:
    """Apply to each parameter the transformation that its label names.

    `param_labels` is a prefix of the parameters' tree, or a function that gives one.
    """

    def mask_for(wanted: Hashable) -> Callable[[Params], PyTree]:
        def mask(like: PyTree) -> PyTree:
            labels = param_labels(like) if callable(param_labels) else param_labels
            if unknown := set(tree.leaves(labels)) - set(transforms):
                raise error(ValueError, f"there is no transformation for the labels {unknown}")
            return tree.map(lambda label: label == wanted, labels)

        return mask

    return chain(*(masked(inner, mask_for(label)) for label, inner in transforms.items()))


multi_transform = partition


def apply_updates(params: Params, updates: Updates) -> Params:
    """The parameters plus the updates, in the parameters' dtypes.

    >>> import funcarr.numpy as np
    >>> apply_updates({"w": np.array([1.0])}, {"w": np.array([-0.25])})
    {'w': Array([0.75], dtype=float64)}
    """
    return tree.map(lambda x, step: np.add(x, step).astype(np.result_type(x)), params, updates)


def incremental_update(
    new_tensors: Params, old_tensors: Params, step_size: float | Array
) -> Params:
    """A step from the old values towards the new, as in a moving average of parameters."""
    return tree.map(lambda x, y: step_size * x + (1 - step_size) * y, new_tensors, old_tensors)


def squared(x: ArrayLike) -> Array:
    """The square of the magnitude."""
    x = np.asarray(x)
    return x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x


def global_norm(updates: Updates) -> Array:
    """The Euclidean norm of all the leaves together, in at least single precision."""
    leaves = [np.asarray(x, np.result_type(x, np.float32)) for x in tree.leaves(updates)]
    if not leaves:
        return np.zeros(())
    norm = np.linalg.norm(np.stack([np.linalg.norm(x) for x in leaves]))
    if not any(isinstance(x, Tracer) for x in leaves):
        return norm
    # The norm of a leaf of zeros is not differentiable, though the global norm is. So the tangent
    # comes from one norm of all the elements.
    return p.with_tangent_of(norm, np.linalg.norm(np.concatenate([np.ravel(x) for x in leaves])))
