"""python -m funcarr.jax script.py"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("jax")

ROOT = Path(__file__).parents[2]


def launched(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    command = sys.executable, "-m", "funcarr.jax", *arguments
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=120
    )


def test_a_script_runs_as_it_would_and_on_funcarr(tmp_path):
    (folder := tmp_path / "a folder").mkdir()
    (folder / "beside.py").write_text("LIMIT = 9")
    (folder / "é 'odd'.script").write_text("""
import os, pickle, sys
os.environ["JAX_ENABLE_X64"] = "1"
import jax, beside, funcarr.jax
jax.config.update("jax_num_cpu_devices", 3)
class Own: pass
pickle.dumps(Own())
y = jax.lax.while_loop(lambda x: x < beside.LIMIT, lambda x: 2 * x, 1)
print(__name__, sys.argv[1:], y, y.dtype, jax.device_count(), funcarr.jax.report()[-1])
sys.exit(7)
""")
    done = launched(tmp_path, "a folder/é 'odd'.script", "--help", "--", "a b", "")
    record = "Record(name='while', fallback=None)"
    assert done.stdout == f"__main__ ['--help', '--', 'a b', ''] 16 int64 3 {record}\n", done.stderr
    assert done.returncode == 7


def test_a_script_that_fails(tmp_path):
    (tmp_path / "-bad.py").write_text("1 / 0")
    done = launched(tmp_path, "--", "-bad.py")
    assert (done.returncode, "ZeroDivisionError" in done.stderr) == (1, True)


@pytest.mark.parametrize("arguments", [(), ("absent.py",)])
def test_no_script(tmp_path, arguments):
    done = launched(tmp_path, *arguments)
    assert (done.returncode, done.stderr.startswith("usage")) == (2, True)
