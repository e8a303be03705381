"""Square systems."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.numpy.linalg.operands import solve_system

__all__ = ["solve_triangular"]


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """`x` with `a @ x = b`, from one triangle of `a`."""
    code = {0: 0, "N": 0, 1: 1, "T": 1, 2: 2, "C": 2}[trans]

    def solver(a: Array, b: Array) -> Array:
        a = p.conjugate(a) if code == 2 and a.dtype.kind == "c" else a
        return p.triangular_solve(
            a, b, transpose=code > 0, lower=lower, unit_diagonal=unit_diagonal
        )

    return solve_system("solve_triangular", solver, a, b)
