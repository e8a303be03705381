import numpy as np
import scipy.linalg

from tests.functions.table import row, uniform


def definite(*shape, dtype=np.float64, seed=0):
    root = uniform(*shape, shape[-1], dtype=dtype, seed=seed)
    return root @ root.conj().mT + np.eye(shape[-1], dtype=dtype)


def sizes(result, xp):
    """Vectors without their arbitrary signs or phases."""
    return [xp.abs(x) for x in result]


def always_complex(function):
    return lambda a: function(a).astype(complex)


def numpy_row(name, *args, **kwargs):
    return row(f"numpy.linalg.{name}", *args, **kwargs)


def scipy_row(name, *args, **kwargs):
    return row(f"scipy.linalg.{name}", *args, **kwargs)


SQUARE, TALL, WIDE = uniform(3, 3), uniform(5, 3), uniform(2, 4)
COMPLEX, VECTOR = uniform(3, 3, dtype=complex), uniform(3)
FACTORS, PIVOTS = scipy.linalg.lu_factor(SQUARE)

ROWS = [
    numpy_row("cholesky", definite(2, 3)),
    numpy_row("cholesky", definite(10, dtype=complex), upper=True),
    numpy_row("cond", TALL),
    numpy_row("cond", SQUARE, 1),
    numpy_row("cross", TALL, VECTOR),
    numpy_row("det", uniform(2, 3, 3)),
    numpy_row("det", uniform(10, 10)),
    numpy_row("diagonal", uniform(2, 3, 4), offset=1),
    numpy_row("eig", COMPLEX),
    numpy_row("eigh", definite(2, 4), then=sizes),
    numpy_row("eigh", COMPLEX, "U", then=sizes),
    numpy_row("eigvals", SQUARE, reference=always_complex(np.linalg.eigvals)),
    numpy_row("eigvalsh", definite(2, 4, dtype=np.float32)),
    numpy_row("inv", uniform(2, 3, 3)),
    numpy_row("lstsq", TALL, uniform(5, 2)),
    numpy_row("lstsq", WIDE, uniform(2), then=lambda result, xp: result[0]),
    numpy_row("matmul", TALL, SQUARE),
    numpy_row("matrix_norm", uniform(2, 3, 4), ord="nuc", keepdims=True),
    numpy_row("matrix_power", SQUARE, -3),
    numpy_row("matrix_rank", uniform(2, 4, 2) @ WIDE, smooth=False),
    numpy_row("matrix_transpose", uniform(2, 3, 4)),
    numpy_row("multi_dot", [uniform(5), TALL, SQUARE, uniform(3, 2)]),
    numpy_row("norm", COMPLEX),
    numpy_row("norm", TALL, 3, 1),
    numpy_row("outer", VECTOR, uniform(4)),
    numpy_row("pinv", uniform(2, 4, 3)),
    numpy_row("qr", uniform(2, 5, 3)),
    numpy_row("slogdet", uniform(2, 3, 3)),
    numpy_row("solve", uniform(2, 3, 3), VECTOR),
    numpy_row("solve", definite(10), uniform(2, 10, 3)),
    numpy_row("svd", uniform(2, 5, 3), False, then=sizes),
    numpy_row("svd", uniform(2, 3, dtype=complex), then=sizes),
    numpy_row("svdvals", WIDE),
    numpy_row("tensordot", TALL, SQUARE, axes=1),
    numpy_row("tensorinv", uniform(4, 2, 2), 1),
    numpy_row("tensorsolve", uniform(2, 4, 2), uniform(4), (0, 2)),
    numpy_row("trace", uniform(2, 3, 4), offset=-1),
    numpy_row("vecdot", COMPLEX, VECTOR),
    numpy_row("vector_norm", uniform(2, 3, 4), axis=(2, 0), ord=np.inf),
    scipy_row("block_diag", WIDE, VECTOR, SQUARE),
    scipy_row("cho_factor", definite(3), then=lambda result, xp: xp.triu(result[0])),
    scipy_row("cho_solve", (definite(3), True), uniform(3, 2)),
    scipy_row("cholesky", definite(3, dtype=complex)),
    scipy_row("circulant", WIDE),
    scipy_row("companion", uniform(4)),
    scipy_row("convolution_matrix", VECTOR, 5, "same"),
    scipy_row("det", SQUARE),
    scipy_row("dft", 5, "sqrtn"),
    scipy_row("eigh", definite(4), definite(4, seed=1), subset_by_index=(1, 2), then=sizes),
    scipy_row("eigh_tridiagonal", uniform(4), VECTOR, then=sizes),
    scipy_row("expm", uniform(2, 4, 4) * np.array([0.1, 3])[:, None, None]),
    scipy_row("expm_frechet", SQUARE * 3, uniform(3, 3, seed=1)),
    scipy_row("fiedler", VECTOR),
    scipy_row("fiedler_companion", uniform(7)),
    scipy_row("hadamard", 4),
    scipy_row("hankel", VECTOR, uniform(4)),
    scipy_row("helmert", 4),
    scipy_row("hessenberg", uniform(4, 4), calc_q=True, smooth=False),
    scipy_row("hilbert", 4),
    scipy_row("inv", COMPLEX),
    scipy_row("invhilbert", 4),
    scipy_row("invpascal", 4, reference=lambda n: scipy.linalg.invpascal(n, exact=False)),
    scipy_row("leslie", uniform(4), VECTOR),
    scipy_row("lu", TALL),
    scipy_row("lu", uniform(10, 11), permute_l=True),
    scipy_row("lu_factor", SQUARE),
    scipy_row("lu_solve", (FACTORS, PIVOTS), VECTOR, trans=1),
    scipy_row("pascal", 4, reference=lambda n: scipy.linalg.pascal(n, exact=False)),
    scipy_row("polar", TALL),
    scipy_row("qr", TALL, pivoting=True),
    scipy_row("qr_multiply", TALL, VECTOR, "left"),
    scipy_row("rsf2csf", *scipy.linalg.schur(uniform(5, 5)), smooth=False),
    scipy_row("schur", SQUARE, smooth=False),
    scipy_row("solve", definite(3), VECTOR, assume_a="pos"),
    scipy_row("solve_sylvester", SQUARE, uniform(2, 2), uniform(3, 2)),
    scipy_row("solve_triangular", COMPLEX, VECTOR, "C", lower=True),
    scipy_row("sqrtm", definite(3), reference=always_complex(scipy.linalg.sqrtm)),
    scipy_row("svd", WIDE, compute_uv=False),
    scipy_row("toeplitz", VECTOR, uniform(4)),
]
