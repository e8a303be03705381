"""NVIDIA's own verdict on PTX, which needs no GPU."""

import contextlib
import importlib.util
import re
import subprocess
import tempfile
from collections import deque
from pathlib import Path

reports = deque(maxlen=1)  # of the last module's registers and spills


def _ptxas():
    (folder,) = importlib.util.find_spec("nvidia.cuda_nvcc").submodule_search_locations
    return Path(folder, "bin", "ptxas")


@contextlib.contextmanager
def assembling(code):
    """While the block runs, ptxas must accept the code for the architecture that it names."""
    if not importlib.util.find_spec("nvidia"):  # only on Linux, and not in `make test-platforms`
        yield
        return
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "module.ptx").write_bytes(code)
        (oldest,) = re.findall(rb"\.target (sm_\d+)", code)
        command = [_ptxas(), "-v", "-arch", oldest, "-o", "module.cubin", "module.ptx"]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as run:
            yield
            reports.append(complaint := run.communicate()[1])
            assert run.returncode == 0, complaint
