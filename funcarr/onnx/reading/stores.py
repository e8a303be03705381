"""Where a model's external data may lie."""

import os
from pathlib import Path
from typing import NamedTuple

__all__ = ["Store"]


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


class Store(NamedTuple):
    """A model's folder, and if its own file is a link, the folder that the link points into.

    In the Hugging Face cache each file of a snapshot is a link into its repository's `blobs`.
    A blob may in turn be a link to `blobs/<prefix>/<hash>` in the cache's root.
    """

    folder: Path
    blobs: Path | None

    @staticmethod
    def of(model: Path) -> "Store":
        folder = _real(model.parent)
        blobs = _real((folder / model.readlink()).parent) if model.is_symlink() else None
        return Store(folder, blobs)

    def find(self, location: str) -> Path:
        """The file that a location names, with no links left in its path."""
        relative = Path(location)
        if not relative.anchor and ".." not in relative.parts:
            file = _real(self.folder / relative)
            if file.is_relative_to(self.folder) or self._is_blob(file):
                return file
        raise ValueError(f"the data at {location!r} lies outside the model's folder")

    def _is_blob(self, file: Path) -> bool:
        if self.blobs is None:
            return False
        shared = self.blobs.parent.parent / "blobs"
        is_shared = self.blobs.name == "blobs" and file.parent.parent == shared
        return file.parent == self.blobs or is_shared
