"""What a driver or a brake needs of the status: the speed that the view permits, and a level of alarm."""

import math
from collections.abc import Sequence

from rail_bev_ros.onboard.objects.sightings import Sighting, Zone
from rail_bev_ros.onboard.results import REVERSING_MPS, Level, Status
from rail_bev_ros.onboard.settings import OnboardSettings, TrainSettings

_CONFIRMING_FRAMES = 2
_LONGEST_FORECAST_S = 8.0  # Nobody keeps their course for longer.


def stopping_distance(speed_mps: float, train: TrainSettings) -> float:
    return abs(speed_mps) * train.reaction_s + speed_mps**2 / (2 * train.braking_mps2)


def permitted_speed(clear_m: float, train: TrainSettings) -> float:
    """The inverse of `stopping_distance`."""
    lost = train.braking_mps2 * train.reaction_s
    return math.sqrt(lost**2 + 2 * train.braking_mps2 * clear_m) - lost


class Alarm:
    """Holds each level for `alarm.hold_s` after its cause has gone, also while the state is `unknown`."""

    def __init__(self, settings: OnboardSettings) -> None:
        self._settings = settings
        self._raised_at: dict[Level, float] = {}

    def update(
        self, stamp: float, status: Status, objects: Sequence[Sighting], speed_mps: float | None
    ) -> Status:
        """The status with its speeds and its level."""
        train = self._settings.train
        stopping_m = None if speed_mps is None else round(stopping_distance(speed_mps, train), 1)
        reversing = speed_mps is not None and speed_mps < REVERSING_MPS
        for each in objects:
            if each.zone == Zone.IN_GAUGE or self._will_enter(each, speed_mps):
                self._raised_at["warning"] = stamp
            # With no speed, any distance may be too short.
            within = stopping_m is None or each.from_m <= stopping_m + self._settings.alarm.margin_m
            if (
                each.zone == Zone.IN_GAUGE
                and each.in_gauge_frames >= _CONFIRMING_FRAMES
                and within
                and not reversing
            ):
                self._raised_at["brake"] = stamp
        held = {
            level for level, at in self._raised_at.items() if 0 <= stamp - at <= self._settings.alarm.hold_s
        }
        return status._replace(
            stopping_m=stopping_m,
            speed_mps=None if speed_mps is None else round(speed_mps, 2),
            permitted_mps=0.0
            if reversing
            else math.floor(100 * permitted_speed(status.clear_m, train)) / 100,
            level="brake" if "brake" in held else "warning" if held else "none",
        )

    def _will_enter(self, each: Sighting, speed_mps: float | None) -> bool:
        """Whether it is heading into the gauge, and gets there before the whole train has passed."""
        if each.zone == Zone.BEYOND_TRACK or each.along_m is None or each.along_m < 0 or not each.inward_mps:
            return False
        passing_s = (each.along_m + self._settings.train.length_m) / max(speed_mps or 0, 0.1)
        return each.outside_m / each.inward_mps < min(passing_s, _LONGEST_FORECAST_S)
