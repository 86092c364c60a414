"""Times each cloud and image format, bag reading and video, beside the plain library calls."""

import struct
import timeit
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import laspy
import numpy as np
from imagecodecs import lzf_encode
from plyfile import PlyData, PlyElement
from rosbags.highlevel import AnyReader

from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.images import ENCODINGS, compress_pixels
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.bag_writing import blank_message, write_bag
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.warm_up import warm_up_frame
from rail_bev_ros.viz.dashboard import dashboard
from rail_bev_ros.viz.video import write_video

BAG_FRAMES = 5

Work = Callable[[], object]


class Row(NamedTuple):
    name: str
    size: str
    ours_ms: float
    library: str = ""
    library_ms: float | None = None


def _row(name: str, size: str, ours: Work, library: str = "", theirs: Work | None = None) -> Row:
    return Row(name, size, _best_ms(ours), library, _best_ms(theirs) if theirs else None)


def _best_ms(work: Work) -> float:
    """The best of up to 20 runs in about half a second, after one that warms the caches."""
    first = timeit.timeit(work, number=1)
    return 1000 * min(timeit.repeat(work, number=1, repeat=int(np.clip(0.5 / first, 1, 20))))


def _points(count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.column_stack([rng.normal(0, (40, 15, 2), (count, 3)), rng.integers(0, 255, count)]).astype("f4")


def _photograph(width: int, height: int) -> np.ndarray:
    """Smooth shapes with sensor noise, which compress about as a photograph does."""
    rng = np.random.default_rng(0)
    shapes = cv2.resize(rng.integers(0, 250, (40, 60, 3), np.uint8), (width, height))
    return shapes + rng.integers(0, 5, shapes.shape, np.uint8)


def _coordinates(read: Callable[[Path], Any], path: Path) -> list[np.ndarray]:
    """Every reader is timed up to x, y and z in memory, so that a lazy one gains nothing."""
    data = read(path)
    return [np.array(data[axis]) for axis in "xyz"]


def cloud_rows(count: int, folder: Path) -> Iterator[Row]:
    table, size = _points(count), f"{count:,} points"
    fields = name_columns(table)
    las = laspy.create(point_format=6)
    las.xyz = table[:, :3]

    def text(path: Path, header: str = "") -> None:
        np.savetxt(path, table, "%.6f", header=header.strip(), comments="")

    def ply(path: Path) -> Any:
        return PlyData.read(str(path))["vertex"]

    def pcd_header(encoding: str) -> str:
        layout = "FIELDS x y z intensity\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1"
        return f"VERSION 0.7\n{layout}\nWIDTH {count}\nHEIGHT 1\nPOINTS {count}\nDATA {encoding}\n"

    def compressed(path: Path) -> None:
        packed = bytes(lzf_encode(table.T.tobytes(), out=2 * table.nbytes))
        sizes = struct.pack("<II", len(packed), table.nbytes)
        path.write_bytes(pcd_header("binary_compressed").encode() + sizes + packed)

    ascii_header, binary_header = pcd_header("ascii"), pcd_header("binary").encode()
    element = PlyElement.describe(fields, "vertex")
    formats: list[tuple[str, Callable[[Path], object], str, Callable[[Path], Any] | None]] = [
        (
            "ascii.pcd",
            partial(text, header=ascii_header),
            "numpy.loadtxt",
            partial(np.loadtxt, dtype=fields.dtype, skiprows=ascii_header.count("\n")),
        ),
        (
            "binary.pcd",
            lambda path: path.write_bytes(binary_header + table.tobytes()),
            "numpy.fromfile",
            partial(np.fromfile, dtype=fields.dtype, offset=len(binary_header)),
        ),
        ("compressed.pcd", compressed, "", None),
        ("ascii.ply", partial(text, header=PlyData([element], text=True).header), "plyfile", ply),
        ("binary.ply", lambda path: PlyData([element]).write(str(path)), "plyfile", ply),
        ("cloud.las", las.write, "laspy", laspy.read),
        ("cloud.laz", las.write, "laspy", laspy.read),
        ("kitti.bin", table.tofile, "numpy.fromfile", lambda path: np.fromfile(path, fields.dtype)),
        ("cloud.npy", lambda path: np.save(path, fields), "numpy.load", np.load),
        ("text.xyz", text, "numpy.loadtxt", lambda path: np.loadtxt(path, fields.dtype)),
    ]
    for name, write, library, read in formats:
        path = folder / name
        write(path)
        ours = partial(_coordinates, lambda path: read_cloud(path).fields, path)
        yield _row(name, size, ours, library, partial(_coordinates, read, path) if read else None)
        path.unlink()
    point_field = bags.message_types().types["sensor_msgs/msg/PointField"]
    encode = partial(messages.encode_cloud, blank_message(bags.CLOUD), fields, point_field)
    message = encode()
    yield _row("PointCloud2, to views", size, lambda: messages.decode_cloud(message).xyz_view)
    yield _row("PointCloud2, encoding", size, encode)


def image_rows(width: int, height: int) -> Iterator[Row]:
    image, size = _photograph(width, height), f"{width} x {height}"
    for encoding in ("bgr8", "rgb8", "bayer_rggb8", "yuv422"):
        channels = ENCODINGS[encoding][0]
        message = SimpleNamespace(
            width=width, height=height, encoding=encoding, step=width * channels, is_bigendian=0
        )
        message.data = image[..., :channels].tobytes()
        yield _row(f"Image {encoding}", size, partial(messages.decode_image, message))
    for suffix in (".jpg", ".png"):
        message = SimpleNamespace(format=suffix, data=compress_pixels(image, suffix))
        plain = partial(cv2.imdecode, message.data, cv2.IMREAD_COLOR)
        yield _row(
            f"CompressedImage {suffix}", size, partial(messages.decode_image, message), "cv2.imdecode", plain
        )


def bag_rows(count: int, width: int, height: int, folder: Path) -> Iterator[Row]:
    """From opening the bag to every message's arrays."""
    fields, image = name_columns(_points(count)), _photograph(width, height)

    def ours(path: Path) -> None:
        with bags.Bag(path) as bag:
            for topic, _, message in bag.messages(bag.topics):
                (messages.decode_cloud if topic == "/points" else messages.decode_image)(message)

    def theirs(path: Path) -> None:
        with AnyReader([path]) as reader:
            for connection, _, data in reader.messages():
                reader.deserialize(data, connection.msgtype)

    for storage in ("mcap", "sqlite3"):
        path = folder / storage
        with write_bag(path, storage) as bag:
            for second in range(1, BAG_FRAMES + 1):
                bag.cloud("/points", second, "lidar", fields)
                bag.image("/image", second, "camera", image)
        size = f"{BAG_FRAMES} x ({count:,} points, {width} x {height})"
        yield _row(f"bag, {storage}", size, partial(ours, path), "rosbags", partial(theirs, path))


def picture_rows(count: int, objects: int, folder: Path) -> Iterator[Row]:
    frame, found = warm_up_frame()
    pipeline = Pipeline(detector=lambda _: found)
    result = pipeline.process(frame)
    crowd = [
        result.obstacles[0]._replace(center=place.tolist()) for place in _points(objects)[:, :3] + (60, 0, 0)
    ]
    draw = partial(dashboard, Frame(0, _points(count)), replace(result, obstacles=crowd), pipeline.settings)
    size = f"{count:,} points, {objects} objects"
    yield _row("picture, drawing", size, draw)
    pictures = [np.roll(draw(), shift, axis=0) for shift in (0, 40)]
    with write_video(folder / "video.mp4") as add:
        yield _row("video, 2 frames", size, lambda: list(map(add, pictures)))
