import array
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.bag_writing import blank_message, serialize
from rail_bev_ros.io.ros.odometry import train_rates
from rail_bev_ros.io.ros.transforms import TransformTree

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
CODES = {kind: code for code, kind in messages.FIELD_TYPES.items()}
XYZ = np.array([[1, 2, 3], [4, 5, 6], [7, 8, 9], [10, 11, 12]], np.float32)


def cloud_message(columns, gaps=None, height=1, row_padding=0, order="<"):
    """Pack byte by byte, so that the test shares no logic with the decoder. Padding is filled with 0xFF."""
    message, count = blank_message(bags.CLOUD), len(next(iter(columns.values())))
    points = [b""] * count
    for (name, values), gap in zip(columns.items(), gaps or [0] * len(columns), strict=True):
        field = SimpleNamespace(
            name=name, offset=len(points[0]), datatype=CODES[values.dtype.str[1:]], count=1
        )
        message.fields.append(field)
        stored = values.astype(values.dtype.newbyteorder(order))
        points = [point + stored[i : i + 1].tobytes() + b"\xff" * gap for i, point in enumerate(points)]
    message.height, message.width, message.is_bigendian = height, count // height, order == ">"
    rows = [
        b"".join(points[r * message.width : (r + 1) * message.width]) + b"\xff" * row_padding
        for r in range(height)
    ]
    message.point_step, message.row_step, message.data = (
        len(points[0]),
        len(rows[0]),
        array.array("B", b"".join(rows)),
    )
    return message


def xyz_columns(**more):
    return {"x": XYZ[:, 0], "y": XYZ[:, 1], "z": XYZ[:, 2], **more}


@seeded
@given(
    names=st.permutations(["x", "y", "z", "intensity", "ring"]),
    gaps=st.lists(st.integers(0, 7), min_size=5, max_size=5),
    shape=st.tuples(st.integers(1, 4), st.integers(1, 6)),
    row_padding=st.integers(0, 9),
    order=st.sampled_from("<>"),
    kinds=st.tuples(
        st.sampled_from(["f4", "f8", "i2"]), st.sampled_from(["u1", "i1", "u2", "i4", "u4", "f4", "f8"])
    ),
)
def test_any_layout_decodes_to_the_same_points(names, gaps, shape, row_padding, order, kinds):
    values = np.random.default_rng(0).integers(0, 120, (5, shape[0] * shape[1]))
    truth = dict(zip(["x", "y", "z", "intensity", "ring"], values, strict=True))
    columns = {name: truth[name].astype(kinds[name not in "xyz"]) for name in names}
    cloud = messages.decode_cloud(cloud_message(columns, gaps, shape[0], row_padding, order))
    np.testing.assert_array_equal(cloud.xyz, values[:3].T)
    np.testing.assert_array_equal(cloud.intensity, truth["intensity"])
    assert cloud.xyz_view.dtype.isnative and cloud.xyz_view.dtype.kind == "f"


@seeded
@given(
    sizes=st.tuples(*[st.sampled_from([0, 1, 2, 4, 12, 13, 48, 2**31, 2**32 - 1])] * 4),
    field=st.tuples(st.integers(0, 20), st.integers(0, 13), st.sampled_from([0, 1, 3, 2**32 - 1])),
    length=st.integers(0, 60),
)
def test_a_damaged_cloud_decodes_or_is_refused(sizes, field, length):
    message = cloud_message(xyz_columns())
    message.width, message.height, message.point_step, message.row_step = sizes
    message.fields[2].offset, message.fields[2].datatype, message.fields[2].count = field
    message.data = bytes(length)
    try:
        assert messages.decode_cloud(message).xyz.shape == (sizes[0] * sizes[1], 3)
    except InputError as error:
        assert str(error).startswith("PointCloud2: ") and "\n" not in str(error)


def test_the_usual_layout_is_not_copied():
    message = cloud_message(xyz_columns(intensity=XYZ[:, 0]), gaps=[0, 0, 4, 6])
    cloud, data = messages.decode_cloud(message), np.frombuffer(message.data, np.uint8)
    assert np.shares_memory(cloud.xyz_view, data) and np.shares_memory(cloud.intensity, data)


@pytest.mark.parametrize("name", ["intensity", "Intensity", "i", "reflectivity", "reflectance", "remission"])
def test_intensity_goes_by_its_usual_names(name):
    cloud = messages.decode_cloud(cloud_message(xyz_columns(**{name: np.array([0, 9, 300, 40_000], "u2")})))
    assert cloud.intensity.tolist() == [0, 9, 300, 40_000]


def test_intensity_may_be_absent():
    assert messages.decode_cloud(cloud_message(xyz_columns())).intensity is None


