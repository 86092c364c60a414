"""What the pipeline says about a frame, and its line in `frames.jsonl`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.settings import ClearanceSettings, OnboardSettings

FORMAT_VERSION = 1
UNCLASSIFIED = "unclassified"
ZONES = ("in_gauge", "near", "outside", "beyond_track")
REVERSING_MPS = -0.3  # Slower than this is the noise of a train at rest.
_ENCODER = msgspec.json.Encoder(enc_hook=lambda number: number.item())  # For NumPy's scalars.

type Level = Literal["none", "warning", "brake"]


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

    Near the train `clear` also covers low things, up to `low_m`, and things that return no light, up to
    `dark_m`. At `clear_m` it covers things `min_height_m` high and `min_thickness_m` thick. The profile has
    been in view up to `seen_height_m` all the way, and to its roof from `full_height_from_m` on.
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
    speed_mps: float | None = None
    permitted_mps: float = 0.0
    level: Level = "none"
    low_m: float = 0.0
    dark_m: float = 0.0
    min_thickness_m: float | None = None
    seen_height_m: float | None = None
    full_height_from_m: float | None = None

    @property
    def reversing(self) -> bool:
        return self.speed_mps is not None and self.speed_mps < REVERSING_MPS

    @property
    def can_stop(self) -> bool | None:
        """Whether the train can stop within `clear_m`; None without its speed, or if it reverses."""
        return None if self.stopping_m is None or self.reversing else self.stopping_m <= self.clear_m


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
        record = {
            "version": FORMAT_VERSION,
            "stamp": float(self.stamp),
            "camera_used": bool(self.camera_used),
            "status": {**self.status._asdict(), "can_stop": self.status.can_stop},
            "warnings": self.warnings,
            "tracks": [
                {
                    "ego": t.ego,
                    "score": round(t.score, 3),
                    "left": _rail_json(t.left),
                    "right": _rail_json(t.right),
                }
                for t in self.tracks
            ],
            "obstacles": [obstacle._asdict() for obstacle in self.obstacles],
        }
        return msgspec.json.format(_ENCODER.encode(record), indent=0).decode()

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


def _rail_json(rail: np.ndarray) -> list[list[float]]:
    return np.asarray(rail, np.float64).round(3).tolist()
