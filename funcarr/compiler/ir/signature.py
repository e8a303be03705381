"""What nests have in common whose code differs only in the addresses of their buffers."""

from collections.abc import Hashable

import numpy as np

from funcarr.compiler.ir.buffers import Access, Buffer, Place, Store
from funcarr.compiler.ir.loops import Nest
from funcarr.scalar.affine import Affine, Counter
from funcarr.scalar.expr import Expr


def signature(nest: Nest, counters: list[Counter]) -> Hashable:
    """Buffers and values are numbered in the order met, and counters by their place in the list."""
    buffers = {buffer: k for k, buffer in enumerate(nest.uses[0] | nest.uses[1])}
    numbers: dict[object, object] = {counter: ("counter", k) for k, counter in enumerate(counters)}
    numbers |= {node: k for k, node in enumerate(nest.nodes)}

    def affine(x: Affine) -> Hashable:
        return x.offset, *[(numbers.get(atom, atom), k) for atom, k in x.terms.items()]

    def access(x: Access) -> Hashable:
        return buffers.setdefault(x.buffer, len(buffers)), *map(affine, x.index)

    def attribute(node: Expr) -> Hashable:
        if node.op in ("load", "index", "first_lane"):
            return access(node.attr) if node.op == "load" else affine(node.attr)
        return node.attr.tobytes() if isinstance(node.attr, np.generic) else id(node.attr)

    values = [(x.op, x.dtype, attribute(x), *map(numbers.get, x.args)) for x in nest.nodes]
    actions = [
        (access(a.access), numbers[a.value], a.combine, a.fresh)
        if isinstance(a, Store)
        else (numbers[a.failed], numbers[a.detail], a.failure)
        for a in nest.actions
    ]
    return nest.shape, nest.is_product, *values, *actions, *map(_layout, buffers)


def _layout(x: Buffer) -> Hashable:
    return x.dtype, x.shape, x.order, *x.strides, *x.windows, x.place is Place.NOWHERE
