"""The manual is built without JAX, so its tutorial is run here."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("jax")

PAGE = Path(__file__).parents[2] / "docs" / "tutorials" / "jax.md"


def test_tutorial():
    script = "".join(re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL))
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.startswith("0.30 and 4.00")
    assert "improve ran on funcarr" in printed
