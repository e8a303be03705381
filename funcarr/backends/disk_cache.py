"""Compiled code on disk, one file for each key. Whatever goes wrong here only costs time."""

import contextlib
import hashlib
import os
import re
import stat
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

IMPORTED_AT = time.time()
_OWN_NAME = re.compile(r"[0-9a-f]{64}\.funcarr(\.\w+)?")  # an entry, or one that is being written
_DIGEST_BYTES = 32


@dataclass
class Settings:
    """What `funcarr.config` sets. Without a folder, `FUNCARR_CACHE_DIR` or the user's is used."""

    is_enabled: bool = True
    folder: str | os.PathLike[str] | None = None
    most_bytes: float = 512 << 20
    fewest_bytes: float = 0
    fewest_seconds: float = 0.02


settings = Settings()
_written_since_trim = float("inf")


def _folder() -> Path | None:
    chosen = os.environ.get("FUNCARR_CACHE_DIR") if settings.folder is None else settings.folder
    if chosen is None:
        import platformdirs  # only when something is compiled

        return platformdirs.user_cache_path("funcarr", appauthor=False)
    return Path(os.path.expanduser(chosen)) if chosen else None


def _limit() -> float:
    return settings.most_bytes if settings.most_bytes >= 0 else float("inf")


def is_on() -> bool:
    return settings.is_enabled and _limit() > 0 and _folder() is not None


def is_worth(seconds: float) -> bool:
    return seconds >= settings.fewest_seconds


def _is_private(status: os.stat_result) -> bool:
    """Windows has no such bits. There a user's cache folder is private by inheritance."""
    return sys.platform == "win32" or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _digest(key: str, entry: bytes) -> bytes:
    return hashlib.sha256(key.encode() + entry).digest()


def read(key: str) -> bytes | None:
    """The entry, if it is whole and nobody else can have written it."""
    if (folder := _folder()) is None:
        return None
    path = folder / f"{key}.funcarr"
    flags = getattr(os, "O_NONBLOCK", 0)  # a pipe of that name would never open
    try:
        with open(path, "rb", opener=lambda name, mode: os.open(name, mode | flags)) as file:
            status = os.fstat(file.fileno())
            is_trusted = stat.S_ISREG(status.st_mode) and all(
                map(_is_private, (status, folder.stat()))
            )
            content = file.read() if is_trusted else b""
    except OSError:
        return None
    if content[:_DIGEST_BYTES] != _digest(key, content[_DIGEST_BYTES:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # so that it goes last
    return content[_DIGEST_BYTES:]


def write(key: str, entry: bytes) -> None:
    """Other processes see all of it or none."""
    folder = _folder()
    if folder is None or not settings.fewest_bytes <= len(entry) <= _limit() - _DIGEST_BYTES:
        return
    with contextlib.suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not _is_private(folder.stat()):
            return
        handle, partial = tempfile.mkstemp(prefix=f"{key}.funcarr.", dir=folder)
        try:
            with open(handle, "wb") as file:
                file.write(_digest(key, entry) + entry)
            os.replace(partial, folder / f"{key}.funcarr")
        except BaseException:
            os.unlink(partial)
            raise
        _trim(folder, len(entry))


def _trim(folder: Path, written: int) -> None:
    """Remove the entries that were used longest ago. It leaves room, so as to look but seldom."""
    global _written_since_trim
    _written_since_trim += written
    if _written_since_trim < _limit() / 16:
        return
    _written_since_trim, entries = 0, []
    for file in os.scandir(folder):
        if _OWN_NAME.fullmatch(file.name):
            with contextlib.suppress(OSError):  # another process has removed it
                entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
    total = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries)[:-1]:
        if total > _limit() * 15 / 16:
            total -= size
            with contextlib.suppress(OSError):
                os.unlink(path)
