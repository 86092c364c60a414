"""Clouds with a class per point: Rail3D, WHU-Railway3D, or any folder with a class table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rail_bev_ros.dla.intensity import normalise, robust_limits
from rail_bev_ros.dla.settings import RAIL_CLASSES
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import cloud_files, read_cloud
from rail_bev_ros.io.crs import las_georeference
from rail_bev_ros.io.units import check_survey_units, within_reach
from rail_bev_ros.sources.surveys import rail3d, whu
from rail_bev_ros.sources.surveys.class_tables import TABLE_FILE, ClassTable, read_class_table

UNIT_SAMPLE = 200_000
SPLITS = ("train", "val", "test")
# What `segment` and `simulate survey` write.
OWN_TABLE = ClassTable(("rail_class",), dict(RAIL_CLASSES))


@dataclass(frozen=True, eq=False)
class LabelledPoints:
    """Finite points with their true classes, in the network's units. A `Cloud` keeps what the file holds.

    `xyz` (N, 3) float32 local metres; `intensity` (N,) in 0..1; `labels` (N,) class indices.
    """

    xyz: np.ndarray
    intensity: np.ndarray | None
    labels: np.ndarray


@dataclass(frozen=True)
class LabelledSet:
    """`splits` maps train, val and test to their files; a folder without splits has only `all`."""

    root: Path
    name: str
    table: ClassTable
    splits: dict[str, list[Path]]

    @property
    def scored_splits(self) -> tuple[str, ...]:
        """The splits to evaluate on by default, best first. WHU withholds its test labels."""
        return ("val",) if self.name == whu.NAME else ("test", "val")

    def files(self, split: str | None, *defaults: str) -> list[Path]:
        """The files of `split`, or else of the first of `defaults` that has any."""
        if split == "all":
            return [path for paths in self.splits.values() for path in paths]
        for name in [split] if split else [*defaults, "all"]:
            if name in self.splits:
                return self.splits[name]
        wanted = split or " or ".join(defaults)
        raise InputError(f"{self.root}: no {wanted} split; choose with --split from {', '.join(self.splits)}")

    def read(self, path: Path) -> tuple[LabelledPoints, np.ndarray]:
        """The finite points of a file, and which (N,) of its points they are."""
        cloud = read_cloud(path)
        values = cloud.column(*self.table.fields)
        if values is None:
            raise InputError(
                f"{path}: no {' or '.join(self.table.fields)} field with classes; "
                f"name the field and its classes in {TABLE_FILE}, or with --classes"
            )
        finite = np.isfinite(cloud.xyz_view).all(axis=1)
        if not finite.any():
            raise InputError(f"{path}: holds no finite point")
        xyz = cloud.xyz_view[finite].astype(np.float64, copy=False)
        declared = las_georeference(path, cloud.metadata["header"]) if "header" in cloud.metadata else None
        if declared is not None:
            xyz = declared.metric_frame(path, xyz[0]).to_metres(xyz)
        sample = within_reach(path, xyz[:: len(xyz) // UNIT_SAMPLE + 1])
        if len(sample) and (declared is None or declared.crs is None):
            check_survey_units(path, sample)
        xyz -= np.median(xyz[:: len(xyz) // 1000 + 1], axis=0)
        intensity = None if cloud.intensity is None else cloud.intensity[finite]
        intensity = normalise(intensity, robust_limits(intensity))
        return LabelledPoints(xyz.astype(np.float32), intensity, self.table.indices(values[finite])), finite


def open_labelled(root: Path, table_file: Path | None = None) -> LabelledSet:
    """Find the clouds at or under `root`. A class table, given or beside them, replaces a public set's."""
    if not root.exists():
        raise InputError(f"{root}: no such file or folder")
    folder = root if root.is_dir() else root.parent
    below = [place for place in sorted(root.rglob("*/")) if not _hidden(place.relative_to(root))]
    files = [path for place in (root, *below) for path in cloud_files(place)] if root.is_dir() else [root]
    if not files:
        raise InputError(f"{root}: holds no point cloud")
    places = (folder, folder.parent) if folder.name in SPLITS else (folder,)
    table_file = table_file or next((p / TABLE_FILE for p in places if (p / TABLE_FILE).exists()), None)
    table = read_class_table(table_file) if table_file else None

    for public in (rail3d, whu):
        # The authors' loaders leave subsampled copies under the same names in `input_0.060` and the like.
        originals = [
            p
            for p in files
            if not any(part.startswith("input_") for part in p.relative_to(folder).parts[:-1])
        ]
        # A scene may be one tile, or a folder of them.
        found = {p: public.split_of(p.name) or public.split_of(p.parent.name + p.suffix) for p in originals}
        if tiles := [path for path, split in found.items() if split]:
            suffixes = {path.suffix for path in tiles}
            for stray in (path for path, split in found.items() if not split and path.suffix in suffixes):
                raise InputError(
                    f"{stray}: lies among the tiles of {public.NAME}, but its name is in none of the splits; "
                    "rename it or move it away"
                )
            splits = _grouped(tiles, [found[path] for path in tiles])
            splits = splits if root.is_dir() else {"all": tiles}
            return LabelledSet(root, public.NAME, table or public.TABLE, splits)
    named = [
        next((part for part in path.relative_to(folder).parts if part in SPLITS), None) for path in files
    ]
    splits = _grouped(files, named) if any(named) else {"all": files}
    return LabelledSet(root, root.resolve().name, table or OWN_TABLE, splits)


def _hidden(path: Path) -> bool:
    return any(part.startswith((".", "__")) for part in path.parts)


def _grouped(files: list[Path], names: list[str | None]) -> dict[str, list[Path]]:
    return {
        s: [path for path, name in zip(files, names, strict=True) if name == s] for s in SPLITS if s in names
    }
