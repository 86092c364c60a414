import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import yaml
import zstandard
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.io.ros import bags, messages
from rail_bev_ros.io.ros.bag_writing import BagWriter, write_bag


def record(folder, storage="mcap", seconds=(1, 2, 3)):
    with write_bag(folder, storage) as bag:
        bag.transforms(0.5, {"lidar": np.eye(4)})
        for second in seconds:
            bag.cloud("/points", second, "lidar", name_columns(np.full((2, 4), second, np.float32)))
    return folder


def values(path, *times):
    with bags.Bag(path) as bag:
        clouds = [messages.decode_cloud(bag.decode(r)) for r in bag.records(["/points"], *times)]
        assert times or bag.topics["/points"].count == len(clouds)
    return [cloud.xyz[0, 0] for cloud in clouds]


def warnings(path):
    with bags.Bag(path) as bag:
        return bag.warnings


@pytest.mark.parametrize(("storage", "file"), [("mcap", "run.mcap"), ("sqlite3", "run.db3")])
def test_a_bag_opens_by_its_folder_or_any_of_its_files(tmp_path, storage, file):
    folder = record(tmp_path / "run", storage)
    for path in (folder, folder / file, folder / "metadata.yaml"):
        assert bags.is_bag(path) and values(path) == [1, 2, 3]
        assert values(path, 2 * 10**9, 3 * 10**9) == [2]
    with bags.Bag(folder) as bag:
        assert [topic.latched for topic in bag.topics.values()] == [True, False]
        assert bag.static_transforms().frames == ["base_link", "lidar"]
        assert not list(bag.records([]))


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_a_split_bag_with_and_without_its_metadata(tmp_path, storage, suffix):
    for part in (2, 10):
        (record(tmp_path / "parts" / str(part), storage, [part]) / f"{part}.{suffix}").rename(
            tmp_path / f"run_{part}.{suffix}"
        )
    assert values(tmp_path) == [2, 10]
    metadata = yaml.safe_load((tmp_path / "parts/2/metadata.yaml").read_text())
    about = metadata["rosbag2_bagfile_information"]
    about["relative_file_paths"] = [f"run_2.{suffix}", f"run_10.{suffix}"]
    about["topics_with_message_count"][1]["message_count"] = 2
    (tmp_path / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    assert values(tmp_path) == [2, 10]


@pytest.mark.parametrize("storage", list(rosbag2.StoragePlugin))
@pytest.mark.parametrize("mode", [rosbag2.CompressionMode.FILE, rosbag2.CompressionMode.MESSAGE])
def test_a_bag_that_rosbag2_compressed(tmp_path, storage, mode):
    writer = rosbag2.Writer(tmp_path / "small", version=9, storage_plugin=storage)
    writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)
    with writer:
        BagWriter(writer).cloud("/points", 1, "lidar", name_columns(np.full((2, 4), 5, np.float32)))
    assert values(tmp_path / "small") == [5]
    (tmp_path / "small/metadata.yaml").unlink()
    [file] = (tmp_path / "small").iterdir()
    for path in (file, file.parent):
        assert bags.is_bag(path) and values(path) == [5] and warnings(path) == []


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("pattern", [r"(?<=storage_identifier:).*", r"(?s).+"])
def test_a_blank_storage_name_or_blank_metadata(tmp_path, storage, pattern):
    metadata = record(tmp_path / "run", storage) / "metadata.yaml"
    metadata.write_text(re.sub(pattern, " ''", metadata.read_text()))
    assert values(tmp_path / "run") == [1, 2, 3] and warnings(tmp_path / "run") == []


def noisy_cloud(second):
    """300 kB that do not compress."""
    table = np.random.default_rng(second).random((19_000, 4), np.float32)
    table[0, 0] = second
    return name_columns(table)


def record_noise(folder, storage, seconds):
    with write_bag(folder, storage) as bag:
        for second in seconds:
            bag.cloud("/points", second, "lidar", noisy_cloud(second))
    return next(file for file in folder.iterdir() if file.name != "metadata.yaml")


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_split_bag_whose_last_file_is_cut(tmp_path, storage, packed):
    for part, seconds in enumerate([(1, 2), (3, 4, 5)]):
        file = record_noise(tmp_path / "parts" / f"run_{part}", storage, seconds)
        last = tmp_path / (file.name + ".zstd" * packed)
        last.write_bytes(zstandard.compress(file.read_bytes()) if packed else file.read_bytes())
    cut(last, 0.9)
    assert values(tmp_path) == [1, 2, 3, 4] and values(tmp_path, 4 * 10**9, 5 * 10**9) == [4]
    assert warnings(tmp_path) == [f"{last}: cut short or damaged; its 2 whole messages are used"]
    with bags.Bag(last) as bag:
        *_, (_, _, message) = bag.messages(["/points"])
        assert bytes(message.data) == noisy_cloud(4).tobytes()
    cut(last, 0)
    assert values(tmp_path) == [1, 2] and str(last) in warnings(tmp_path)[0]


def test_a_missing_part_is_named(tmp_path):
    metadata = record(tmp_path / "run") / "metadata.yaml"
    about = yaml.safe_load(metadata.read_text())
    about["rosbag2_bagfile_information"]["relative_file_paths"].append("run_1.mcap")
    metadata.write_text(yaml.safe_dump(about))
    assert values(metadata) == [1, 2, 3]
    assert warnings(metadata) == [f"{tmp_path}/run/run_1.mcap: No such file or directory"]


