"""Check a card: `python -m tests.gpu`. It installs nothing: GPU machines are often offline."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
NEEDED = [
    "cupy",
    "llvmlite",
    "ml_dtypes",
    "numpy",
    "opt_einsum",
    "optree",
    "platformdirs",
    "scipy",
    "threadpoolctl",
]
PYTEST = ["-m", "pytest", "-q", "--tb=short"]
# In the order of what they would teach, each with the packages that only it needs.
PARTS = [
    (["benchmarks/bandwidth.py", "--describe"], []),
    ([*PYTEST, "tests/gpu/test_arrays.py", "tests/gpu/test_schedules.py", "-m", "gpu"], ["pytest"]),
    (["benchmarks/bandwidth.py"], []),
    (["benchmarks/race.py", "--device", "gpu"], ["jax"]),
    ([*PYTEST, "tests/gpu", "-m", "gpu and not slow", "-n", "auto"], ["pytest", "xdist"]),
    ([*PYTEST, "tests/gpu/test_cupy_api.py"], ["pytest"]),
]


def main():
    wanted = {*NEEDED, "nvmath", *(name for _, names in PARTS for name in names)}
    missing = {name for name in wanted if not importlib.util.find_spec(name)}
    print("Missing packages:", ", ".join(sorted(missing)) or "none", flush=True)
    if missing.intersection(NEEDED):
        return 1
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    # The driver's cache of assembled PTX would flatter the first calls.
    environment = os.environ | {
        "PYTHONPATH": path,
        "PYTHONUNBUFFERED": "1",
        "CUDA_CACHE_DISABLE": "1",
    }
    statuses = []
    for command, names in PARTS:  # each runs even if one before it has failed
        is_skipped = bool(missing.intersection(names))
        print("== skipped:" if is_skipped else "==", *command, flush=True)
        run = [sys.executable, *command]
        statuses.append(is_skipped or subprocess.call(run, cwd=ROOT, env=environment))
    return int(any(statuses))


if __name__ == "__main__":
    raise SystemExit(main())
