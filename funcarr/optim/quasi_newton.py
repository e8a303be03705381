"""The limited-memory method of Broyden, Fletcher, Goldfarb and Shanno."""

from typing import NamedTuple

import funcarr.numpy as np
from funcarr import lax, tree
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.optim import tree as trees
from funcarr.optim.base import GradientTransformation, Step, chain, identity, incremented, no_steps
from funcarr.optim.linesearch import one_like, scale_by_zoom_linesearch
from funcarr.optim.scaling import scale_by_learning_rate
from funcarr.optim.schedules import ScalarOrSchedule
from funcarr.pytree import PyTree

__all__ = ["ScaleByLBFGSState", "lbfgs", "scale_by_lbfgs"]

_ZOOM = scale_by_zoom_linesearch(20, initial_guess_strategy="one")


class ScaleByLBFGSState(NamedTuple):
    """The last parameters and gradient, and rings of their changes and of `1 / vdot` of those."""

    count: Array  # type: ignore[assignment]
    params: PyTree
    updates: PyTree
    diff_params_memory: PyTree
    diff_updates_memory: PyTree
    weights_memory: Array


def _times_inverse_hessian(vector: PyTree, memory: PyTree, order: Array, scale: Array) -> PyTree:
    """Nocedal's two loops, over the memory in the `order` of its age."""

    def back(q: PyTree, k: Array) -> tuple[PyTree, Array]:
        move, change, weight = tree.map(lambda x: x[k], memory)
        alpha = weight * trees.vdot(move, q).real
        return trees.add_scale(q, -alpha, change), alpha

    def forth(r: PyTree, entry: tuple[Array, Array]) -> tuple[PyTree, None]:
        move, change, weight = tree.map(lambda x: x[entry[0]], memory)
        return trees.add_scale(r, entry[1] - weight * trees.vdot(change, r).real, move), None

    vector, alphas = lax.scan(back, vector, order, reverse=True)
    return lax.scan(forth, trees.scale(scale, vector), (order, alphas))[0]


def scale_by_lbfgs(
    memory_size: int = 10, scale_init_precond: bool = True
) -> GradientTransformation:
    """Multiply the gradient by the inverse Hessian that the last steps suggest. It needs `params`.

    With `scale_init_precond`, directions that they say nothing of get the last step's curvature.
    """
    if memory_size < 1:
        raise error(ValueError, f"`memory_size` must be positive, not {memory_size}")

    def init(params: PyTree) -> ScaleByLBFGSState:
        like = params, params, one_like(params)
        memory = tree.map(lambda x: np.zeros_like(x, shape=(memory_size, *np.shape(x))), like)
        return ScaleByLBFGSState(no_steps(), *trees.zeros_like((params, params)), *memory)

    def update(updates: PyTree, state: PyTree, params: PyTree = None) -> Step:
        if params is None:
            raise error(ValueError, "L-BFGS needs params: `update(gradients, state, params)`")
        now, is_first = trees.cast_like((params, updates), state[1:3]), state.count == 0
        move, change = trees.sub(now, trees.where(is_first, now, state[1:3]))
        overlap, size = trees.vdot(change, move).real, trees.vdot(change, change).real
        entry = move, change, np.where(overlap == 0, 0, 1 / overlap)
        order = (state.count + np.arange(memory_size)) % memory_size
        memory = tree.map(lambda ring, x: ring.at[order[-1]].set(x), state[3:], entry)
        cautious = np.minimum(1, 1 / trees.norm(lax.stop_gradient(updates)))
        scale = np.where(is_first, cautious, np.where(size > 0, overlap / size, 1))
        scale = scale if scale_init_precond else np.ones_like(scale)
        after = ScaleByLBFGSState(incremented(state.count), *now, *memory)
        return _times_inverse_hessian(now[1], memory, order, scale), after

    return GradientTransformation(init, update)


def lbfgs(
    learning_rate: ScalarOrSchedule | None = None, memory_size: int = 10,
    scale_init_precond: bool = True, linesearch: GradientTransformation | None = _ZOOM,
) -> GradientTransformation:  # fmt: skip
    """L-BFGS, by default with `scale_by_zoom_linesearch`, whose keywords `update` then needs.

    >>> from funcarr import optim
    >>> f, x, optimizer = lambda x: (x - 3) ** 2, 0.0, lbfgs()
    >>> state = optimizer.init(x)
    >>> for _ in range(2):
    ...     y, slope = optim.value_and_grad_from_state(f)(x, state=state)
    ...     step, state = optimizer.update(slope, state, x, value=y, grad=slope, value_fn=f)
    ...     x = optim.apply_updates(x, step)
    >>> x.round(6)
    Array(3., dtype=float64)
    """
    descent = scale_by_learning_rate(1.0 if learning_rate is None else learning_rate)
    return chain(scale_by_lbfgs(memory_size, scale_init_precond), descent, linesearch or identity())
