"""A bag as a recording, read directly so that no frame is lost on the way."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.io.calibration import fit_camera
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.mounting import Mounting
from rail_bev_ros.io.ros.odometry import HISTORY_S, train_rates
from rail_bev_ros.io.units import check_sweep_units
from rail_bev_ros.sources.bags.pairing import Group, Pairing, Stamped, group_messages, header_stamp
from rail_bev_ros.sources.ground_truth import read_ground_truth
from rail_bev_ros.sources.readings import PAIRING_S, Reading, Recording, Scan, SourceOptions

ODOMETRY_AGE_S = 0.4
IMAGE_TYPES = (bags.IMAGE, bags.COMPRESSED_IMAGE)


class BagRecording(Recording):
    """Iterating streams the bag. Indexing first makes one pass to learn which messages go together.

    `lidar_topics`, `image_topic` and `odometry_topic` are the ones that it chose.
    """

    def __init__(self, path: Path, options: SourceOptions, mounting: Mounting) -> None:
        self.path, self._options = path, options
        self._opened: tuple[int, bags.Bag] | None = None
        bag = self._bag
        self._mounting = replace(mounting, train_frame=options.train_frame, tree=bag.static_transforms())
        extra = [bag.choose_topic(topic, bags.CLOUD) for topic in mounting.extra_topics]
        rest = [topic for topic in bag.topics_of(bags.CLOUD) if topic not in extra]
        self.lidar_topics = [
            bag.choose_topic(options.topic or (rest[0] if len(rest) == 1 else None), bags.CLOUD),
            *extra,
        ]
        self._notes = list(bag.warnings)
        self.image_topic, self._camera = self._choose_camera() if options.use_images else (None, None)
        self.odometry_topic = self._choose_odometry()
        self._pairings = dict.fromkeys(extra, Pairing(2 * PAIRING_S, any_clock=True))
        if self.image_topic:
            self._pairings[self.image_topic] = Pairing(PAIRING_S, any_clock=False)
        if self.odometry_topic:
            self._pairings[self.odometry_topic] = Pairing(ODOMETRY_AGE_S, any_clock=True, history_s=HISTORY_S)

    @property
    def _bag(self) -> bags.Bag:
        """Each process opens its own, since forked loaders would share one file position."""
        if self._opened is None or self._opened[0] != os.getpid():
            self._opened = (os.getpid(), bags.Bag(self.path))
        return self._opened[1]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def __len__(self) -> int:
        return self._bag.topics[self.lidar_topics[0]].count

    def __iter__(self) -> Iterator[Reading]:
        with bags.Bag(self.path) as bag:
            yield from map(self._read, group_messages(bag, self.lidar_topics[0], self._pairings))

    def __getitem__(self, index: int) -> Reading:
        def fetch(wanted: Stamped) -> Stamped:
            topic, time_ns, _ = wanted.record
            found = self._bag.records([topic], time_ns, time_ns + 1)
            return Stamped(wanted.stamp, next(r for r in found if header_stamp(r) == wanted.stamp))

        group = self._index[index]
        partners = {topic: list(map(fetch, found)) for topic, found in group.partners.items()}
        return self._read(Group(fetch(group.cloud), partners, group.offsets_s))

    @cached_property
    def _index(self) -> list[Group]:
        def bare(message: Stamped) -> Stamped:
            return Stamped(message.stamp, message.record._replace(data=b""))

        return [
            Group(bare(cloud), {topic: list(map(bare, found)) for topic, found in partners.items()}, offsets)
            for cloud, partners, offsets in group_messages(self._bag, self.lidar_topics[0], self._pairings)
        ]

    def labels(self) -> list[Labels | None]:
        truth = read_ground_truth(self._options.labels or self.path)
        return [truth.find(group.cloud.stamp) for group in self._index]

    def _read(self, group: Group) -> Reading:
        reading = Reading(f"{self.lidar_topics[0]} at {group.cloud.stamp:.3f}", group.cloud.stamp)
        try:
            reading = replace(reading, scans=[self._scan(0, group.cloud)])
        except InputError as error:
            return replace(reading, fault=f"{self.path}: {error}")
        warnings = list(self._notes)
        for topic in self._pairings:
            try:
                with blame(topic):
                    reading = self._add(reading, topic, group)
            except InputError as error:
                sensor = {self.image_topic: "camera ", self.odometry_topic: "odometry "}.get(topic, "")
                warnings.append(f"{sensor}left out: {error}")
        return replace(reading, warnings=tuple(warnings))

    def _add(self, reading: Reading, topic: str, group: Group) -> Reading:
        if topic in group.offsets_s:
            raise InputError(f"its nearest stamp is {group.offsets_s[topic]:+.2f} s from the cloud's")
        if topic not in group.partners:
            raise InputError("no message near the cloud's time")
        found = group.partners[topic]
        if topic in self.lidar_topics:
            return replace(
                reading, scans=[*reading.scans, self._scan(self.lidar_topics.index(topic), found[-1])]
            )
        if topic == self.image_topic and self._camera:
            image = messages.decode_image(self._bag.decode(found[-1].record))
            return replace(reading, image=image, camera=fit_camera(self._camera, image))
        history = [messages.decode_odometry(self._bag.decode(each.record)) for each in found]
        mount = self._mounting.odometry_mount(history[-1].child_frame_id, self._lidar_frame)
        return replace(reading, rates=train_rates(history, mount))

    def _scan(self, index: int, message: Stamped) -> Scan:
        with blame(self.lidar_topics[index]):
            cloud = replace(messages.decode_cloud(self._bag.decode(message.record)), stamp=message.stamp)
            check_sweep_units(self.lidar_topics[index], cloud.xyz_view)
            return Scan(cloud, self._mounting.lidar_mount(index, cloud.frame_id), self.lidar_topics[index])

    def _first(self, topic: str) -> Any:
        """The topic's first message that can be read."""
        for record in self._bag.records([topic]):
            with suppress(InputError):
                return self._bag.decode(record)
        raise InputError(f"{self.path}: no message on {topic} can be read")

    def check_mount(self) -> None:
        """Refuse a bag whose clouds cannot be placed on the train, before reading all of it."""
        with blame(self.path):
            self._mounting.lidar_mount(0, self._lidar_frame)

    @cached_property
    def _lidar_frame(self) -> str:
        return self._first(self.lidar_topics[0]).header.frame_id

    def _choose_odometry(self) -> str | None:
        found = self._bag.topics_of(bags.ODOMETRY)
        if self._options.odometry_topic or len(found) == 1:
            return self._bag.choose_topic(self._options.odometry_topic, bags.ODOMETRY)
        if found:
            self._notes.append(f"odometry left out: choose one of {', '.join(found)} with --odometry-topic")
        return None

    def _choose_camera(self) -> tuple[str | None, Camera | None]:
        """The calibrated camera that looks most nearly ahead. One that was asked for must work."""
        asked = self._options.image_topic
        topics = [self._bag.choose_topic(asked, *IMAGE_TYPES)] if asked else self._bag.topics_of(*IMAGE_TYPES)
        topics = [topic for topic in topics if asked or not topic.endswith(("/output/overlay", "Depth"))]
        if self._mounting.calibration and len({topic.removesuffix("/compressed") for topic in topics}) > 1:
            raise InputError(
                f"{self.path}: say which of {', '.join(topics)} is calibrated, with --image-topic"
            )
        cameras, faults = {}, []
        for topic in topics:
            try:
                with blame(topic):
                    cameras[topic] = self._calibrate(topic)
            except InputError as error:
                if asked or self._mounting.calibration:
                    raise InputError(f"{self.path}: {error}") from None
                faults.append(f"camera left out: {error}")
        if not cameras:
            self._notes += faults[:1]
            return None, None
        return max(cameras.items(), key=lambda item: (round(item[1].pose[0, 2], 2), "depth" not in item[0]))

    def _calibrate(self, topic: str) -> Camera:
        info, frame = self.camera_info_topic(topic), self._first(topic).header.frame_id
        return self._mounting.camera_for(
            topic, frame, info and self._first(info), self._lidar_frame, self._options.camera
        )

    def camera_info_topic(self, image_topic: str) -> str | None:
        """The CameraInfo in the image's namespace, or the only one of a bag with one camera."""
        infos, images = self._bag.topics_of(bags.CAMERA_INFO), self._bag.topics_of(*IMAGE_TYPES)
        beside = [info for info in infos if image_topic.startswith(info.rpartition("/")[0] + "/")]
        return max(beside or (infos if len(infos) == len(images) == 1 else []), key=len, default=None)
