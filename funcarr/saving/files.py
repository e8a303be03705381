"""Writing and reading safetensors files."""

import contextlib
import errno
import json
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from funcarr.core.array import Array, from_numpy
from funcarr.core.errors import error
from funcarr.pytree import PyTree
from funcarr.saving.structure import Encoder, decoded, shaped_like

__all__ = ["load", "save"]

FORMAT_VERSION = 1
_VERSION, _TREE = "funcarr.version", "funcarr.tree"
_READABLE = {
    "BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64",
    "C64",
}  # fmt: skip


def _safetensors() -> ModuleType:
    try:
        import safetensors.numpy
    except ImportError:
        advice = "pip install 'funcarr[safetensors]'"
        raise error(ImportError, f"`save` and `load` need safetensors: {advice}") from None
    import ml_dtypes  # noqa: F401  (teaches NumPy the name bfloat16)

    return safetensors


def save(path: str | os.PathLike[str], tree: PyTree) -> None:
    """Write a pytree of arrays, numbers and strings to a safetensors file, with its structure.

    The file is replaced in one step: after a crash or a full disk, the earlier one is whole.
    """
    safetensors, encoder = _safetensors(), Encoder()
    metadata = {_VERSION: str(FORMAT_VERSION), _TREE: json.dumps(encoder.describe(tree))}
    with _replacing(_regular_file(os.fsdecode(path))) as temporary:
        try:
            safetensors.numpy.save_file(encoder.tensors, temporary, metadata)
        except safetensors.SafetensorError as cause:
            raise error(OSError, f"cannot write {os.fsdecode(path)!r}: {cause}") from None


def _regular_file(name: str) -> Path:
    """Renaming onto a pipe or a device would destroy it, and `Path` drops a final slash."""
    path = Path(name)
    if name.endswith(("/", os.sep)) or path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), name)
    if path.exists() and not path.is_file():
        raise error(OSError, f"cannot write {name!r}: it is not a regular file")
    return path


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A file beside `path`, which takes its place once it is whole and on the disk."""
    target = path.resolve()  # a symbolic link stays one
    temporary = target.with_name(f".funcarr-{secrets.token_hex(8)}.tmp")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        mode = temporary.stat().st_mode  # safetensors may put a private file in its place
        temporary.chmod(mode | 0o600)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    except OSError as cause:
        if cause.errno is None:
            raise
        raise OSError(cause.errno, cause.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def load(path: str | os.PathLike[str], like: PyTree = None) -> PyTree:
    """The tree that `save` wrote, or any other safetensors file as a dict. No code is run.

    Args:
        path: The file.
        like: A tree with the same paths and shapes, whose containers the result has. Without it,
            dataclasses and named tuples come back as dicts. Dtypes are the file's.
    """
    name = os.fsdecode(path)
    metadata, tensors = _read(name)
    is_ours = _VERSION in metadata
    try:
        stored = decoded(json.loads(metadata[_TREE]), tensors) if is_ours else tensors
    except (KeyError, RecursionError, TypeError, ValueError) as cause:
        message = f"{name!r} has a damaged description of its tree: {cause}"
        raise error(ValueError, message) from None
    try:
        return stored if like is None else shaped_like(like, stored, is_flat=not is_ours)
    except ValueError as cause:
        raise error(ValueError, f"{name!r} does not fit `like`: {cause}") from None


def _read(name: str) -> tuple[dict[str, str], dict[str, Array]]:
    safetensors = _safetensors()
    Path(name).open("rb").close()  # for Python's own error, which has the name and the number
    try:
        with safetensors.safe_open(name, "numpy") as file:
            metadata = file.metadata() or {}
            if (version := metadata.get(_VERSION)) not in (None, str(FORMAT_VERSION)):
                raise ValueError(
                    f"it has format version {version!r:.40}, and this funcarr reads up to "
                    f"{FORMAT_VERSION}; upgrade funcarr"
                )
            return metadata, {key: _tensor(file, key) for key in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as cause:
        reason = f"it is truncated, or not a safetensors file ({cause!s:.200})"
    except (OverflowError, ValueError) as cause:
        reason = str(cause)
    raise error(ValueError, f"cannot load {name!r}: {reason}")


def _tensor(file: Any, key: str) -> Array:
    if (dtype := file.get_slice(key).get_dtype()) not in _READABLE:
        raise ValueError(f"the tensor {key!r:.80} has the dtype {dtype}, which funcarr lacks")
    data = file.get_tensor(key)
    # Compiled code takes a boolean's byte to be 0 or 1.
    return from_numpy(data.view("u1") != 0 if dtype == "BOOL" else data)
