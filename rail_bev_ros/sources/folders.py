"""A cloud file, or a folder of them, as a recording."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.io.calibration import fit_camera, read_calibration
from rail_bev_ros.io.clouds import CLOUD_SUFFIXES, cloud_files, read_cloud
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.images import IMAGE_SUFFIXES, read_image
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.io.units import check_sweep_units
from rail_bev_ros.sources.ground_truth import GroundTruth, nearest_stamp, read_ground_truth
from rail_bev_ros.sources.readings import PAIRING_S, Reading, Recording, Scan, SourceOptions

# Ten digits of Unix time from 2001 on, and a fraction with or without a mark before it.
_STAMP = re.compile(r"(?<!\d)(1\d{9})(?:[._-](\d{9}|\d{6})|\.(\d+)|(\d{9}|\d{6}|\d{3}))(?!\d)")
LONGEST_GAP_S = 1.0


def stamp_in_name(path: Path) -> float | None:
    found = _STAMP.search(path.stem)
    return None if found is None else float(f"{found[1]}.{found[found.lastindex or 0]}")


class CloudFolder(Recording):
    """The files are a sequence only if their names hold Unix times, or a rate is given.

    Otherwise they may be unrelated scans: each stands alone, and its stamp is its place in the folder.
    """

    def __init__(self, path: Path, options: SourceOptions, mounting: Mounting) -> None:
        self.path, self._options, self._mounting = path, options, mounting
        self._files = cloud_files(path) if path.is_dir() else [path]
        if not self._files:
            inner = [child for child in sorted(path.iterdir()) if child.is_dir() and cloud_files(child)]
            hint = f"; its folders {', '.join(child.name for child in inner[:8])} may" if inner else ""
            raise InputError(f"{path}: holds no bag and no clouds ({' '.join(CLOUD_SUFFIXES)}){hint}")
        stamps = [stamp for file in self._files if (stamp := stamp_in_name(file)) is not None]
        stamped = len(set(stamps)) == len(self._files)
        self._sequence = stamped or options.rate_hz is not None
        if stamped:
            self._files = [file for _, file in sorted(zip(stamps, self._files, strict=True))]
        self._stamps = sorted(stamps) if stamped else [i / (options.rate_hz or 1) for i in range(len(self))]

        self._images, self._calibrations = options.image, mounting.calibration
        if self._images is not None and self._calibrations is None:
            raise InputError(f"{self._images}: an image needs the camera's calibration; give --calibration")
        for given in filter(None, (self._images, self._calibrations)):
            with blame(given):
                given.stat()
        if self._images is not None and self._images.is_file() and len(self) > 1:
            raise InputError(f"{self._images}: one image cannot serve {len(self)} clouds; give a folder")
        self._image_files = _by_stem(self._images, lambda file: file.suffix.lower() in IMAGE_SUFFIXES)
        self._stamped_images = sorted((t, f) for f in self._image_files.values() if (t := stamp_in_name(f)))
        self._image_stamps = np.array([stamp for stamp, _ in self._stamped_images])
        self._calibration_files = _by_stem(self._calibrations, Path.is_file)
        self._camera = (
            self._read_camera(self._calibrations)
            if self._calibrations and self._calibrations.is_file()
            else None
        )

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, index: int) -> Reading:
        file, stamp = self._files[index], self._stamps[index]
        consecutive = self._sequence and abs(stamp - self._stamps[index - 1]) <= LONGEST_GAP_S
        reading = Reading(file.name, stamp, consecutive=consecutive)
        try:
            cloud = read_cloud(file, self._mounting.max_points)
            check_sweep_units(file, cloud.xyz_view)
        except InputError as error:
            return replace(reading, fault=str(error))
        reading = replace(reading, scans=[Scan(cloud, self._mounting.lidars[0])])
        if self._images is None or not self._options.use_images:
            return reading
        try:
            image_file = self._images if self._images.is_file() else self._find_image(file, stamp)
            image, camera = read_image(image_file), self._camera or self._find_camera(file)
            with blame(image_file):
                return replace(reading, image=image, camera=fit_camera(camera, image))
        except InputError as error:
            if self._images.is_file():
                raise
            return replace(reading, warnings=(f"camera left out: {error}",))

    @cached_property
    def _truth(self) -> GroundTruth:
        return read_ground_truth(
            self._options.labels or (self.path if self.path.is_dir() else self.path.parent)
        )

    def labels(self) -> list[Labels | None]:
        return [
            self._truth.find(stamp, file.name) for stamp, file in zip(self._stamps, self._files, strict=True)
        ]

    def _find_image(self, file: Path, stamp: float) -> Path:
        if file.stem in self._image_files:
            return self._image_files[file.stem]
        index = nearest_stamp(self._image_stamps, stamp, PAIRING_S)
        if index is None:
            raise InputError(f"{self._images}: no image has the name or the time of {file.name}")
        return self._stamped_images[index][1]

    def _find_camera(self, file: Path) -> Camera:
        if file.stem not in self._calibration_files:
            raise InputError(f"{self._calibrations}: no calibration has the name of {file.name}")
        return self._read_camera(self._calibration_files[file.stem])

    def _read_camera(self, file: Path) -> Camera:
        return read_calibration(
            file, self._mounting.lidars[0], self._mounting.camera, camera_name=self._options.camera
        )


def _by_stem(folder: Path | None, wanted: Callable[[Path], bool]) -> dict[str, Path]:
    files = sorted(folder.iterdir()) if folder is not None and folder.is_dir() else []
    return {file.stem: file for file in files if wanted(file) and not file.name.startswith(".")}
