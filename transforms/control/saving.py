"""Choosing which values a loop stacks for its backward pass, and which it computes again."""

from collections.abc import Iterable, Sequence

from funcarr.core.program import Equation, Program, Var
from funcarr.transforms.exactness import is_decision, is_exact
from funcarr.transforms.huge import huge_values


def choose_saved(body: Program, needed: Sequence[Var], carries: int, slices: int) -> list[Var]:
    """Few bytes from which cheap operations give all that is needed.

    What follows from the loop's constants and rows by cheap operations is free, and so is what
    never changes. A carry or a costly result is not computed again, unless it is huge. Nor is a
    decision about an inexact value: the backward pass may run on another back end, and would then,
    for example, find no element that equals a saved maximum.
    """
    varying = body.dependents(body.inputs[: carries + slices])
    huge = huge_values(body)
    recipes: dict[Var, Equation] = {}
    stored = set(body.inputs[:carries])  # these, and all that need them, are not free
    inexact: set[Var] = set()  # what might come out differently the second time
    for equation in body.equations:
        is_unsure = not inexact.isdisjoint(equation.inputs)
        decides = is_unsure and is_decision(body, equation)
        is_kept = equation.primitive.costly or decides
        if not huge.keys().isdisjoint(equation.outputs):  # a threshold needs no saved value
            is_kept = decides and varying.issuperset(equation.inputs)
        if (is_kept and not varying.isdisjoint(equation.outputs)) or equation.has_effect:
            stored.update(equation.outputs)
            continue
        if is_unsure or not is_exact(body, equation):
            inexact.update(equation.outputs)
        if not stored.isdisjoint(equation.inputs):
            stored.update(equation.outputs)
            recipes.update(dict.fromkeys(equation.outputs, equation))

    def size(variables: Iterable[Var]) -> int:
        return sum(body.types[v].nbytes for v in variables)

    def step_back(always: bool) -> set[Var]:
        saved = stored.intersection(needed)
        for var, recipe in reversed(recipes.items()):
            if var in saved:
                instead = stored.intersection(recipe.inputs) - saved
                if always or size(instead) <= size([var]):
                    saved.remove(var)
                    saved |= instead
        return saved

    return sorted(min(step_back(always=False), step_back(always=True), key=size))
