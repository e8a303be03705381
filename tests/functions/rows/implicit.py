"""Solvers take functions, so they are tested on their own."""

ROWS = []
ELSEWHERE = dict.fromkeys(
    [
        "lax.custom_linear_solve",
        "lax.custom_root",
        "scipy.sparse.linalg.bicgstab",
        "scipy.sparse.linalg.cg",
        "scipy.sparse.linalg.gmres",
    ],
    "test_implicit.py",
) | {"scipy.integrate.odeint": "test_odeint.py", "scipy.integrate.solve_ivp": "test_solve_ivp.py"}
