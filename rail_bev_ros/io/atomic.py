"""Outputs that appear whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rail_bev_ros.errors import InputError


@contextmanager
def atomic_directory(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose entries move into `folder` if the block ends well.

    They replace entries of the same name and leave the others alone. On failure nothing is left behind,
    not even `folder` if it was new.
    """
    folder = Path(folder).resolve()
    # Staging in the nearest folder that exists keeps the final renames on one file system.
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, not a folder")
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearest) as scratch:
        staged = Path(scratch) / (folder.name or "root")
        staged.mkdir()
        yield staged
        folder.mkdir(parents=True, exist_ok=True)
        for entry in sorted(staged.iterdir()):
            target = folder / entry.name
            if entry.is_dir() and target.is_dir():
                shutil.rmtree(target)
            entry.replace(target)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path with the same name, which replaces `path` if the block ends well."""
    path = Path(path)
    with atomic_directory(path.parent) as staged:
        yield staged / path.name
