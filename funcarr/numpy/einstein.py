"""`einsum`: products and sums written with a label for each axis."""

import functools
import operator
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.types import Axes, DTypeLike, Shape
from funcarr.eager.plans import planned
from funcarr.lax.products import PrecisionLike, factors
from funcarr.numpy.arguments import no_out
from funcarr.numpy.conversion import asarray
from funcarr.numpy.matrices import diagonal
from funcarr.numpy.products import Labels, unbroadcast

__all__ = ["einsum"]

Term = tuple[Any, ...]
"""One operand's labels, which are letters or numbers. Those that `...` stands for are negative."""


@planned(8)
def einsum(
    subscripts: Any, /, *operands: Any, out: None = None,
    optimize: bool | str | Sequence[str | Sequence[int]] = "auto", precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """A sum of products in Einstein's notation, as a string or as lists after each operand.

    Three or more operands are multiplied in the order that `opt_einsum` finds cheapest.
    `optimize` names its strategy or gives a path; False keeps the order written.

    >>> import funcarr.numpy as np
    >>> np.einsum("ij,j->i", np.eye(2), np.array([3.0, 4.0]))
    Array([3., 4.], dtype=float64)
    """
    no_out(out)
    if isinstance(subscripts, str):
        terms, output = _split(subscripts)
    else:
        given = subscripts, *operands
        terms, operands = tuple(map(_numbered, given[1::2])), given[:-1:2]
        output = _numbered(given[-1]) if len(given) % 2 else None
    arrays = factors(operands, preferred_element_type, precision)
    terms, output, extents = _resolved(terms, output, tuple(x.shape for x in arrays))
    pending = [_distinct(x, term, extents) for x, term in zip(arrays, terms)]
    for step in _path([labels for _, labels in pending], output, extents, optimize):
        chosen = [pending[k] for k in sorted(step)]
        pending = [item for k, item in enumerate(pending) if k not in step]
        while len(chosen) > 1:
            later = [label for _, labels in pending + chosen[2:] for label in labels]
            chosen[:2] = [_multiplied(*chosen[0], *chosen[1], [*output, *later], not later)]
        pending += chosen
    if len(pending) != 1:
        raise error(ValueError, f"the einsum path {optimize} leaves {len(pending)} operands")
    x, labels = _summed(*pending[0], output)
    return asarray(p.permute(x, map(labels.index, output)), preferred_element_type)


def _numbered(labels: Iterable[SupportsIndex | EllipsisType]) -> Term:
    term = tuple(label if label is ... else operator.index(label) for label in labels)
    if any(label is not ... and label < 0 for label in term):
        raise error(ValueError, f"einsum labels cannot be negative, but some are {term}")
    return term


@functools.lru_cache(1024)
def _split(subscripts: str) -> tuple[tuple[Term, ...], Term | None]:
    def as_term(text: str) -> Term:
        labels = re.findall(r"\.\.\.|.", text)
        if not all(label == "..." or label.isalpha() for label in labels):
            raise error(ValueError, f"invalid einsum subscripts {subscripts!r}")
        return tuple(... if label == "..." else label for label in labels)

    inputs, arrow, output = "".join(subscripts.split()).partition("->")
    return tuple(map(as_term, inputs.split(","))), as_term(output) if arrow else None


def _expanded(term: Term, count: int) -> Term:
    if term.count(...) > 1:
        raise error(ValueError, "an einsum term can hold only one ellipsis")
    return tuple(k for label in term for k in (range(-count, 0) if label is ... else [label]))


@functools.lru_cache(1024)
def _resolved(
    terms: tuple[Term, ...], output: Term | None, shapes: tuple[Shape, ...]
) -> tuple[tuple[Term, ...], Term, dict[Hashable, int]]:
    """A label for every axis of the operands and the result, and each label's length."""
    counts = [
        len(shape) - len(term) + 1 if ... in term else 0 for term, shape in zip(terms, shapes)
    ]
    full = tuple(map(_expanded, terms, counts))
    if len(terms) != len(shapes) or list(map(len, full)) != list(map(len, shapes)):
        raise error(ValueError, f"the einsum subscripts do not fit operands of shapes {shapes}")
    extents: dict[Hashable, int] = {}
    for term, shape in zip(full, shapes):
        for label, n in zip(term, shape):
            known = extents.get(label, 1)
            if (1 not in (known, n) and known != n) or shape[term.index(label)] != n:
                raise error(ValueError, f"einsum label {label!r} has two sizes in shapes {shapes}")
            extents[label] = n if known == 1 else known
    if output is None:
        uses = Counter(label for term in terms for label in term if label is not ...)
        output = (..., *sorted(label for label, count in uses.items() if count == 1))
    output = _expanded(output, max(counts))
    if len(set(output) & set(extents)) != len(output):
        raise error(ValueError, "each einsum output label must occur once, and in some operand")
    return full, output, extents


def _path(
    terms: list[Labels], output: Term, extents: dict[Hashable, int],
    optimize: bool | str | Sequence[str | Sequence[int]],
) -> Sequence[Sequence[int]]:  # fmt: skip
    """Which operands to multiply at each step. Their product joins the end of the list."""
    if isinstance(optimize, list | tuple):
        return [step for step in optimize if step != "einsum_path"]
    if len(terms) < 3 or optimize is False:
        return [range(len(terms))]
    strategy = "auto" if optimize is True else optimize
    return _cheapest(tuple(map(tuple, terms)), output, tuple(extents.items()), strategy)


@functools.lru_cache(1024)
def _cheapest(
    terms: tuple[Term, ...], output: Term, extents: tuple[tuple[Hashable, int], ...],
    strategy: Hashable,
) -> list[Axes]:  # fmt: skip
    import opt_einsum

    symbols = {label: opt_einsum.get_symbol(k) for k, (label, _) in enumerate(extents)}
    *inputs, result = ("".join(symbols[label] for label in term) for term in (*terms, output))
    shapes = [tuple(dict(extents)[label] or 1 for label in term) for term in terms]
    equation = f"{','.join(inputs)}->{result}"
    return list(opt_einsum.contract_path(equation, *shapes, shapes=True, optimize=strategy)[0])


def _distinct(x: Array, term: Labels, extents: dict[Hashable, int]) -> tuple[Array, Labels]:
    """An operand without the axes that broadcast, and the diagonal of those that share a label."""
    labels = list(unbroadcast(term, x.shape, extents))
    x = p.reshape_to(x, tuple(extents[label] for label in labels))
    for label in term:
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            x = diagonal(x, 0, first, second)
            del labels[second], labels[first]
            labels.append(label)
    return x, labels


def _summed(x: Array, labels: Labels, needed: Labels) -> tuple[Array, Labels]:
    axes = tuple(k for k, label in enumerate(labels) if label not in needed)
    return p.reduce_sum(x, axes=axes) if axes else x, [k for k in labels if k in needed]


def _multiplied(
    x: Array, left: Labels, y: Array, right: Labels, needed: Labels, is_last: bool
) -> tuple[Array, Labels]:
    x, left = _summed(x, left, [*needed, *right])
    y, right = _summed(y, right, [*needed, *left])
    # Batch axes, rows, then columns, as a product of matrices has them.
    natural = dict.fromkeys([*(k for k in left if k in right), *left, *right])
    result = needed if is_last else [label for label in natural if label in needed]
    return p.contract_labelled(x, left, y, right, result), result
