"""Outputs that appear whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.faults import NO_ROOM, DiskFull, writing


def nearest_folder(folder: Path) -> Path:
    """The folder, or the nearest one above it that exists."""
    folder = folder.resolve()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, not a folder")
    return nearest


@contextmanager
def atomic_directory(folder: Path) -> Iterator[Path]:
    """Yield an empty folder whose files move into `folder` if the block ends well.

    They replace files of the same name and leave the others alone. On failure nothing is left behind,
    not even `folder` if it was new.
    """
    folder = Path(folder)
    try:
        # Staging in the nearest folder that exists keeps the final renames on one file system.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=nearest_folder(folder)) as scratch:
            staged = Path(scratch) / (folder.resolve().name or "root")
            staged.mkdir()
            with writing(staged, folder):
                yield staged
            move_files(staged, folder)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise DiskFull(folder, error) from error
        raise


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path with the same name, which replaces `path` if the block ends well."""
    path = Path(path)
    with atomic_directory(path.parent) as staged:
        yield staged / path.name


def move_files(source: Path, folder: Path) -> None:
    """Move every file under `source` to the same place under `folder`."""
    for file in sorted(filter(Path.is_file, source.rglob("*")), reverse=True):
        target = folder / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.replace(target)
