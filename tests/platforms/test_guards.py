"""The fuzzer's guard pages fault on this system."""

import subprocess
import sys

import pytest

from tests.platforms.checkout import ROOT

CODE = """
import ctypes
from tests.fuzz.guards import guarded
memory = guarded(10, {arguments})
print(ctypes.string_at(memory.ctypes.data, 10) == memory.tobytes(), flush=True)
ctypes.memset(memory.ctypes.data + {offset}, 0, 1)
print("written")
"""


@pytest.mark.parametrize(
    ("arguments", "offset", "faults"),
    [("'after'", 9, False), ("'after'", 10, True), ("'after', bytes(10)", 0, True)],
)
def test_a_stray_write_faults(arguments, offset, faults):
    command = [sys.executable, "-c", CODE.format(arguments=arguments, offset=offset)]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.split() == ["True"] + ["written"] * (not faults), done.stderr
