"""Scripts as users start them: alone, and under `mpiexec` on this machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from funcarr import distributed

MPIEXEC = Path(sys.executable).with_name("mpiexec")
CHECKS = str(Path(__file__).with_name("on_every_rank.py"))
START = "import os, sys, time, funcarr; from funcarr.distributed import *; "
LAUNCHED_RANK = "int(os.environ.get('PMI_RANK') or os.environ['PMIX_RANK'])"

needs_mpiexec = pytest.mark.skipif(not MPIEXEC.exists(), reason="needs the mpich package")


def python(*arguments, ranks=None):
    launcher = [MPIEXEC, "-n", str(ranks)] if ranks else []
    # Ranks talk through shared memory, and the launcher ends any that hang.
    settings = {"MPIEXEC_TIMEOUT": "100", "UCX_TLS": "self,sm", "FUNCARR_NUM_THREADS": ""}
    settings["OMPI_MCA_btl"] = "self,sm"
    command = [*launcher, sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)


@needs_mpiexec
def test_two_ranks():
    done = python(CHECKS, ranks=2)
    assert sorted(done.stdout.splitlines()) == ["passed on 0 of 2", "passed on 1 of 2"], done.stderr
    assert done.returncode == 0


def test_the_same_script_runs_alone_without_mpi4py():
    hidden = "import runpy, sys; sys.modules['mpi4py'] = None"
    done = python("-c", f"{hidden}; runpy.run_path({CHECKS!r}, run_name='__main__')")
    assert done.stdout == "passed on 0 of 1\n", done.stderr


@needs_mpiexec
@pytest.mark.parametrize(
    ("script", "message"),
    [
        (START + f"1 / {LAUNCHED_RANK}; funcarr.jit(psum)(1.0)", "ZeroDivisionError"),
        (START + "1 / rank(); time.sleep(500)", "ZeroDivisionError"),
        (START + "rank() and sys.exit(0); psum(1.0)", "another rank has finished"),
        pytest.param(
            START + "psum(funcarr.numpy.ones(rank() + 1))", "same shapes", marks=pytest.mark.slow
        ),
        (START + "funcarr.jit(psum)({'ab'[rank()]: 1.0})", "reached psum of x['"),
        pytest.param(
            START + "all_gather([1.0] * rank()); all_gather([1.0])",
            "reached all_gather of",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            START + "pmean([1, 1.0][rank()])", "reached psum of x: ", marks=pytest.mark.slow
        ),
        pytest.param(
            START + "funcarr.grad(lambda *xs: sum(psum(xs)), rank())(1.0, 1.0)",
            "same leaves",
            marks=pytest.mark.slow,
        ),
        ("import sys; sys.modules['mpi4py'] = None; " + START, "pip install 'funcarr[mpi]'"),
    ],
)
def test_a_failure_ends_the_job(script, message):
    done = python("-c", script, ranks=2)
    assert done.returncode != 0
    assert message in done.stderr
    assert "timed out" not in (done.stdout + done.stderr).lower()


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="root=1"):
        distributed.broadcast(1.0, root=1)
    with pytest.raises(TypeError, match="`psum` got a str"):
        distributed.psum({"name": "text"})
