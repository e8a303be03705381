"""Forward differentiation of the arithmetic in an expression, for routines that are slopes."""

from collections.abc import Iterator

from funcarr.scalar.expr import Expr, fma, walk

__all__ = ["slope"]


def _partials(node: Expr) -> Iterator[Expr | int]:
    """The slope of a node in each of its arguments."""
    if node.op == "div":
        yield from (1 / node.args[1], -node / node.args[1])
    elif node.op in ("mul", "fma"):
        yield from (node.args[1], node.args[0], 1)
    else:
        yield from {"add": (1, 1), "sub": (1, -1), "neg": (-1,)}[node.op]


def slope(result: Expr, seeds: dict[Expr, Expr]) -> Expr:
    """The slope of a rational function of the keys of `seeds`, whose own slopes are its values."""
    slopes = dict(seeds)
    for node in walk([result], set(seeds)):
        if slopes.keys().isdisjoint(node.args):
            continue
        # Going backwards leaves a product for last, where it fuses with the sum so far.
        for arg, partial in reversed(list(zip(node.args, _partials(node)))):
            if arg not in slopes:
                continue
            if node in slopes:
                slopes[node] = fma(slopes[arg], partial, slopes[node])
            else:
                slopes[node] = slopes[arg] * partial
    return slopes[result]
