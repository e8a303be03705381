"""Graphs as plain data, and running them on arrays or tracers."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from funcarr.core.array import Array
from funcarr.onnx.reading.importer import Importer, folded

__all__ = ["Body", "Graph", "Node"]

_NEED_NO_VALUES = ("Shape", "Size")


class Node(NamedTuple):
    """`outputs = function(*inputs, **attributes)`. An input that is left out has the name ''."""

    op: str
    name: str
    function: Importer
    inputs: tuple[str, ...]
    attributes: dict[str, object]
    outputs: tuple[str, ...]
    known: tuple[str, ...] = ()
    """The inputs whose values it needs, or is better for having, while it is traced."""

    @property
    def subgraphs(self) -> dict[str, Graph]:
        return {key: value for key, value in self.attributes.items() if isinstance(value, Graph)}

    @property
    def reads(self) -> set[str]:
        return set(self.inputs).union(*(g.free for g in self.subgraphs.values())) - {""}

    def run(self, values: Mapping[str, Array]) -> Sequence[Array]:
        operands = [values[name] if name else None for name in self.inputs]
        bodies = {key: Body(graph, values) for key, graph in self.subgraphs.items()}
        try:
            if bodies:
                result = self.function(*operands, **self.attributes | bodies)
            else:
                result = folded(self.function, *operands, **self.attributes)
            results = result if isinstance(result, list | tuple) else [result]
            if any(self.outputs[len(results) :]):
                raise NotImplementedError(f"{self.op} gives only {len(results)} outputs here")
        except Exception as problem:
            problem.add_note(f"  in the ONNX node {self.name or self.outputs[0]!r} ({self.op})")
            raise
        return results


@dataclass(frozen=True, eq=False)
class Graph:
    """Nodes in the order they run."""

    inputs: tuple[str, ...]
    constants: dict[str, Array]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    @cached_property
    def free(self) -> set[str]:
        """The names that it reads before it defines them."""
        needed = set(self.outputs)
        for node in reversed(self.nodes):
            needed.difference_update(node.outputs)
            needed.update(node.reads)
        return needed.difference(self.inputs, self.constants)

    @cached_property
    def _last_uses(self) -> list[set[str]]:
        seen, dying = set(self.outputs), []
        for node in reversed(self.nodes):
            dying.append(node.reads.union(node.outputs) - seen)
            seen.update(node.reads)
        return dying[::-1]

    @cached_property
    def known(self) -> set[str]:
        """The names that shapes and axes are computed from, which must not be traced."""
        varying = set(self.inputs)
        for node in self.nodes:
            if node.op not in _NEED_NO_VALUES and not varying.isdisjoint(node.reads):
                varying.update(node.outputs)
        known: set[str] = set()
        for node in reversed(self.nodes):
            known.update(node.known, *(graph.known for graph in node.subgraphs.values()))
            is_wanted = not known.isdisjoint(node.outputs) and varying.isdisjoint(node.outputs)
            if is_wanted and node.op not in _NEED_NO_VALUES:
                known.update(node.reads)
        return known - varying

    def run(self, inputs: Sequence[Array], outer: Mapping[str, Array]) -> list[Array]:
        own = self.constants | dict(zip(self.inputs, inputs))
        values = ChainMap(own, outer)  # type: ignore[arg-type]
        for node, dying in zip(self.nodes, self._last_uses):
            own.update(zip(node.outputs, node.run(values)))
            for name in dying:
                own.pop(name, None)
        return [values[name] for name in self.outputs]


class Body(NamedTuple):
    """A subgraph, with the values around it."""

    graph: Graph
    scope: Mapping[str, Array]

    def __call__(self, *inputs: Array) -> list[Array]:
        return self.graph.run(inputs, self.scope)
