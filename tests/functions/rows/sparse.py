"""These take sparse arrays or functions, so they are tested on their own."""

ROWS = []
ELSEWHERE = {
    "scipy.linalg.funm": "test_funm.py",
    **{
        f"scipy.sparse.{name}": "test_arrays.py"
        for name in ("diags_array", "eye_array", "issparse", "kron")
    },
    **{f"scipy.sparse.linalg.{name}": "test_linalg.py" for name in ("eigsh", "spsolve")},
}