def test_missing_returns_stay_in_place():
    x = np.array([np.nan, 0, 7, np.inf], np.float32)
    cloud = messages.decode_cloud(cloud_message({**xyz_columns(), "x": x}, height=2))
    np.testing.assert_array_equal(cloud.xyz[:, 0], x)
    assert cloud.metadata == {"width": 2, "height": 2}


@pytest.mark.parametrize(
    ("name", "kind", "per_second", "start"),
    [
        ("t", "u4", 1e9, 0),
        ("time", "f4", 1, -0.1),
        ("timestamp", "f8", 1, 1.7e9),
        ("timestamp", "f8", 1e9, 1.7e9),
        ("time", "f4", 1e3, 0),
        ("offset_time", "u4", 1e6, 0),
    ],
)
def test_point_times_come_out_in_seconds(name, kind, per_second, start):
    seconds = start + np.array([0.01, 0.03, 0.06, 0.09])
    cloud = messages.decode_cloud(cloud_message(xyz_columns(**{name: (seconds * per_second).astype(kind)})))
    np.testing.assert_allclose(cloud.times, seconds, atol=2e-6, rtol=0)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 20_000_000}, "over the limit of 10,000,000"),
        ({"width": 5}, "48 bytes do not match"),
        ({"width": 2}, "48 bytes do not match"),
        ({"point_step": 8}, "ends past"),
        ({"fields": []}, "no fields"),
    ],
)
def test_a_bad_cloud_names_its_fault(change, cause):
    message = cloud_message(xyz_columns())
    vars(message).update(change)
    with pytest.raises(InputError, match=cause):
        messages.decode_cloud(message)


def test_an_empty_cloud_is_empty():
    message = cloud_message(xyz_columns())
    message.width, message.row_step, message.data = 0, 0, b""
    assert messages.decode_cloud(message).xyz.shape == (0, 3)


def test_encoding_gives_rclpy_an_array_and_survives_the_wire():
    fields = np.zeros(3, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("normal", "f4", 3), ("ring", "u2")])
    fields["y"], fields["normal"] = [1, 2, 3], 7
    types = bags.message_types()
    message = messages.encode_cloud(
        blank_message(bags.CLOUD), fields, types.types["sensor_msgs/msg/PointField"]
    )
    assert isinstance(message.data, array.array)
    messages.encode_header(message, 1_700_000_000.1, "lidar")
    cloud = messages.decode_cloud(types.deserialize_cdr(serialize(message), bags.CLOUD))
    assert (cloud.fields == fields).all() and (cloud.stamp, cloud.frame_id) == (1_700_000_000.1, "lidar")


def test_a_real_cloud_with_a_26_byte_stride(real_data):
    raw = (real_data / "ros/cloudini/dds_message.bin").read_bytes()
    message = bags.message_types().deserialize_cdr(raw, bags.CLOUD)
    cloud = messages.decode_cloud(message)
    assert message.point_step == 26
    np.testing.assert_array_equal(cloud.xyz_view, message.data.reshape(-1, 26)[:, :12].copy().view("<f4"))


BGR = np.tile(np.array([200, 120, 40], np.uint8), (8, 12, 1))


def mosaic(pattern):
    cell = np.array([BGR[0, 0, "bgr".index(colour)] for colour in pattern]).reshape(2, 2)
    return np.tile(cell, (4, 6))


def image_message(pixels, encoding, padding=0, height=8):
    rows = np.pad(
        np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8), ((0, 0), (0, padding))
    )
    return SimpleNamespace(
        height=height,
        width=12,
        encoding=encoding,
        step=rows.shape[1],
        is_bigendian=pixels.dtype.byteorder == ">",
        data=rows.tobytes(),
    )


Y, U, V = 105, 175, 87  # BGR in BT.601.
PIXELS = {
    "bgr8": BGR,
    "8UC3": BGR,
    "rgb8": BGR[..., ::-1],
    "bgra8": np.dstack([BGR, BGR[..., 0]]),
    "rgba8": np.dstack([BGR[..., ::-1], BGR[..., 0]]),
    "rgb16": BGR[..., ::-1].astype("<u2") << 8,
    "bgr16": (BGR.astype("u2") << 8).astype(">u2"),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_grbg16": mosaic("grbg").astype("<u2") << 8,
    **dict.fromkeys(("yuv422", "uyvy"), np.tile(np.array([U, Y, V, Y], np.uint8), (8, 6))),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), np.tile(np.array([Y, U, Y, V], np.uint8), (8, 6))),
    "nv21": np.vstack([np.full((8, 12), Y), np.tile([V, U], (4, 6))]).astype(np.uint8),
}


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("encoding", PIXELS)
def test_every_encoding_gives_the_same_colour(encoding, padding):
    image = messages.decode_image(image_message(PIXELS[encoding], encoding, padding))
    assert image.dtype == np.uint8 and image.flags.c_contiguous
    np.testing.assert_allclose(image.astype(int), BGR, atol=3)


