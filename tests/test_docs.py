"""The examples in docstrings, the manual and the demo all run."""

import doctest
import importlib
import pkgutil
import re
import runpy
from pathlib import Path

import pytest

import funcarr

ROOT = Path(__file__).parents[1]
NEED_OTHER_LIBRARIES = "funcarr.jax.", "funcarr.foreign.autograd"
# Walking the package, not the folders, meets each module once despite the symbolic links.
MODULES = [
    "funcarr",
    *(found.name for found in pkgutil.walk_packages(funcarr.__path__, "funcarr.")),
]
MODULES = [name for name in MODULES if not name.startswith(NEED_OTHER_LIBRARIES)]
DOCSTRINGS = [
    test
    for name in MODULES
    for test in doctest.DocTestFinder().find(importlib.import_module(name))
    if test.examples
]
RUNNABLE_BLOCK = re.compile(r'^```python exec="\w+".*?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PAGES = [path for path in sorted(ROOT.glob("docs/**/*.md")) if 'exec="' in path.read_text("utf-8")]


@pytest.mark.parametrize("example", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring(example):
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page(page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs")  # for the plots and tables
    blocks, namespace = RUNNABLE_BLOCK.findall(page.read_text("utf-8")), {"__name__": page.stem}
    assert blocks
    for block in blocks:
        exec(compile(block, page.name, "exec"), namespace)


def test_primitive_table_tells_native_code_from_callbacks():
    rows = runpy.run_path(str(ROOT / "docs" / "primitive_table.py"))["table"]().splitlines()
    assert "| `add` | elementwise | JVP, transpose | native | Add |" in rows
    assert "| `argsort` | library | – | callback | – |" in rows
    assert "| `cholesky` | library | JVP | native, LAPACK | – |" in rows


def test_demo_reaches_95_percent(capsys):
    runpy.run_path(str(ROOT / "examples" / "digits.py"), run_name="__main__")
    accuracy = re.search(r"Held-out accuracy: ([\d.]+)%", capsys.readouterr().out)
    assert float(accuracy[1]) >= 95
