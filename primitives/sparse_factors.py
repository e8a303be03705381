"""SciPy's SuperLU, and how long its factors live.

Factors have no size that is known in advance, so no array can hold them. A program passes round
the matrix's *digest* instead, under which they are kept for as long as something has a `Claim`.
A solve that finds none factorises again, so no result depends on what is kept.
"""

import collections
import contextlib
import hashlib
import threading
import weakref
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from funcarr.core.primitive import quiet_context
from funcarr.core.types import NDArray

if TYPE_CHECKING:  # SciPy is slow to import
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import SuperLU

__all__ = ["Claim", "System", "claim_on", "factors_of", "holding_claims"]

_MOST_BYTES = 1 << 29  # that one thread keeps, besides its latest factors
_BYTES_OF_ANY = 1 << 19  # what is counted for the smallest matrix, so that 1,024 are kept
_BYTES_OF_THREAD = 1 << 23
_MOST_CLAIMS = _MOST_BYTES // _BYTES_OF_ANY
_ROUNDING = 8  # in epsilons: a matrix is singular if moving its entries this far makes it so
_LONGEST_ROW_BY_DEGREE = 100  # the minimum degree ordering is quadratic in a dense row


class System(NamedTuple):
    """A square matrix in compressed rows, and SuperLU's name for an ordering, or ""."""

    data: NDArray
    indices: NDArray
    indptr: NDArray
    ordering: str

    def digest(self) -> bytes:
        state = hashlib.sha256(
            repr([self.ordering, *((x.dtype, x.size) for x in self[:3])]).encode()
        )
        for part in self[:3]:
            state.update(np.ascontiguousarray(part).data)
        return state.digest()


def _has_diagonal_pivots(matrix: "csr_array", sizes: "csr_array") -> bool:
    """Whether the pattern is symmetric and the diagonal dominates, as in most discretised PDEs."""
    if np.diff(matrix.indptr).max() > _LONGEST_ROW_BY_DEGREE:
        return False
    if (sizes.sum(1) > 2.001 * sizes.diagonal()).any():
        return False
    flipped = matrix.tocsc()
    return all(
        map(np.array_equal, (flipped.indptr, flipped.indices), (matrix.indptr, matrix.indices))
    )


def _has_null_vector(factors: "SuperLU", matrix: "csr_array", sizes: "csr_array") -> bool:
    """SuperLU reports only a pivot that is exactly 0, and rounding seldom leaves one.

    A solve then gives a huge null vector. The test is entry by entry, so that no scaling of rows
    or columns makes a sound matrix fail it.
    """
    eps, weights = np.finfo(matrix.dtype).eps, 2 + np.sin(np.arange(matrix.shape[0]) ** 2.0)
    z = factors.solve((sizes.sum(1) * weights).astype(matrix.dtype), "T")
    if not 1 / np.sqrt(eps) < (largest := abs(z).max()) < np.inf:
        return False
    z = np.where(abs(z) > np.sqrt(eps) * largest, z / largest, 0)
    return bool((abs(matrix @ z) <= _ROUNDING * eps * (sizes @ abs(z))).all())


def _factorised(system: System) -> "SuperLU | None":
    """The factors of the transpose, since SuperLU reads columns. None if it is singular."""
    from scipy import sparse
    from scipy.sparse import linalg

    size = len(system.indptr) - 1
    matrix = sparse.csr_array(system[:3], (size, size), copy=True)
    matrix.check_format()
    matrix.sum_duplicates()
    sizes = abs(matrix)
    # With no rows to exchange, ordering them with the columns halves the factors.
    is_symmetric = not system.ordering and _has_diagonal_pivots(matrix, sizes)
    ordering = "MMD_AT_PLUS_A" if is_symmetric else system.ordering or "COLAMD"
    try:
        factors = linalg.splu(matrix.T, ordering, options={"SymmetricMode": is_symmetric})
    except RuntimeError as failure:
        if "singular" not in str(failure) and "failed to factorize" not in str(failure):
            raise
        return None
    return None if _has_null_vector(factors, matrix, sizes) else factors


class _Factors:
    """SciPy frees factors only on the thread that made them, and only while that is running.

    The main thread always is. Any other may end before a pullback that it made does, so it has a
    thread make them which then waits to free them.
    """

    def __init__(self, system: System) -> None:
        self.box: list[SuperLU | None] = []
        if threading.current_thread() is threading.main_thread():
            self.box.append(_factorised(system))
            self.size = _BYTES_OF_ANY
        else:
            made, released = Future[None](), threading.Event()
            weakref.finalize(self, released.set).atexit = False
            arguments = system, self.box, made, released
            threading.Thread(target=_keep, args=arguments, daemon=True).start()
            made.result()
            self.size = _BYTES_OF_THREAD
        self.size += self.box[0].nnz * (system.data.itemsize + 4) if self.box[0] else 0


def _keep(
    system: System, box: "list[SuperLU | None]", made: Future[None], released: threading.Event
) -> None:
    try:
        box.append(quiet_context().run(_factorised, system))
    except Exception as failure:
        return made.set_exception(failure)
    made.set_result(None)
    released.wait()
    box.clear()


class _Store(threading.local):
    """The factors that one thread keeps, with the latest used last."""

    def __init__(self) -> None:
        self.factors: dict[bytes, _Factors] = {}
        self.size = 0
        self.runs: list[collections.deque[Claim]] = []

    def drop(self, digest: bytes) -> None:
        if dropped := self.factors.pop(digest, None):
            self.size -= dropped.size

    def get(self, digest: bytes, system: System) -> _Factors:
        found = self.factors.pop(digest, None)
        if found is None:
            for other in list(self.factors):  # a claim may have ended on another thread
                if self.size > _MOST_BYTES or other not in _claims:
                    self.drop(other)
            found = _Factors(system)
            self.size += found.size
        self.factors[digest] = found
        return found


class Claim:
    """While it lives, factors are kept under its digest."""

    def __init__(self, digest: bytes) -> None:
        weakref.finalize(self, _store.drop, digest)


_store = _Store()
_claims: weakref.WeakValueDictionary[bytes, Claim] = weakref.WeakValueDictionary()


def claim_on(digest: bytes) -> Claim:
    """A claim, which the compiled code that is running holds too."""
    claim = _claims.get(digest)
    if claim is None:
        claim = _claims[digest] = Claim(digest)
    if _store.runs:
        _store.runs[-1].append(claim)
    return claim


def factors_of(system: System, digest: bytes) -> "SuperLU | None":
    """The factors of a finite system's transpose, or None if it is singular."""
    claim = _claims.get(digest)
    return _factorised(system) if claim is None else _store.get(digest, system).box[0]


@contextlib.contextmanager
def holding_claims() -> Iterator[None]:
    """For one run of compiled code."""
    _store.runs.append(collections.deque(maxlen=_MOST_CLAIMS))
    try:
        yield
    finally:
        _store.runs.pop()
