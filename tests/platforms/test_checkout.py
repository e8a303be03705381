"""funcarr imports in place from a checkout that has no symbolic links."""

import subprocess
import sys

from tests.platforms.checkout import copy_without_links

CODE = """
import os, pickle, funcarr, funcarr.numpy as np
from funcarr.transforms.control import scan
for module in (funcarr, funcarr.primitives.special, scan):
    assert os.path.relpath(module.__file__).split(os.sep)[0] != os.pardir, module
print(funcarr.jit(pickle.loads(pickle.dumps(funcarr.grad(np.square))))(3.0))
"""


def test_it_imports_in_place(tmp_path):
    copy_without_links(tmp_path, ["funcarr", "primitives", "transforms"])
    assert (tmp_path / "funcarr" / "primitives").is_file()
    command = [sys.executable, "-c", CODE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "6.0\n", done.stderr
