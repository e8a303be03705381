"""What `funcarr.jax` and `funcarr.torch` do without those libraries."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import funcarr

ROOT = Path(__file__).parents[2]


def test_importing_imports_neither():
    code = "import sys, funcarr; funcarr.jax.report(), funcarr.torch.to_torch\n"
    code += "sys.exit('jax' in sys.modules or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    "library, call",
    [
        ("jax", lambda: funcarr.jax.install()),
        ("jax", lambda: funcarr.jax.jit(abs)),
        ("jax", lambda: funcarr.jax.from_jax(abs)),
        ("jax", lambda: funcarr.jax.to_jax(abs)),
        ("torch", lambda: funcarr.torch.to_torch(abs)),
    ],
)
def test_a_missing_library_is_named(library, call, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=f"`{library}` extra"):
        call()


def test_jaxs_private_names_are_in_one_file():
    files = (ROOT / "funcarr" / "jax").rglob("*.py")
    private = re.compile(r"\b_src\b|\b(jax|jaxlib|mlir|dtype)\._[a-z]")
    assert [x.name for x in files if private.search(x.read_text("utf-8"))] == ["internals.py"]
