"""A checkout as Git makes it by default on Windows."""

import os
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[2]


def copy_without_links(destination, names):
    """Copy these files and folders of the project. A link becomes a file that names its target."""

    def copy(source, copied):
        if source.is_symlink():
            copied.write_text(os.readlink(source))
        elif source.is_dir():
            copied.mkdir()
            for entry in source.iterdir():
                if entry.name != "__pycache__":
                    copy(entry, copied / entry.name)
        else:
            shutil.copyfile(source, copied)

    for name in names:
        copy(ROOT / name, destination / name)
