"""The solvers take functions, so they have no rows."""

ROWS = []
ELSEWHERE = {
    "scipy.optimize.least_squares": "ecosystem/test_solvers.py",
    "scipy.optimize.minimize": "ecosystem/test_solvers.py",
}
