"""What a map of the line holds. Positions and lengths are metres."""

from dataclasses import dataclass, field, replace

import numpy as np

STRAIGHT_RADIUS_M = 10_000.0  # a 20 m chord stands 5 mm off such a curve


@dataclass(frozen=True, eq=False)
class MappedTrack:
    """A track with a station about every metre; the arrays (N,) hold NaN where nothing could be measured.

    `left` and `right` (N, 3) follow the middle of each rail head. `seen` is False where a gap was bridged.
    Cant is positive with the left rail higher; curvature (1/m) and stagger are positive to the left.
    """

    left: np.ndarray
    right: np.ndarray
    seen: np.ndarray
    gauge_m: np.ndarray
    cant_m: np.ndarray
    curvature: np.ndarray
    gradient: np.ndarray
    wire_height_m: np.ndarray
    stagger_m: np.ndarray

    @property
    def centre(self) -> np.ndarray:
        return (self.left + self.right) / 2

    @property
    def chainage_m(self) -> np.ndarray:
        return chainage(self.centre)

    @property
    def radius_m(self) -> np.ndarray:
        """NaN on straight track."""
        bend = np.abs(self.curvature)
        return 1 / np.where(bend > 1 / STRAIGHT_RADIUS_M, bend, np.nan)


@dataclass(frozen=True, eq=False)
class Wire:
    """`line` is (N, 3). A contact wire has its track's index, its median height and its largest stagger."""

    line: np.ndarray
    track: int | None = None
    height_m: float = np.nan
    stagger_m: float = np.nan

    @property
    def contact(self) -> bool:
        return self.track is not None


@dataclass(frozen=True, eq=False)
class Mast:
    """`distance_m` runs from the mast's axis to the centre line of `track`, the nearest."""

    foot: np.ndarray
    height_m: float
    track: int
    chainage_m: float
    distance_m: float

    @property
    def top(self) -> np.ndarray:
        return self.foot + np.array([0, 0, self.height_m])


@dataclass(frozen=True, eq=False)
class Encroachment:
    """`place` is the deepest point, `depth_m` inside the profile widened by the margin."""

    place: np.ndarray
    depth_m: float
    label: str
    track: int
    chainage_m: float
    lateral_m: float
    height_m: float
    length_m: float


@dataclass(frozen=True, eq=False)
class LineMap:
    tracks: list[MappedTrack] = field(default_factory=list)
    wires: list[Wire] = field(default_factory=list)
    masts: list[Mast] = field(default_factory=list)
    encroachments: list[Encroachment] = field(default_factory=list)

    def moved(self, shift: np.ndarray) -> "LineMap":
        return LineMap(
            [replace(track, left=track.left + shift, right=track.right + shift) for track in self.tracks],
            [replace(wire, line=wire.line + shift) for wire in self.wires],
            [replace(mast, foot=mast.foot + shift) for mast in self.masts],
            [replace(found, place=found.place + shift) for found in self.encroachments],
        )


def resampled(line: np.ndarray, step_m: float) -> np.ndarray:
    """A polyline with evenly spaced vertices, at most `step_m` apart."""
    along = chainage(line)
    places = np.linspace(0, along[-1], int(along[-1] / step_m) + 2)
    return np.column_stack([np.interp(places, along, column) for column in line.T])


def chainage(line: np.ndarray) -> np.ndarray:
    """The distance (N,) along a polyline at each vertex, in 3D. Shapely measures only in plan."""
    return np.append(0.0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum())
