"""What the pipeline says about a frame, and its line in `frames.jsonl`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numba import njit

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.settings import ClearanceSettings, OnboardSettings

FORMAT_VERSION = 1
UNCLASSIFIED = "unclassified"
ZONES = ("in_gauge", "near", "outside", "beyond_track")


class Obstacle(NamedTuple):
    """A box with its history and its place beside the ego track.

    `velocity` is in m/s relative to the train. `along_m` (from the train's front) and `lateral_m` (to the
    left) are those of the centre, and None without an ego track.
    """

    id: int
    label: str
    score: float
    center: Sequence[float]
    size: Sequence[float]
    yaw: float
    velocity: Sequence[float] = (0.0, 0.0)
    zone: str = "beyond_track"
    along_m: float | None = None
    lateral_m: float | None = None
    ttc_s: float | None = None


class Status(NamedTuple):
    """How far the line is clear, in metres from the train's front.

    The gauge was in view from `blind_m` to `seen_m`; `seen_m` is never less than `clear_m`. `blocked_m` is
    the distance to what blocks the line. It equals `clear_m` unless a doubt ends that sooner.
    """

    state: Literal["clear", "blocked", "unknown"]
    clear_m: float
    reason: str
    stopping_m: float | None = None
    min_height_m: float = ClearanceSettings.min_height_m
    edge_margin_m: float = ClearanceSettings.edge_margin_m
    seen_m: float = 0.0
    blind_m: float = 0.0
    blocked_m: float | None = None

    @property
    def can_stop(self) -> bool | None:
        """Whether the train can stop within `clear_m`; None without its speed."""
        return None if self.stopping_m is None else self.stopping_m <= self.clear_m


@dataclass(frozen=True, eq=False)
class Perception:
    """One frame's result.

    `warnings` name faults that the frame survived, such as a camera left out. Two fields are not stored:
    `boxes`, every refined box down to the lowest score, for evaluation; and `timings_ms` by stage.
    """

    stamp: float
    status: Status
    tracks: list[Track] = field(default_factory=list)
    obstacles: list[Obstacle] = field(default_factory=list)
    camera_used: bool = False
    warnings: tuple[str, ...] = ()
    boxes: list[Box] = field(default_factory=list)
    timings_ms: dict[str, float] = field(default_factory=dict)

    @property
    def ego(self) -> Track | None:
        return next((track for track in self.tracks if track.ego), None)

    def to_json(self) -> str:
        """The frame's line of `frames.jsonl`, without the newline."""
        head = {
            "version": FORMAT_VERSION,
            "stamp": float(self.stamp),
            "camera_used": bool(self.camera_used),
            "status": {**self.status._asdict(), "can_stop": self.status.can_stop},
            "warnings": self.warnings,
        }
        tracks = ", ".join(
            f'{{"ego": {"true" if track.ego else "false"}, "score": {track.score:.3f}, '
            f'"left": {_rail_json(track.left)}, "right": {_rail_json(track.right)}}}'
            for track in self.tracks
        )
        obstacles = ", ".join(map(_obstacle_json, self.obstacles))
        return f'{json.dumps(head)[:-1]}, "tracks": [{tracks}], "obstacles": [{obstacles}]}}'

    @classmethod
    def from_json(cls, line: str) -> "Perception":
        try:
            record = json.loads(line)
            if record.get("version", 1) > FORMAT_VERSION:
                raise InputError(f"result format {record['version']} is newer than this rail_bev_ros reads")
            return cls(
                record["stamp"],
                Status(**{k: v for k, v in record["status"].items() if k in Status._fields}),
                [
                    Track(np.array(t["left"]), np.array(t["right"]), t["ego"], t["score"])
                    for t in record["tracks"]
                ],
                [Obstacle(**{k: o[k] for k in Obstacle._fields}) for o in record["obstacles"]],
                record["camera_used"],
                tuple(record.get("warnings", ())),
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"not a line of frames.jsonl: {error!r}") from error


def unknown(stamp: float, reason: str, settings: OnboardSettings) -> Perception:
    """The result that claims nothing, and says why."""
    limits = settings.clearance
    return Perception(stamp, Status("unknown", 0.0, reason, None, limits.min_height_m, limits.edge_margin_m))


_OBSTACLE = (
    '{"id": %d, "label": %s, "score": %.3f, "center": [%.3f, %.3f, %.3f], "size": [%.3f, %.3f, %.3f], '
    '"yaw": %.3f, "velocity": [%.2f, %.2f], "zone": %s, "along_m": %s, "lateral_m": %s, "ttc_s": %s}'
)
_quoted = lru_cache(json.dumps)


def _obstacle_json(obstacle: Obstacle) -> str:
    """With hundreds of objects in view, `json` would take twice as long as this."""
    number, label, score, center, size, yaw, velocity, zone, *optional = obstacle
    rest = ["null" if value is None else f"{value:.3f}" for value in optional]
    return _OBSTACLE % (
        number,
        _quoted(label),
        score,
        *center,
        *size,
        yaw,
        *velocity,
        _quoted(zone),
        *rest,
    )


def _rail_json(rail: np.ndarray) -> str:
    return _write_vertices(np.ascontiguousarray(rail, np.float64)).tobytes().decode()


@njit(cache=True)
def _write_vertices(vertices: np.ndarray) -> np.ndarray:
    """JSON bytes of (N, 3) metres, to the millimetre: `json` would take longer than the clearance check."""
    text = np.empty(2 + 72 * len(vertices), np.uint8)
    at = len(text) - 1  # Written backwards, as digits come.
    text[at] = ord("]")
    for i in range(len(vertices) - 1, -1, -1):
        for k in range(2, -1, -1):
            at -= 1
            text[at] = ord("]") if k == 2 else ord(",")
            rest, places = abs(round(vertices[i, k] * 1000)), 0
            while rest > 0 or places < 4:
                if places == 3:
                    at -= 1
                    text[at] = ord(".")
                at -= 1
                text[at] = ord("0") + rest % 10
                rest, places = rest // 10, places + 1
            if vertices[i, k] < -0.0005:
                at -= 1
                text[at] = ord("-")
        at -= 1
        text[at] = ord("[")
        if i:
            at -= 1
            text[at] = ord(",")
    text[at - 1] = ord("[")
    return text[at - 1 :]
