"""Reading a loop's first carry before the loop, so that the loop can write to it in place."""

from collections.abc import Sequence

from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.primitive import Primitive
from funcarr.core.program import Program
from funcarr.primitives.kinds import Control
from funcarr.primitives.rewrites import SMALL
from funcarr.transforms.prune import prune, restrict


def with_reads_before_loop(
    loop: Primitive[list[Array]], operands: Sequence[Array], carries: int, varying: int, /,
    body: Program, **params: object,
) -> list[Array] | None:  # fmt: skip
    """For a body that closes over a large first carry, and needs only a little of it.

    The operands after the first `varying` are constants. None if there is no such carry.
    """
    large = {id(x) for x in operands[:carries] if x.size > SMALL}
    constants = dict(zip(body.inputs[varying:], operands[varying:]))
    shared = [v for v, x in constants.items() if id(x) in large]
    if not shared:
        return None
    # The loop may never run, so nothing that could raise or hang goes before it.
    pinned = (e for e in body.equations if e.acts or isinstance(e.primitive, Control))
    inside = body.dependents([*body.inputs[:varying], *(v for e in pinned for v in e.outputs)])
    stay = (e for e in body.equations if not e.outputs or e.outputs[0] in inside)
    needed = dict.fromkeys([*(v for e in stay for v in e.inputs), *body.outputs])
    reads = sorted((body.dependents(shared) - inside).intersection(needed))
    if 4 * sum(body.types[v].size for v in reads) > min(body.types[v].size for v in shared):
        return None
    values = interpret(restrict(body, constants, reads, effects=False), constants.values())
    given = {v: x for v, x in zip(body.inputs, operands) if v not in shared} | dict(
        zip(reads, values)
    )
    return loop(*given.values(), body=prune(body.with_inputs(given)), **params)
