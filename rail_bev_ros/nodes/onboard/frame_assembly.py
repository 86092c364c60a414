"""Which messages make the next frame. Only the newest are kept, so no queue builds up. Needs no ROS."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from rail_bev_ros.motion.point_times import MAX_SWEEP_S
from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.nodes.onboard.streams import Arrival, Stream, first_fresh

if TYPE_CHECKING:
    from rail_bev_ros.nodes.onboard.synchroniser import Pairing


class Bundle(NamedTuple):
    """`clouds` by LiDAR index, the one that sets the frame's stamp first. `warnings` say what is missing."""

    clouds: dict[int, Arrival]
    image: Arrival | None
    warnings: list[str]

    @property
    def lead(self) -> Arrival:
        return next(iter(self.clouds.values()))


class Gatherer:
    """The first LiDAR that is alive sets the pace; the other sensors are waited for only while they keep up.

    `cameras` are the same camera's topics in order of preference.
    """

    def __init__(
        self, lidars: Sequence[Stream], cameras: Sequence[Stream], pairing: "Pairing", settings: NodeSettings
    ) -> None:
        self.lidars, self.cameras, self.pairing, self._settings = lidars, cameras, pairing, settings
        self.deadline: float | None = None
        self._pending: tuple[Stream, Arrival] | None = None
        self._replaced = 0

    @property
    def dropped(self) -> int:
        """Clouds that a newer one overtook."""
        return self._replaced + self.lidars[0].overwritten

    @property
    def camera(self) -> Stream:
        return max(self.cameras, key=lambda s: (s.latest.at if s.latest else -float("inf"), s.publishers))

    def add(self, stream: Stream, arrival: Arrival) -> None:
        if stream is first_fresh(self.cameras, arrival.at):
            self.pairing.add_image(arrival)
        elif stream is first_fresh(self.lidars, arrival.at):
            self._replaced += self._pending is not None and self._pending[0] is stream
            self._pending = (stream, arrival)
            self.pairing.add_cloud(arrival)

    def take(self, now: float) -> Bundle | None:
        """The next frame's messages, if they are all here or the `deadline` for them has passed."""
        if self._pending is None:
            return None
        lead, cloud = self._pending
        # A newer cloud does not move the deadline, or a fast LiDAR could put it off for ever.
        self.deadline = self.deadline or cloud.at + self._settings.wait_s
        image = self.pairing.image_for(cloud)
        others = {s: s.latest for s in self.lidars if s is not lead and s.latest and s.fresh(cloud.at)}
        behind = any(self._settings.pairing_s < cloud.stamp - o.stamp < MAX_SWEEP_S for o in others.values())
        if now < self.deadline and (behind or (image is None and self.pairing.expected)):
            return None
        self._pending = self.deadline = None
        chosen = {lead: cloud, **others}
        warnings = [f"LiDAR left out: {s.silence('cloud', now)}" for s in self.lidars if s not in chosen]
        warnings += [
            f"{stream.topic} is on another clock, or late: {offset:+.2f} s from {lead.topic}"
            for stream, other in others.items()
            if abs(offset := other.clock_s - cloud.clock_s) > MAX_SWEEP_S
        ]
        if image is None and (fault := self._camera_fault(now)):
            warnings.append(f"camera left out: {fault}")
        return Bundle({self.lidars.index(s): arrival for s, arrival in chosen.items()}, image, warnings)

    def silence(self, now: float) -> str:
        """Why there are no frames, or '' while any LiDAR is heard."""
        if self._pending is None and all(stream.silent(now) for stream in self.lidars):
            return self.lidars[0].silence("cloud", now)
        return ""

    def _camera_fault(self, now: float) -> str:
        camera = self.camera
        if self.pairing.expected or not (camera.latest or camera.publishers):
            return ""
        return camera.silence("image", now) if camera.silent(now) else self.pairing.fault()