def test_messages_still_in_the_write_ahead_log(tmp_path):
    file = record(tmp_path / "run", "sqlite3") / "run.db3"
    with closing(sqlite3.connect(file)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute(
            "INSERT INTO messages (topic_id, timestamp, data) "
            "SELECT topic_id, timestamp + 1, data FROM messages ORDER BY id DESC LIMIT 1"
        )
        recorder.commit()
        assert values(file) == [1, 2, 3, 3]


@pytest.mark.parametrize(
    "options", [*({"compression": kind} for kind in CompressionType), {"use_chunking": False}]
)
def test_a_cut_mcap_gives_the_whole_messages_of_its_last_chunk(tmp_path, options):
    with bags.Bag(record_noise(tmp_path / "run", "mcap", (1, 2, 3))) as bag:
        rewrite(bag, tmp_path / "a.mcap", options)
    cut(tmp_path / "a.mcap", 0.9)
    assert values(tmp_path / "a.mcap") == [1, 2] and len(warnings(tmp_path / "a.mcap")) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"compression": CompressionType.ZSTD, "chunk_size": 100},
        {"compression": CompressionType.LZ4},
        {"compression": CompressionType.NONE, "chunk_size": 100},
        {"use_chunking": False},
    ],
)
def test_mcap_as_other_recorders_write_it(tmp_path, options):
    with bags.Bag(record(tmp_path / "run")) as bag:
        rewrite(bag, tmp_path / "other.mcap", options)
    assert values(tmp_path / "other.mcap") == [1, 2, 3] and warnings(tmp_path / "other.mcap") == []


def rewrite(bag, path, options):
    with path.open("wb") as stream:
        writer = Writer(stream, **options)
        writer.start("ros2")
        channel = writer.register_channel(
            "/points", "cdr", writer.register_schema(bags.CLOUD, "ros2msg", b"")
        )
        for _, time_ns, data in bag.records(["/points"]):
            writer.add_message(channel, time_ns, bytes(data), time_ns)
        writer.finish()


def write_mcap(path, times, **options):
    with path.open("wb") as stream:
        writer = Writer(stream, compression=CompressionType.NONE, **options)
        writer.start("ros2")
        channel = writer.register_channel("/a", "cdr", writer.register_schema(bags.STRING, "ros2msg", b""))
        for time_ns in times:
            writer.add_message(channel, time_ns, b"payload %3d" % time_ns, time_ns)
        writer.finish()
    return path


def test_chunks_that_overlap_in_time_are_merged(tmp_path):
    times = np.random.default_rng(0).permutation(200).tolist()
    with bags.Bag(write_mcap(tmp_path / "a.mcap", times, chunk_size=300)) as bag:
        assert [bytes(record.data) for record in bag.records()] == [b"payload %3d" % t for t in range(200)]


def test_a_flipped_byte_fails_the_checksum(tmp_path):
    path = write_mcap(tmp_path / "a.mcap", [1])
    path.write_bytes(path.read_bytes().replace(b"payload", b"paylord"))
    with bags.Bag(path) as bag, pytest.raises(InputError, match="is damaged"):
        list(bag.records())


def test_a_ros1_bag(tmp_path):
    types = get_typestore(Stores.ROS1_NOETIC)
    with bags.Bag(record(tmp_path / "run")) as bag, rosbag1.Writer(tmp_path / "old.bag") as writer:
        connection = writer.add_connection("/points", bags.CLOUD, typestore=types)
        for _, time_ns, data in bag.records(["/points"]):
            writer.write(connection, time_ns, bags.message_types().cdr_to_ros1(data, bags.CLOUD))
    assert values(tmp_path / "old.bag") == [1, 2, 3]


@pytest.mark.parametrize(("storage", "file"), [("mcap", "run.mcap"), ("sqlite3", "run.db3")])
def test_a_damaged_bag_is_named(tmp_path, storage, file):
    path = record(tmp_path / "run", storage) / file
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match="run"):
        values(path.parent)
    path.unlink()
    with pytest.raises(InputError, match=file):
        values(path.parent)


def test_writing_replaces_its_own_bag_but_no_recording(tmp_path):
    record(tmp_path / "run")
    assert values(record(tmp_path / "run", seconds=[7])) == [7]
    metadata = tmp_path / "run" / "metadata.yaml"
    metadata.write_text(metadata.read_text().replace("rail_bev_ros", "someone"))
    with pytest.raises(InputError, match="already holds a recording"):
        record(tmp_path / "run")
    assert values(tmp_path / "run") == [7]


def test_choosing_a_topic_lists_what_there_is(tmp_path):
    with bags.Bag(record(tmp_path / "run")) as bag:
        assert bag.choose_topic(None, bags.CLOUD) == bag.choose_topic("points", bags.CLOUD) == "/points"
        with pytest.raises(InputError, match="no PointCloud2 topic '/typo'; choose from /points"):
            bag.choose_topic("/typo", bags.CLOUD)


def test_a_real_ros1_mcap(real_data):
    with bags.Bag(real_data / "ros/pointcloudset/test.mcap") as bag:
        clouds = [messages.decode_cloud(m) for _, _, m in bag.messages([bag.choose_topic(None, bags.CLOUD)])]
        assert bag.static_transforms().pose("os1_lidar", "os1_sensor")[2, 3] == pytest.approx(0.036, abs=1e-3)
    assert [len(cloud) for cloud in clouds] == [131_072] * 2
    assert np.ptp(clouds[0].times) == pytest.approx(0.1, abs=1e-3)


def test_a_real_bag_of_packets_says_what_to_do(real_data):
    with (
        bags.Bag(real_data / "ros/nebula_vlp16_packets") as bag,
        pytest.raises(InputError, match=r"velodyne_packets.*driver"),
    ):
        bag.choose_topic(None, bags.CLOUD)
