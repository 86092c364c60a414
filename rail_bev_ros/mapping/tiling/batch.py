"""Which clouds a job reads, and where each one is written."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import CLOUD_SUFFIXES, cloud_files
from rail_bev_ros.io.outputs import LABELLED_CLOUD, claim_file
from rail_bev_ros.io.writing.labelled import labelled_name


def list_clouds(inputs: Sequence[Path]) -> list[Path]:
    """The named files and the clouds in the named folders, each once."""
    found: dict[Path, Path] = {}
    for given in map(Path, inputs):
        files = cloud_files(given) if given.is_dir() else [given]
        if not files:
            raise InputError(f"{given}: holds no cloud files ({' '.join(CLOUD_SUFFIXES)})")
        for path in files:
            found.setdefault(path.resolve(), path)
    if not found:
        raise InputError("no input given")
    return list(found.values())


def output_paths(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Each cloud keeps its name. Where two would share one, they keep their folders or their suffixes too.

    A place that holds an input, or any file but a segmented cloud, is refused.
    """
    namesakes = defaultdict(list)
    for path in paths:
        namesakes[labelled_name(path).casefold()].append(path)
    targets = {}
    for group in namesakes.values():
        folders = [Path(os.path.abspath(path)).parent for path in group]
        common = os.path.commonpath(folders)
        for path, folder in zip(group, folders, strict=True):
            name = labelled_name(path, distinct=folders.count(folder) > 1)
            targets[path] = out / folder.relative_to(common) / name
    sources = {_identity(path): path for path in paths if path.exists()}
    for target in targets.values():
        if target.exists() and _identity(target) in sources:
            raise InputError(
                f"{sources[_identity(target)]}: would be overwritten; choose another output folder"
            )
        claim_file(target, LABELLED_CLOUD)
    return targets


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino
