"""The parts of an ASAM OpenLABEL 1.0 file that OSDaR23's LiDAR labels use. Other keys are passed over."""

from typing import Any

import msgspec


class Attribute(msgspec.Struct):
    val: Any
    name: str = ""


class Annotation(msgspec.Struct):
    """`val` is a cuboid's centre, quaternion and size; a line's x, y, z in turn; or point indices."""

    val: list[float]
    coordinate_system: str = ""
    attributes: dict[str, list[Attribute]] = {}

    def attribute(self, name: str) -> Any:
        """The value of an attribute of any type, whatever the case of its name; None if it is absent."""
        entries = (entry for entries in self.attributes.values() for entry in entries)
        return next((entry.val for entry in entries if entry.name.lower() == name.lower()), None)


class Annotations(msgspec.Struct):
    cuboid: list[Annotation] = []
    poly3d: list[Annotation] = []
    vec: list[Annotation] = []


class ObjectInFrame(msgspec.Struct):
    object_data: Annotations = msgspec.field(default_factory=Annotations)


class Sync(msgspec.Struct):
    timestamp: str | float


class StreamProperties(msgspec.Struct):
    sync: Sync


class Stream(msgspec.Struct):
    uri: str
    stream_properties: StreamProperties


class FrameProperties(msgspec.Struct):
    streams: dict[str, Stream] = {}


class LabelledFrame(msgspec.Struct):
    frame_properties: FrameProperties = msgspec.field(default_factory=FrameProperties)
    objects: dict[str, ObjectInFrame] = {}


class Object(msgspec.Struct):
    type: str


class OpenLabel(msgspec.Struct):
    """What lies under a file's `openlabel` key."""

    frames: dict[int, LabelledFrame] = {}
    objects: dict[str, Object] = {}
