"""The survey's points along a track, a piece at a time, in track coordinates."""

from collections.abc import Iterator
from typing import NamedTuple

import numba
import numpy as np

from rail_bev_ros.geometry.corridor import FORWARD, Corridor, locate, offset
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.mapping.features import chainage
from rail_bev_ros.mapping.tiling.jobs import in_background
from rail_bev_ros.mapping.tiling.survey import Survey

PIECE_STATIONS = 50


class Piece(NamedTuple):
    """`coordinates` (N, 3) are along, lateral and height; `stations` are the indices that it answers for."""

    stations: np.ndarray
    coordinates: np.ndarray
    classes: np.ndarray


def track_pieces(
    survey: Survey, track: Track, reach_m: float, heights_m: tuple[float, float], overlap: int = 0
) -> Iterator[Piece]:
    """Points up to `reach_m` aside and between two heights, with `overlap` stations more at each end."""
    along = chainage(track.centre)

    def read(first: int) -> Piece:
        span = slice(max(first - overlap, 0), first + PIECE_STATIONS + overlap + 1)
        centre = track.centre[first].round()
        corridor = Corridor(Track(track.left[span] - centre, track.right[span] - centre), along[span][0])
        # Cant leans the top of the space sideways.
        xyz, classes = survey.near(track.centre[span], reach_m + 0.13 * heights_m[1], centre)
        coordinates, kept = np.empty((len(xyz), 3)), np.empty_like(classes)
        count = _select(corridor.stations, xyz, classes, reach_m, *heights_m, coordinates, kept)
        last = first + PIECE_STATIONS
        stations = np.arange(first, last if last < len(along) - 1 else len(along))
        return Piece(stations, coordinates[:count], kept[:count])

    return in_background(read, range(0, len(along) - 1, PIECE_STATIONS))


@numba.njit(cache=True, nogil=True)
def _select(
    stations: np.ndarray,
    xyz: np.ndarray,
    classes: np.ndarray,
    reach_m: float,
    low_m: float,
    high_m: float,
    coordinates: np.ndarray,
    kept: np.ndarray,
) -> int:
    count, middle = 0, len(stations) // 2
    for i in range(len(xyz)):
        x, y, z = float(xyz[i, 0]), float(xyz[i, 1]), float(xyz[i, 2])
        guess = middle + int(offset(stations, middle, FORWARD, x, y, z))  # stations are a metre apart
        along, lateral, height = locate(stations, guess, x, y, z)
        if abs(lateral) < reach_m and low_m < height < high_m and stations[0, -1] <= along < stations[-1, -1]:
            coordinates[count, 0], coordinates[count, 1], coordinates[count, 2] = along, lateral, height
            kept[count] = classes[i]
            count += 1
    return count
