"""Choosing which values a loop stacks for its backward pass, and which it computes again."""

from collections.abc import Iterable, Sequence

from funcarr.core.program import Equation, Program, Var


def choose_saved(body: Program, needed: Sequence[Var], carries: int, slices: int) -> list[Var]:
    """Few bytes from which cheap operations give all that is needed.

    What follows from the loop's constants and rows by cheap operations is free, and so is what
    never changes. A carry or a costly result cannot be computed again.
    """
    varying = body.dependents(body.inputs[: carries + slices])
    recipes: dict[Var, Equation] = {}
    stored = set(body.inputs[:carries])  # these, and all that need them, are not free
    for equation in body.equations:
        is_costly = equation.primitive.costly or equation.has_effect
        if (is_costly and not varying.isdisjoint(equation.outputs)) or equation.has_effect:
            stored.update(equation.outputs)
        elif not stored.isdisjoint(equation.inputs):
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
