"""Turning a product that a loop adds up at every step into one product after the loop.

That is the gradient of a weight that each step multiplies by. One large product runs near the
processor's peak, while many small ones must each read and write the whole sum.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.program import Equation, Program, Var
from funcarr.transforms.flags import T
from funcarr.transforms.prune import prune

_SMALLEST_SUM = 256
_MOST_STACKED_BYTES = 1 << 28


def _summed_product(
    body: Program, position: int, uses: Counter[Var], length: int
) -> Equation | None:
    """The product in `carry = accumulate(carry, product)`, if stacking its operands is worth it."""
    made_by = {v: equation for equation in body.equations for v in equation.outputs}
    carry, total = body.inputs[position], made_by.get(body.outputs[position])
    if not total or total.primitive is not p.accumulate or carry not in total.inputs:
        return None
    product = made_by.get(total.inputs[total.inputs[0] == carry])
    if not product or product.primitive is not p.contract:
        return None
    if any(uses[v] != 1 for v in (carry, *total.outputs, *product.outputs)):
        return None
    size, stacked = body.types[carry].nbytes, sum(t.nbytes for t in body.types_of(product.inputs))
    is_worthwhile = body.types[carry].size >= _SMALLEST_SUM and stacked <= size
    return product if is_worthwhile and length * stacked <= _MOST_STACKED_BYTES else None


def with_products_after_loop(
    scan: Primitive[list[Array]], operands: Sequence[Array], body: Program, **loop: Any
) -> list[Array] | None:
    """The results of a scan, computed in this way. None if it has no such product."""
    carries = loop["carries"]
    uses = Counter([v for e in body.equations for v in e.inputs] + list(body.outputs))
    large = [k for k in range(carries) if operands[k].size >= _SMALLEST_SUM]
    moved = {
        k: product for k in large if (product := _summed_product(body, k, uses, loop["length"]))
    }
    if not moved:
        return None

    def staying(values: Sequence[T]) -> list[T]:
        return [x for k, x in enumerate(values) if k not in moved]

    factors = [v for product in moved.values() for v in product.inputs]
    shorter = prune(
        body.with_inputs(staying(body.inputs)).with_outputs(staying(body.outputs) + factors)
    )
    results = scan(*staying(operands), body=shorter, **loop | {"carries": carries - len(moved)})
    stacks = iter(results[-len(factors) :])
    results = results[: -len(factors)]
    for k, product in moved.items():
        left, right = (["step", *product.param(side)] for side in ("left", "right"))
        total = p.contract_labelled(
            next(stacks), left, next(stacks), right, range(operands[k].ndim)
        )
        results.insert(k, p.accumulate(operands[k], total))
    return results
