"""`save` and `load`."""

import dataclasses
import json
import os
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy
import pytest
import safetensors.numpy

import funcarr
import funcarr.numpy as np
from funcarr import load, optim, save, tree
from tests.checks import close, refused

FILES = Path(__file__).with_name("files")
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
DTYPES += ["f2", "bfloat16", "f4", "f8", "c8", "c16"]


@dataclasses.dataclass
class Layer:
    weight: Any
    name: str = "layer"


def everything():
    """What `files/version-1-plain.safetensors` holds."""
    return {
        "dtypes": [np.arange(-1, 5).reshape(2, 3).astype(dtype) for dtype in DTYPES],
        "key": funcarr.random.key(7),
        "shapes": (np.asarray(1 - 2j), np.asarray(-0.0), np.zeros((0, 3)), np.zeros(0, complex)),
        "python": [None, True, 2**70, -0.0, float("inf"), 1j, "é", (), [], {}],
        "keys": {2: np.ones(1), "2": np.zeros(1), (1, "a"): 0, None: 1, 0.5: 2},
        "__metadata__": np.ones(2),
        "shapes.0": np.ones(3),
    }


def training():
    """What `files/version-1-training.safetensors` holds."""
    params, optimizer = [Layer(np.arange(2.0))], optim.adamw(optim.linear_schedule(1, 0, 9))
    return params, optimizer.update(params, optimizer.init(params), params)[1]


def exactly(value):
    is_array = lambda x: isinstance(x, funcarr.Array)
    return repr(tree.map(lambda x: (x.type, x.tobytes()) if is_array(x) else x, value))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a file é.safetensors"


def test_files_of_version_1_open():
    assert exactly(load(FILES / "version-1-plain.safetensors")) == exactly(everything())
    like = tree.map(np.zeros_like, training())
    assert exactly(load(FILES / "version-1-training.safetensors", like)) == exactly(training())


@pytest.mark.parametrize("value", [everything(), np.ones(2), None, 3, {}])
def test_round_trip(path, value):
    save(path, value)
    assert exactly(load(path)) == exactly(value)
    assert os.listdir(path.parent) == [path.name]


def test_any_layout(path):
    x = numpy.arange(6.0).reshape(2, 3)
    values = (x.T, x.astype(">f8")[::-1], np.asarray(x).T, np.broadcast_to(1j, (2, 2)), x[0, 0])
    save(path, values)
    close(load(path), values)


def test_other_nodes_are_dicts_without_like(path):
    save(path, {"net": Layer(np.ones(2))})
    close(load(path), {"net": {"weight": [1, 1]}})
    assert list(safetensors.numpy.load_file(path)) == ["net.weight"]
    with refused(ValueError, path.name, "'net.weight' has shape (2,), not (3,)"):
        load(path, {"net": Layer(np.ones(3))})
    with refused(ValueError, "only `like` has ['other.weight']"):
        load(path, {"other": Layer(np.ones(2))})


def test_other_peoples_files(path):
    safetensors.numpy.save_file({"net.0.weight": numpy.ones(2)}, path, {"format": "pt"})
    close(load(path), {"net.0.weight": [1, 1]})
    close(load(path, like={"net": [Layer(np.zeros(2))]})["net"][0].weight, [1, 1])


def forged(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def described(text, version="1"):
    return forged({"__metadata__": {"funcarr.version": version, "funcarr.tree": text}})


def claiming(dtype, shape, size):
    return {"x": {"dtype": dtype, "shape": shape, "data_offsets": [0, size]}}


BAD_FILES = {
    "empty": (b"", "truncated"),
    "cut": (forged(claiming("F32", [2], 8), b"1234"), "truncated"),
    "pickle": (b"\x80\x04cos\nsystem\n.", "not a safetensors file"),
    "huge header": (struct.pack("<Q", 2**62) + b"{}", "truncated"),
    "huge tensor": (forged(claiming("U8", [2**50], 2**50)), "truncated"),
    "huge and empty": (forged(claiming("F64", [0, 2**62, 2**62], 0)), "cannot load"),
    "float8": (forged(claiming("F8_E4M3", [1], 1), b"0"), "F8_E4M3"),
    "newer": (described("null", "2"), "upgrade funcarr"),
    "missing tensor": (described('{"array": "x"}'), "damaged"),
    "deep": (described("[" * 100_000), "damaged"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files(path, name):
    path.write_bytes(BAD_FILES[name][0])
    with refused(ValueError, path.name, BAD_FILES[name][1]):
        load(path)


def test_missing_files_and_folders(path):
    with pytest.raises(FileNotFoundError, match=path.name):
        load(path)
    with pytest.raises(FileNotFoundError, match=path.name):
        save(path / "inside", 1)


def test_what_cannot_be_stored_leaves_the_file(path):
    save(path, 1)
    with refused(TypeError, "tree['f'] is a builtin_function"):
        save(path, {"f": abs})
    assert load(path) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize(("handler", "ending"), [("SIG_IGN", "OSError"), ("SIG_DFL", "")])
def test_a_full_disk_or_a_crash_leaves_the_earlier_file(path, handler, ending):
    save(path, "earlier")
    code = f"""
import funcarr, numpy, resource, safetensors.numpy, signal, sys
signal.signal(signal.SIGXFSZ, signal.{handler})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
funcarr.save(sys.argv[1], numpy.ones(100_000))
"""
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert done.returncode == 1 if ending else done.returncode < 0
    assert ending in done.stderr
    assert load(path) == "earlier"
    assert not ending or os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform != "linux", reason="needs links, modes and any bytes in names")
def test_links_and_modes_are_kept(tmp_path):
    path, link = tmp_path / os.fsdecode(b"\xff"), tmp_path / "link"
    save(path, 1)
    path.chmod(0o640)
    link.symlink_to(path)
    save(link, 2)
    assert (load(path), link.is_symlink(), path.stat().st_mode & 0o777) == (2, True, 0o640)


def test_a_missing_extra_says_what_to_install(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with refused(ImportError, "funcarr[safetensors]"):
        save(path, 1)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        save(pipe, 1)
    with pytest.raises(IsADirectoryError):
        save(f"{tmp_path}/folder/", 1)
    assert pipe.is_fifo()
    assert list(tmp_path.iterdir()) == [pipe]
