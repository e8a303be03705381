"""NVIDIA's own verdict on PTX, which needs no GPU."""

import contextlib
import importlib.util
import subprocess
import tempfile
from pathlib import Path

ARCHITECTURES = ("sm_75", "sm_90")


def _ptxas():
    (folder,) = importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations
    return Path(folder, "bin", "ptxas")


@contextlib.contextmanager
def assembling(code):
    """While the block runs, ptxas must accept the code for each architecture."""
    if not importlib.util.find_spec("nvidia"):  # only on Linux, and not in `make test-platforms`
        yield
        return
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        Path(folder, "module.ptx").write_bytes(code)
        commands = [[_ptxas(), "-arch", a, "-o", a, "module.ptx"] for a in ARCHITECTURES]
        runs = [
            stack.enter_context(subprocess.Popen(c, cwd=folder, stderr=subprocess.PIPE, text=True))
            for c in commands
        ]
        yield
        for run in runs:
            complaint = run.communicate()[1]
            assert run.returncode == 0, complaint
