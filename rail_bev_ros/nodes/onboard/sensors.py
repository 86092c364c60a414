"""Messages to a reading, by way of the mounts and calibration heard so far. Needs no ROS."""

from collections import deque
from dataclasses import replace
from typing import Any

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY
from rail_bev_ros.io.calibration import fit_camera, read_calibration
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.limits import check_limit
from rail_bev_ros.io.ros import messages
from rail_bev_ros.io.ros.odometry import history_of, train_rates
from rail_bev_ros.nodes.onboard.frame_assembly import Bundle
from rail_bev_ros.nodes.onboard.settings import NodeSettings
from rail_bev_ros.nodes.onboard.streams import Arrival, Stream
from rail_bev_ros.onboard.recordings import mounting_of
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.sources.bags.recording import ODOMETRY_AGE_S
from rail_bev_ros.sources.readings import Reading, Scan

ODOMETRY_KEPT = 500  # Half a second at 1 kHz.


class Sensors:
    """Callbacks hand over messages with `add_...`; only `read`, on the working thread, decodes them."""

    def __init__(
        self, settings: OnboardSettings, own: NodeSettings, camera_info: Stream, odometry: Stream
    ) -> None:
        self._mounting = replace(mounting_of(settings), train_frame=own.train_frame)
        self._camera_info, self._odometry = camera_info, odometry
        self._new_transforms: deque[Any] = deque(maxlen=1000)
        self._last_odometry: deque[Arrival] = deque(maxlen=ODOMETRY_KEPT)
        self._lidar_frame = self._tree_fault = ""
        self._calibrated: dict[tuple[str, str, str], Camera] = {}
        if self._mounting.calibration:  # Any pose will do to find a bad file now, and not at the first image.
            read_calibration(self._mounting.calibration, None, OPTICAL_IN_BODY)

    def add_transforms(self, message: Any) -> None:
        self._new_transforms.append(message)

    def add_odometry(self, arrival: Arrival) -> None:
        self._last_odometry.append(arrival)

    def read(self, bundle: Bundle) -> Reading:
        """Whatever cannot be used is left out with a warning. With no cloud left, the reading has a fault."""
        self._update_tree()
        scans, faults = [], []
        for index, cloud in bundle.clouds.items():
            try:
                scans.append(self._scan(index, cloud))
            except InputError as error:
                faults.append(str(error))
        reading = Reading(bundle.lead.topic, bundle.lead.stamp, scans)
        if not scans:
            return replace(reading, fault="; ".join(filter(None, [faults[0], self._tree_fault])))
        warnings = [*bundle.warnings, *(f"LiDAR left out: {fault}" for fault in faults)]
        try:
            if bundle.image is not None:
                reading = self._with_image(reading, bundle.image)
        except InputError as error:
            warnings.append(f"camera left out: {error}")
        try:
            reading = replace(reading, rates=self._rates(bundle.lead.at))
        except InputError as error:
            warnings.append(f"odometry left out: {error}")
        return replace(reading, warnings=tuple(warnings))

    def _update_tree(self) -> None:
        while self._new_transforms:
            self._calibrated.clear()
            try:
                self._mounting.tree.add_message(self._new_transforms.popleft())
                self._tree_fault = ""
            except InputError as error:
                self._tree_fault = f"/tf_static: {error}"

    def _scan(self, index: int, arrival: Arrival) -> Scan:
        with blame(arrival.topic):
            if arrival.late:
                raise InputError(arrival.late)
            cloud = messages.decode_cloud(arrival.message)
            check_limit(len(cloud), self._mounting.max_points, "points")
            if index == 0:
                self._lidar_frame = cloud.frame_id
            return Scan(cloud, self._mounting.lidar_mount(index, cloud.frame_id), arrival.topic)

    def _with_image(self, reading: Reading, arrival: Arrival) -> Reading:
        with blame(arrival.topic):
            camera, image = self._camera(arrival), messages.decode_image(arrival.message)
            return replace(reading, image=image, camera=fit_camera(camera, image))

    def _camera(self, image: Arrival) -> Camera:
        info, frame = self._camera_info.latest, image.message.header.frame_id
        if info is None and not self._mounting.calibration:
            raise InputError(f"no calibration: {self._camera_info.silence('CameraInfo', image.at)}")
        source = (image.topic, frame, self._lidar_frame)
        camera = self._calibrated.get(source) or self._mounting.camera_for(
            image.topic, frame, info and info.message, self._lidar_frame
        )
        # A CameraInfo may change with every image; a file is not read again until a mount changes.
        self._calibrated = {source: camera} if self._mounting.calibration else {}
        return camera

    def _rates(self, now: float) -> tuple[float, float] | None:
        if not (heard := self._last_odometry.copy()):
            return None
        if self._odometry.age_s(now) > max(ODOMETRY_AGE_S, 2 * self._odometry.period_s):
            raise InputError(self._odometry.silence("odometry", now))
        with blame(self._odometry.topic):
            if heard[-1].late:
                raise InputError(heard[-1].late)
            history = [messages.decode_odometry(arrival.message) for arrival in history_of(heard)]
            mount = self._mounting.odometry_mount(history[-1].child_frame_id, self._lidar_frame)
            return train_rates(history, mount)
