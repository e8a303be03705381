"""Interpreters for other platforms, each made on first use and kept in one folder."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from tests.platforms.checkout import ROOT

HERE = Path(__file__).parent
FOLDER = Path(os.environ.get("PLATFORMS_DIR") or ROOT / ".platforms_cache").absolute()
TOOLS = FOLDER / "tools" / "bin"
PROJECT = ROOT / "pyproject.toml"
EXTRAS = tomllib.loads(PROJECT.read_text("utf-8"))["project"]["optional-dependencies"]
NOT_EVERYWHERE = "cuda", "cupy", "mpi", "nvidia", "nvmath", "onnx"
TEST_PACKAGES = [name for name in EXTRAS["test"] if not name.startswith(NOT_EVERYWHERE)]

# py-rattler is conda's installer as a library, so pip alone is enough to get micromamba.
GET_MICROMAMBA = """
import asyncio, sys, rattler
records = asyncio.run(rattler.solve(
    ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
))
asyncio.run(rattler.install(records, sys.argv[1], show_progress=False))
"""


def run(*command):
    """Run a step of an installation, and show its output only if it fails."""
    path = os.pathsep.join([str(TOOLS), os.environ["PATH"], str(FOLDER / "micromamba" / "bin")])
    environment = os.environ | {"PATH": path}
    subprocess.run(command, env=environment, check=True, capture_output=True, text=True)


def made(name, make):
    """The folder of this name, after `make(folder)` has once run to its end."""
    folder = FOLDER / name
    if not (folder / "ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        make(folder)
        (folder / "ready").touch()
    return folder


def get_uv():
    def make(folder):
        run(sys.executable, "-m", "venv", folder)
        run(TOOLS / "pip", "install", "uv", "py-rattler")

    made("tools", make)


def get_micromamba():
    get_uv()
    if not shutil.which("micromamba"):
        made("micromamba", lambda folder: run(TOOLS / "python", "-c", GET_MICROMAMBA, folder))


def install(*options):
    run("uv", "pip", "install", "--compile-bytecode", "--only-binary", ":all:", *options)


def conda(name, *programs, extras=(), lowest=False, packages=TEST_PACKAGES):
    """conda-forge's Python, with PyPI's wheels. `lowest` takes each dependency at its minimum."""
    get_micromamba()
    channel = "--override-channels", "--channel", "conda-forge", "--root-prefix", FOLDER / "mamba"
    create = lambda folder: run("micromamba", "create", "-y", *channel, "-p", folder, *programs)
    python, pins = made(name, create) / "bin" / "python", FOLDER / name / "requirements.txt"
    resolution = "--resolution", "lowest-direct" if lowest else "highest"
    choose = "uv", "pip", "compile", "--python", python, "--only-binary", ":all:", "--upgrade"
    run(*choose, *resolution, *(f"--extra={extra}" for extra in extras), PROJECT, "-o", pins)
    install("--python", python, "-r", pins, *packages)
    return python


def _emulated(name, site_packages, version, platform):
    folder = made(name, lambda folder: run("bash", HERE / f"{name}.sh", folder))
    target = "--target", folder / site_packages, "--python-version", version
    install(*target, "--python-platform", platform, "-r", PROJECT, *TEST_PACKAGES)
    return folder / "python"


def aarch64():
    get_uv()
    if not (FOLDER / "aarch64" / "ready").exists() and os.geteuid() == 0:
        run("apt-get", "update")  # for qemu, which is unpacked and not installed
    return _emulated(
        "aarch64", "root/usr/lib/python3/dist-packages", "3.11", "aarch64-manylinux_2_36"
    )


def windows():
    get_micromamba()
    if not shutil.which("wine"):
        run("apt-get", "update")
        run("apt-get", "install", "-y", "--no-install-recommends", "wine64", "wine")
    return _emulated("windows", "py/Lib/site-packages", "3.12", "x86_64-pc-windows-msvc")
