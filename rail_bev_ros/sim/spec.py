"""What a scene must contain. Whatever is left as None is drawn from the seed."""

import math
from dataclasses import dataclass

from rail_bev_ros.geometry.tracks import STANDARD_GAUGE_M


@dataclass(frozen=True)
class Placed:
    """An object set down at a chosen place, measured from the train at time 0 along the ego track.

    `kind` is `person`, `lying`, `cyclist`, `car`, `bicycle`, `animal`, `box`, `rock`, `pallet`, `barrel` or
    `log`, or one that training never sees: `unseen` (a random heap of shapes), `fallen_tree` or `cable`.
    `size` stretches it to a length, width and height; `lift_m` raises it off the ground. It moves to the
    left at `crossing_mps`.
    """

    kind: str
    along_m: float
    lateral_m: float = 0.0
    size: tuple[float, float, float] | None = None
    yaw: float | None = None
    lift_m: float = 0.0
    crossing_mps: float = 0.0


@dataclass(frozen=True)
class SceneSpec:
    """`radius_m` is positive for a left curve and infinite for a straight; `gradient` is a constant slope and
    `crest_radius_m` a vertical curve from the train onwards. A `street` has no track under the sensor.
    `actors` scales the number of people, vehicles and debris; with `empty_gauge` none but those `placed`
    comes near the ego track. The scene reaches `ahead_m` past the end of a run of `run_m`. From
    `brakes_at_s` the train slows at `braking_mps2`.
    """

    radius_m: float | None = None
    gradient: float | None = None
    crest_radius_m: float | None = None
    gauge_m: float = STANDARD_GAUGE_M
    tracks: int | None = None
    street: bool = False
    switch: bool | None = None
    platform: bool | None = None
    tunnel: bool | None = None
    bridge: bool | None = None
    crossing: bool | None = None
    electrified: bool | None = None
    trains: bool | None = None
    weeds: bool | None = None
    actors: float = 1.0
    empty_gauge: bool = False
    placed: tuple[Placed, ...] = ()
    speed_mps: float = 0.0
    run_m: float = 0.0
    ahead_m: float = 330.0
    behind_m: float = 45.0
    brakes_at_s: float = math.inf
    braking_mps2: float = 1.0

    def travel(self, time_s: float) -> tuple[float, float]:
        """How far the train has come, and its speed."""
        braking_s = min(max(time_s - self.brakes_at_s, 0), self.speed_mps / self.braking_mps2)
        speed_mps = self.speed_mps - self.braking_mps2 * braking_s
        steady_m = self.speed_mps * min(time_s, self.brakes_at_s)
        return steady_m + (self.speed_mps + speed_mps) / 2 * braking_s, speed_mps
