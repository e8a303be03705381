"""Making arrays, rearranging them and indexing them."""

import numpy as np

from tests.functions.rows.elementwise import each
from tests.functions.table import row, uniform

V, M, S, T = uniform(5), uniform(3, 4), uniform(4, 4), uniform(2, 4, 6)
MASK, PICKS = np.array([True, False, True, True]), np.array([[3, -1], [0, 2], [1, 1]])
MODES = "constant edge linear_ramp maximum mean median minimum reflect symmetric wrap"


def changed(name, *args):
    """A row for a function whose NumPy namesake works in place."""

    def reference(x, *rest, inplace):
        getattr(np, name)(x, *rest)
        return x

    return row(f"numpy.{name}", *args, inplace=False, reference=reference)


ROWS = [
    row("numpy.empty_like", uniform(3), reference=np.zeros_like),
    row("numpy.asarray", [[V, V], [V, [1, 2, 3, 4, 5]]]),
    row("numpy.array", V, ndmin=3),
    *each("copy ones_like zeros_like", M),
    *each("ones zeros", (2, 3), np.int8),
    row("numpy.full", (2, 5), V),
    row("numpy.full_like", PICKS, 2.5),
    row("numpy.arange", 7, -3, -2),
    row("numpy.arange", 0.1, 1, 0.2, np.float32),
    row("numpy.linspace", V, 3, 4, retstep=True, axis=1),
    row("numpy.logspace", V, 3, 4, endpoint=False, base=2),
    row("numpy.geomspace", -abs(V), -30, 4),
    row("numpy.frombuffer", b"\x01\x02\x03\x04", np.int16),
    row("numpy.fromiter", range(4), float),
    row("numpy.fromfunction", lambda i, j: i - 2 * j, (2, 3)),
    row("numpy.meshgrid", V, V[:2], V[:3]),
    row("numpy.indices", (2, 3)),
    row("numpy.ix_", PICKS[0], PICKS[:, 1]),
    *each("eye tri", 3, 5, 1),
    row("numpy.identity", 3),
    *each("tril triu diag diagflat", M, -1),
    row("numpy.diag", V, 2),
    *each("diagonal trace", T, 1, 2, 1),
    row("numpy.reshape", T, (3, -1), "F"),
    *each("flip fliplr flipud matrix_transpose ravel rot90 transpose", T),
    *each("atleast_1d atleast_2d atleast_3d", V, 1.5),
    *each("moveaxis rollaxis swapaxes", T, 2, 0),
    row("numpy.expand_dims", M, (0, -1)),
    row("numpy.squeeze", T[:1, :, :1], 2),
    row("numpy.broadcast_to", M[:, :1], (2, 3, 2)),
    row("numpy.broadcast_arrays", M[:, :1], V),
    row("numpy.concatenate", [M, PICKS], axis=-1),
    *each("column_stack dstack hstack stack vstack", [V, -V]),
    row("numpy.append", M, V),
    row("numpy.block", [[M, PICKS], [V, 1]]),
    row("numpy.unstack", M, axis=1),
    *each("dsplit hsplit split vsplit", T, 2),
    row("numpy.array_split", V, 3),
    *each("resize tile", M, (2, 1, 3)),
    row("numpy.repeat", M, 2, axis=0),
    row("numpy.repeat", V, np.array([2, 0, 1, 3, 0]), static_shape=False),
    row("numpy.repeat", M, np.array([0, 4, 1]), 0, total_repeat_length=5,
        reference=lambda *args, total_repeat_length: np.repeat(*args)),
    row("numpy.roll", M, (1, -2), (0, 1)),
    row("numpy.roll", V, np.array(7)),
    *(row("numpy.pad", M, ((1, 0), (2, 5)), mode) for mode in MODES.split()),
    row("numpy.take", M, PICKS, axis=1),
    row("numpy.take", V, PICKS * 3, mode="wrap"),
    row("numpy.take_along_axis", M, PICKS, 1),
    row("numpy.take_along_axis", T[:, :, :1], PICKS[None], 1),
    row("numpy.choose", PICKS % 3, [V[:2], M[:, :1], 4]),
    row("numpy.delete", M, [0, -1], 1),
    row("numpy.delete", V, np.array(-2)),
    row("numpy.insert", M, 1, V[:3], 1),
    row("numpy.insert", V, np.array([5, 1, -4]), M[:, 0]),
    changed("put", M, PICKS, V[:4]),
    changed("put_along_axis", M, PICKS, V[:2], 1),
    changed("place", V[:4], MASK, M[0, :2]),
    changed("fill_diagonal", M, V[:2]),
    *each("diag_indices tril_indices triu_indices", 4, 1),
    *each("diag_indices_from tril_indices_from triu_indices_from", S),
    row("numpy.mask_indices", 3, lambda x, k: x.__array_namespace__().triu(x, k), 1,
        static_shape=False),
    row("numpy.ravel_multi_index", (PICKS, PICKS[0]), (3, 4), ("clip", "wrap"), "F"),
    row("numpy.unravel_index", PICKS + 9, (2, 3, 4)),
]  # fmt: skip

NO_ARRAYS = (
    "broadcast_shapes can_cast from_dlpack iscomplexobj isdtype isrealobj isscalar issubdtype "
    "iterable ndim promote_types result_type shape size get_printoptions load printoptions save "
    "savez set_printoptions"
)
ELSEWHERE = {f"numpy.{name}": "test_arrays.py" for name in NO_ARRAYS.split()}
