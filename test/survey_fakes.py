"""Small analytic surveys with known geometry, and a stand-in network whose labels depend on context."""

from dataclasses import dataclass

import laspy
import numpy as np
import pyproj
from scipy.spatial import cKDTree

from rail_bev_ros.dla.settings import RAIL_CLASSES
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.mapping.features import resampled

UTM = np.array([512_000.0, 5_403_000.0, 310.0])


class FakeSegmenter:
    """Classes by height above the lowest point of a 2.56 m cell; confidence is the intensity."""

    classes, context_m, align_m, tile_points = RAIL_CLASSES, 10.0, 2.56, 1_000_000

    def __init__(self):
        self.calls = []

    def __call__(self, xyz, intensity):
        assert xyz.dtype == np.float32 and np.isfinite(xyz).all() and np.abs(xyz[:, :2]).max() < 500
        self.calls.append(xyz)
        # Cells are set off from the tiles' edges, so a tile without context gets its edges wrong.
        cells = np.floor((xyz[:, :2] + 1.00005) / self.align_m).astype(np.int64) @ [100_003, 1]
        cell = np.unique(cells, return_inverse=True)[1]
        lowest = np.full(cell.max() + 1, np.inf)
        np.minimum.at(lowest, cell, xyz[:, 2])
        classes = 1 + ((xyz[:, 2] - lowest[cell] + 0.00005) // 0.25).clip(0, 9).astype(np.uint8)
        return classes, np.full(len(xyz), 0.5, np.float32) if intensity is None else intensity


def hills(count=20_000, length=100.0, seed=0):
    """Points (N, 3) on a millimetre lattice, scattered 2 m deep over a slope."""
    xyz = np.random.default_rng(seed).random((count, 3)) * [length, 20, 2]
    xyz[:, 2] += 0.3 * xyz[:, 0]
    return xyz.round(3)


def write_las(path, xyz, point_format=6, crs=None, scale=0.001, **fields):
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.broadcast_to(scale, 3).astype(float), xyz.min(axis=0).round()
    if crs:
        header.add_crs(pyproj.CRS(crs))
    for name in fields.keys() - set(header.point_format.dimension_names):
        header.add_extra_dim(laspy.ExtraBytesParams(name, fields[name].dtype))
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    for name, values in fields.items():
        las[name] = values
    path.parent.mkdir(parents=True, exist_ok=True)
    las.write(path)
    return path


def centre_line(length, curvature=0.0, heading=0.0, start=(0, 0, 0), grade=0.0):
    """A vertex every half metre. `curvature` is a number or a function of the distance."""
    along = np.arange(0, length + 0.25, 0.5)
    bend = curvature(along[1:] - 0.25) if callable(curvature) else np.full(len(along) - 1, curvature)
    headings = heading + 0.5 * (np.cumsum(bend) - bend / 2)
    steps = 0.5 * np.column_stack([np.cos(headings), np.sin(headings), np.full(len(bend), grade)])
    return np.vstack([np.zeros(3), steps.cumsum(axis=0)]) + start


@dataclass
class Site:
    """Labelled points, added thing by thing in a track's coordinates: along, lateral, height."""

    density: float = 300.0
    noise_m: float = 0.004

    def __post_init__(self):
        self.rng = np.random.default_rng(0)
        self.xyz, self.classes = np.empty((0, 3)), np.empty(0, np.uint8)

    def add(self, track, kind, count, along, lateral, height):
        """Each coordinate is a number or a range to draw from."""
        ranges = [np.broadcast_to(each, 2) for each in (along, lateral, height)]
        self.place(track, kind, np.column_stack([self.rng.uniform(*sorted(r), int(count)) for r in ranges]))

    def place(self, track, kind, coordinates):
        xyz = Corridor(track).position(coordinates) + self.rng.normal(0, self.noise_m, coordinates.shape)
        self.xyz = np.vstack([self.xyz, xyz])
        self.classes = np.append(self.classes, np.full(len(xyz), kind, np.uint8))

    def keep(self, mask):
        self.xyz, self.classes = self.xyz[mask], self.classes[mask]

    def lay(self, centre, cant_m=0.0, gauge_m=1.435):
        """A track on its bed, as a scanner above it sees it: the heads' tops and their inner faces."""
        track = Track.from_centre(centre, np.arcsin(cant_m / (gauge_m + 0.072)), gauge_m)
        length = Corridor(track).along[-1]
        self.add(track, RailClass.GROUND, 5 * length * self.density, (0, length), (-2.5, 2.5), (-0.21, -0.18))
        for side in (-1, 1):
            inner, outer, along = side * gauge_m / 2, side * (gauge_m / 2 + 0.072), (0, length)
            self.add(track, RailClass.RAIL, 0.072 * length * self.density, along, (inner, outer), 0)
            self.add(track, RailClass.RAIL, 0.02 * length * self.density, along, inner, (-0.04, 0))
        return track

    def save(self, path, offset=UTM, crs="EPSG:25832"):
        return write_las(path, self.xyz + offset, crs=crs, rail_class=self.classes)


def distance_to(line, points):
    """How far points (N, 3) lie from a polyline."""
    return cKDTree(resampled(line, 0.002)).query(points)[0]
