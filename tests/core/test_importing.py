"""What importing funcarr does, seen from a new interpreter."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python(code, directory):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("name", ["primitives", "transforms"])
def test_a_bare_import_from_the_checkout_is_refused(name):
    assert f"ImportError: import this package as `funcarr.{name}`" in (
        python(f"import {name}", ROOT).stderr
    )


def test_a_users_module_may_have_the_same_name(tmp_path):
    (tmp_path / "transforms.py").write_text("import funcarr\nslope = funcarr.grad(abs)(-2.0)")
    assert python("import transforms; print(transforms.slope)", tmp_path).stdout == "-1.0\n"


def test_heavy_libraries_wait_until_they_are_needed(tmp_path):
    code = "import sys, funcarr; funcarr.grad(funcarr.numpy.sin)(1.0); print(*sys.modules)"
    loaded = set(python(code, tmp_path).stdout.split())
    assert "funcarr" in loaded
    assert not loaded & {"scipy", "llvmlite"}


def test_a_package_is_imported_on_first_use(tmp_path):
    code = "import funcarr; print(funcarr.experimental.io_callback is funcarr.io_callback)"
    assert python(code, tmp_path).stdout == "True\n"


def test_global_state_is_left_alone(tmp_path):
    code = """
import os, signal, sys, threading, warnings, numpy
state = lambda: (
    numpy.geterr(), numpy.get_printoptions(), dict(os.environ), list(warnings.filters),
    sys.getrecursionlimit(), signal.getsignal(signal.SIGINT), threading.active_count(),
)
before = state()
import funcarr
funcarr.numpy.log(0.0)
print(state() == before)
"""
    assert python(code, tmp_path).stdout == "True\n"
