"""`funcarr.distributed` with long messages, and across a network, on whichever MPI is installed."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.platforms.checkout import ROOT

MPIEXEC = Path(sys.executable).with_name("mpiexec")
pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="needs an MPI beside this Python")

IN_PIECES = """
import numpy
from funcarr.distributed import all_gather, broadcast, messages, psum, rank
messages._LONGEST_MESSAGE = 64
for dtype in ("i1", "f2", "f8", "c16"):
    for size in (0, 4, 64, 65, 201):
        rows = (numpy.arange(2 * size).reshape(2, size) % 59).astype(dtype)
        assert numpy.array_equal(all_gather(rows[rank()]), rows)
        assert numpy.array_equal(broadcast(rows[rank()], root=1), rows[1])
        assert numpy.array_equal(psum(rows[rank()]), rows[0] + rows[1])
print("passed")
"""

LONG = """
import numpy
from funcarr.distributed import messages, rank
x = numpy.zeros(2**31 + 5, "u1")  # untouched pages take no memory
x[:: 2**29] = x[-1] = 1 + rank()
marks = lambda y: numpy.concatenate([y[..., :: 2**29], y[..., -1:]], -1).tolist()
assert marks(*messages.broadcast([x], 1)) == [2] * 6
assert marks(*messages.psum([x])) == [3] * 6
assert marks(*messages.all_gather([x])) == [[1] * 6, [2] * 6]
print("passed")
"""

HOSTS = "192.0.2.1", "192.0.2.2"  # addresses that are set aside for examples

# What the launcher takes for ssh. A host has a name of its own, or MPI would share memory with it.
REMOTE_SHELL = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
host=$1; shift
exec ip netns exec "$NAMESPACE_PREFIX$host" unshare --uts sh -c "hostname $host; $*"
"""

ACROSS_THE_CABLE = """
import runpy, socket, sys, numpy
from funcarr.distributed import psum, rank
runpy.run_path("tests/distributed/on_every_rank.py", run_name="__main__")
assert numpy.array_equal(psum(numpy.arange(1e6) + rank()), 2 * numpy.arange(1e6) + 1)
sys.stdout.write(f"on {socket.gethostname()}\\n")
"""


def output_of(command, **settings):
    settings = os.environ | {"MPIEXEC_TIMEOUT": "300", "FUNCARR_NUM_THREADS": ""} | settings
    done = subprocess.run(command, cwd=ROOT, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    "script",
    [pytest.param(IN_PIECES, id="pieces"), pytest.param(LONG, id="2 GiB", marks=pytest.mark.slow)],
)
def test_long_messages(script):
    in_memory = {"UCX_TLS": "self,sm", "OMPI_MCA_btl": "self,sm"}
    found = output_of([MPIEXEC, "-n", "2", sys.executable, "-c", script], **in_memory)
    assert found.count("passed") == 2


@pytest.fixture
def remote_shell(tmp_path, monkeypatch):
    """The way into two new network namespaces. A cable joins them, and they reach nothing else."""
    if not shutil.which("ip") or os.geteuid():
        pytest.skip("needs root, and iproute2")
    shell, prefix = tmp_path / "ssh", f"funcarr-{os.getpid()}-"
    shell.write_text(REMOTE_SHELL)
    shell.chmod(0o755)
    monkeypatch.setenv("NAMESPACE_PREFIX", prefix)
    ip, names = lambda words: output_of(["ip", *words.split()]), [prefix + host for host in HOSTS]
    try:
        for name in names:
            ip(f"netns add {name}")
        ip(f"-n {names[0]} link add eth0 type veth peer name eth0 netns {names[1]}")
        for name, host in zip(names, HOSTS):
            ip(f"-n {name} address add {host}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
        yield shell
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.slow
def test_two_hosts(remote_shell, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(ACROSS_THE_CABLE)
    if "Open MPI" in output_of([MPIEXEC, "--version"]):
        # Bound, both ranks would spin on the first core.
        options = "--bind-to none "
        options += f"--prtemca plm_ssh_agent {remote_shell} --mca pml ob1 --mca btl self,tcp --host"
    else:
        options = f"-launcher ssh -launcher-exec {remote_shell} -iface eth0 -hosts"
    launch = [MPIEXEC, *options.split(), ",".join(HOSTS), "-n", "2", sys.executable, script]
    # The two hosts have the same cores, and so each takes one.
    settings = {"UCX_TLS": "self,tcp", "FI_PROVIDER": "tcp", "FUNCARR_NUM_THREADS": "1"}
    found = output_of([remote_shell, HOSTS[0], shlex.join(map(str, launch))], **settings)
    for k, host in enumerate(HOSTS):
        assert f"passed on {k} of 2" in found and f"on {host}" in found
    received = output_of([remote_shell, HOSTS[1], "cat /sys/class/net/eth0/statistics/rx_bytes"])
    assert int(received) > 8_000_000
