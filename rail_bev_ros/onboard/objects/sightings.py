"""One object in one frame, as it travels through the pipeline."""

from dataclasses import dataclass
from enum import IntEnum

from rail_bev_ros.onboard.clearance.porosity import Porosity
from rail_bev_ros.onboard.results import Obstacle


class Zone(IntEnum):
    """The worst comes first. A doubt ends `clear_m`, and is published as `near`."""

    IN_GAUGE = 0
    IN_DOUBT = 1
    NEAR = 2
    OUTSIDE = 3
    BEYOND_TRACK = 4


@dataclass(slots=True, eq=False)
class Sighting:
    """A box in the train frame. `zones` fills in its place, and the tracker the rest.

    `along_m` and `lateral_m` are its centre's on the ego route, whose heading there is `heading`. It starts
    at `from_m` on the route that gave its zone, and lies `outside_m` from the ego route's profile. `velocity`
    is relative to the train; `closing_mps` towards the train and `inward_mps` towards the gauge are 0 unless
    sure.
    """

    label: str
    score: float
    center: tuple[float, float, float]
    size: tuple[float, float, float]
    yaw: float
    zone: Zone = Zone.BEYOND_TRACK
    along_m: float | None = None
    lateral_m: float | None = None
    heading: float = 0.0
    from_m: float = 0.0
    outside_m: float = 0.0
    on_branch: bool = False
    porosity: Porosity | None = None
    id: int = 0
    velocity: tuple[float, float] = (0.0, 0.0)
    closing_mps: float = 0.0
    inward_mps: float = 0.0
    in_gauge_frames: int = 0

    def published(self) -> Obstacle:
        closes = self.zone == Zone.IN_GAUGE and self.closing_mps
        return Obstacle(
            self.id,
            self.label,
            round(self.score, 3),
            [round(value, 3) for value in self.center],
            [round(value, 3) for value in self.size],
            round(self.yaw, 3),
            [round(value, 2) for value in self.velocity],
            "near" if self.zone == Zone.IN_DOUBT else self.zone.name.lower(),
            self.along_m and round(self.along_m, 3),
            self.lateral_m and round(self.lateral_m, 3),
            round(self.from_m / self.closing_mps, 2) if closes else None,
        )
