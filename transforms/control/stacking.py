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
from funcarr.transforms.prune import count_uses, prune

_SMALLEST_SUM = 256
_MOST_STACKED_BYTES = 1 << 28


def _summed_product(
    body: Program, position: int, made_by: dict[Var, Equation], uses: Counter[Var]
) -> Equation | None:
    """The product in `carry = accumulate(carry, product)`."""
    carry, total = body.inputs[position], made_by.get(body.outputs[position])
    if not total or total.primitive is not p.accumulate or carry not in total.inputs:
        return None
    product = made_by.get(total.inputs[total.inputs[0] == carry])
    if not product or product.primitive is not p.contract:
        return None
    return product if all(uses[v] == 1 for v in (carry, *total.outputs, *product.outputs)) else None


def _worth_stacking(body: Program, carries: int, length: int) -> dict[int, Equation]:
    """The products whose sums outweigh their factors. A factor that two share counts once."""
    made_by, uses = {v: e for e in body.equations for v in e.outputs}, count_uses(body)
    large = {k: t for k, t in enumerate(body.input_types[:carries]) if t.size >= _SMALLEST_SUM}
    moved, stacked = {}, set[Var]()
    for k in sorted(large, key=lambda k: -large[k].nbytes):
        if product := _summed_product(body, k, made_by, uses):
            more = sum(body.types[v].nbytes for v in set(product.inputs) - stacked)
            if more <= large[k].nbytes and length * more <= _MOST_STACKED_BYTES:
                moved[k] = product
                stacked.update(product.inputs)
    return dict(sorted(moved.items()))


def with_products_after_loop(
    scan: Primitive[list[Array]], operands: Sequence[Array], body: Program, **loop: Any
) -> list[Array] | None:
    """The results of a scan, computed in this way. None if it has no such product."""
    carries = loop["carries"]
    if not (moved := _worth_stacking(body, carries, loop["length"])):
        return None

    def staying(values: Sequence[T]) -> list[T]:
        return [x for k, x in enumerate(values) if k not in moved]

    factors = list(dict.fromkeys(v for product in moved.values() for v in product.inputs))
    shorter = prune(
        body.with_inputs(staying(body.inputs)).with_outputs(staying(body.outputs) + factors)
    )
    results = scan(*staying(operands), body=shorter, **loop | {"carries": carries - len(moved)})
    stacks = dict(zip(factors, results[-len(factors) :]))
    results = results[: -len(factors)]
    for k, product in moved.items():
        left, right = (["step", *product.param(side)] for side in ("left", "right"))
        x, y = (stacks[v] for v in product.inputs)
        total = p.contract_labelled(x, left, y, right, range(operands[k].ndim))
        results.insert(k, p.accumulate(operands[k], total))
    return results