def test_mono_becomes_grey():
    assert (messages.decode_image(image_message(BGR[..., 0], "mono8")) == 200).all()


def test_bgr_is_not_copied_and_encodes_back():
    message = messages.encode_image(blank_message(bags.IMAGE), BGR)
    image = messages.decode_image(message)
    assert (image == BGR).all() and np.shares_memory(image, np.frombuffer(message.data, np.uint8))


@pytest.mark.parametrize(
    ("pixels", "suffix", "description"),
    [
        (BGR, ".jpg", "jpeg"),
        (BGR, ".png", "rgb8; png compressed bgr8"),
        (BGR[..., ::-1], ".png", "rgb8; png compressed rgb8"),
        (mosaic("rggb"), ".png", "bayer_rggb8; png compressed "),
    ],
)
def test_compressed_images(pixels, suffix, description):
    message = SimpleNamespace(format=description, data=cv2.imencode(suffix, pixels)[1])
    np.testing.assert_allclose(messages.decode_image(message).astype(int), BGR, atol=3)


def test_bad_images_name_their_fault():
    png = cv2.imencode(".png", BGR)[1].tobytes()
    huge = bytearray(cv2.imencode(".jpg", BGR)[1].tobytes())
    at = huge.index(b"\xff\xc0") + 5
    huge[at : at + 4] = (9000).to_bytes(2, "big") * 2
    for message, cause in [
        (image_message(BGR, "32FC1"), "'32FC1' is not supported"),
        (image_message(BGR[:4], "bgr8"), "do not hold 12 x 8"),
        (image_message(BGR, "bgr8", height=10**7), "over the limit"),
        (SimpleNamespace(format="h264", data=b"\0\0\1abc"), "not a JPEG or PNG"),
        (SimpleNamespace(format="png", data=b""), "not a JPEG or PNG"),
        (SimpleNamespace(format="png", data=png[:-30]), "damaged"),
        (SimpleNamespace(format="jpeg", data=huge), "81,000,000 pixels, over the limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            messages.decode_image(message)


@seeded
@given(
    st.sampled_from(list(PIXELS)),
    st.integers(0, 14),
    st.integers(0, 9),
    st.integers(0, 80),
    st.integers(0, 700),
)
def test_a_damaged_image_decodes_or_is_refused(encoding, width, height, step, length):
    message = SimpleNamespace(
        width=width, height=height, step=step, encoding=encoding, is_bigendian=0, data=bytes(length)
    )
    try:
        assert messages.decode_image(message).shape == (height, width, 3)
    except InputError as error:
        assert "\n" not in str(error)


def test_odometry_in_another_frame_gives_the_trains_rates():
    # The sensor faces backwards, 1 m to the left, on a train at 10 m/s that turns left at 0.1 rad/s.
    sent = messages.Odometry(5.0, None, np.array([-9.9, 0, 0]), np.array([0, 0, 0.1]))
    odometry = messages.decode_odometry(messages.encode_odometry(blank_message(bags.ODOMETRY), sent))
    assert odometry.pose is None
    assert train_rates([odometry], pose_from_xyz_rpy([0, 1, 0, 0, 0, np.pi])) == pytest.approx((10, 0.1))


def test_transforms_chain_both_ways_and_never_fall_back_on_the_identity():
    tree = TransformTree()
    tree.add("roof", "/base_link", pose_from_xyz_rpy([0, 0, -4, 0, 0, 0]))
    tree.add("/roof", "bracket", pose_from_xyz_rpy([1, 0, 0, 0, 0, np.pi / 2]))
    tree.add("bracket", "lidar", pose_from_xyz_rpy([2, 0, 0, 0, 0, 0]))
    tree.add("a", "b", np.eye(4))
    tree.add("b", "a", np.eye(4))
    np.testing.assert_allclose(tree.pose("lidar"), pose_from_xyz_rpy([1, 2, 4, 0, 0, np.pi / 2]), atol=1e-12)
    with pytest.raises(InputError, match="no static transform from 'a' to 'base_link'"):
        tree.pose("a")


def test_a_bad_transform_does_not_lose_the_good_one():
    message, tree = blank_message(bags.TRANSFORMS), TransformTree()
    for child, w in (("bad", 0.0), ("good", 1.0)):
        link = messages.encode_header(blank_message("geometry_msgs/msg/TransformStamped"), 0, "base_link")
        link.child_frame_id, link.transform.rotation.w = child, w
        message.transforms.append(link)
    with pytest.raises(InputError, match=r"'bad'.*quaternion is zero"):
        tree.add_message(message)
    assert tree.frames == ["base_link", "good"]


def test_decoding_needs_no_format_library():
    heavy = {"rosbags", "mcap", "laspy", "plyfile", "torch"}
    code = f"import sys, rail_bev_ros.io.ros.bags; print(*{heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
