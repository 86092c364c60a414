"""The onboard evaluation's protocol. Figures compare only under one name, so a change needs a new one."""

from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True)
class Protocol:
    """Distances are in metres, in the horizontal plane of the train frame."""

    name: str = "rail-bev-1"
    ahead_m: float = 250.0
    aside_m: float = 45.0

    # A box matches the nearest free label of its class whose centre is within this distance.
    match_m: dict[str, float] = field(
        default_factory=lambda: {"pedestrian": 1.0, "car": 2.0, "obstacle": 2.0}
    )
    band_starts_m: tuple[int, ...] = (0, 50, 100)
    recall_steps: int = 100
    # The half-axes of the ellipse of RA-AP, along and across the nearest labelled track.
    along_tolerance_m: float = 1.0
    across_tolerance_m: float = 0.3

    cell_m: float = 0.2
    rail_width_m: float = 0.4
    # Partial labels vouch for this far to each side of a labelled track's centre line.
    labelled_half_width_m: float = 2.0
    error_ranges_m: tuple[tuple[int, int], ...] = ((0, 50), (0, 120), (50, 120), (120, 250))
    first_station_m: float = 2.0

    # How far past an object's near face `blocked` or `clear` may lie and still be about that object.
    place_tolerance_m: float = 2.0

    @property
    def bands(self) -> list[str]:
        starts = self.band_starts_m
        return [f"{start}-{end}" for start, end in pairwise(starts)] + [f"{starts[-1]}+"]


PROTOCOL = Protocol()
