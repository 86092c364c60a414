"""`build_map` from files and from bags to the GeoPackage."""

import struct
from dataclasses import replace

import cv2
import laspy
import numpy as np
import pyogrio
import pyproj
import pytest
from numpy.lib.recfunctions import unstructured_to_structured
from survey_fakes import UTM, Site, centre_line, hills, write_las

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.io.ros.messages import Odometry
from rail_bev_ros.mapping.build import build_map
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.jobs import Cancelled
from rail_bev_ros.mapping.trajectory import BagScan, _registered

MOUNT = [2.0, 0.1, 3.0, 0.0, 0.1, 0.3]
START_S, SPEED_MPS = 1_700_000_000.0, 20.0


def layer(path, name):
    meta, _, shapes, columns = pyogrio.raw.read(path / "map.gpkg", layer=name)
    return meta, shapes, dict(zip(meta["fields"], columns, strict=True))


@pytest.mark.parametrize(
    ("crs", "unit"), [("EPSG:25832", 1.0), ("EPSG:2263", 1200 / 3937), ("EPSG:4326", None)]
)
def test_tiles_become_one_track_in_the_input_s_crs(tmp_path, crs, unit):
    site = Site()
    site.lay(centre_line(60, 1 / 500))
    degrees = pyproj.Transformer.from_crs(25832, 4326, always_xy=True).transform

    def stored(xyz):
        origin = UTM if unit == 1 else np.array([300_000, 60_000, 10])
        return (xyz + origin) / unit if unit else np.column_stack(degrees(*(xyz + UTM).T))

    for i in range(3):
        part = site.xyz[:, 0].clip(0, 59) // 20 == i
        scale = 0.001 if unit else [1e-9, 1e-9, 1e-3]
        write_las(
            tmp_path / f"in/{i}.laz", stored(site.xyz[part]), 6, crs, scale, rail_class=site.classes[part]
        )
    (tmp_path / "in/<b>.las").touch()
    built = build_map([tmp_path / "in"], out := tmp_path / "out", MapSettings(keep_classes=True))
    assert sorted(path.name for path in out.iterdir()) == ["map.gpkg", "plan.png", "report.html"]
    assert dict(pyogrio.list_layers(out / "map.gpkg").tolist()) == {
        **dict.fromkeys(["tracks", "rails", "wires"], "LineString Z"),
        **dict.fromkeys(["stations", "masts", "encroachments"], "Point Z"),
    }
    meta, [shape], columns = layer(out, "tracks")
    assert pyproj.CRS(meta["crs"]) == pyproj.CRS(crs)
    first = np.array(struct.unpack_from("<3d", shape, 9))
    assert (np.abs(first - stored(np.zeros((1, 3)))[0]) < (0.5 if unit else [3e-6, 3e-6, 0.01])).all()
    assert columns["length_m"] == pytest.approx([60], abs=0.5)
    assert columns["gauge_m"] == pytest.approx([1.435], abs=0.003)
    assert np.median(layer(out, "stations")[2]["radius_m"]) == pytest.approx(500, rel=0.03)
    assert len(built.segmented.failures) == 1 and "&lt;b&gt;.las" in (out / "report.html").read_text()
    assert (cv2.imread(str(out / "plan.png"))[:-50] == [43, 38, 232]).all(axis=2).sum() > 2000


def test_one_map_needs_one_crs(tmp_path, settings):
    paths = [
        write_las(tmp_path / f"{code}.las", hills(50) + UTM, crs=f"EPSG:{code}") for code in (25832, 25833)
    ]
    with pytest.raises(InputError, match="one map needs one CRS"):
        build_map(paths, tmp_path / "out", MapSettings(settings))
    assert not list((tmp_path / "out").iterdir())


def test_a_map_cancelled_late_neither_labels_nor_writes_again(tmp_path, settings, network):
    job = [write_las(tmp_path / "a.las", hills())], tmp_path / "out", MapSettings(settings)
    stages = []
    with pytest.raises(Cancelled):
        build_map(*job, lambda stage, _: stages.append(stage), lambda: "Finding rails" in stages)
    calls, written = len(network.calls), (tmp_path / "out/a.las").stat().st_mtime_ns
    assert not (tmp_path / "out/map.gpkg").exists()
    assert build_map(*job).segmented.points == 20_000
    assert (len(network.calls), (tmp_path / "out/a.las").stat().st_mtime_ns) == (calls, written)


def train_pose(time):
    turn = SPEED_MPS * time / 300
    return pose_from_xyz_rpy([300 * np.sin(turn), 300 * (1 - np.cos(turn)), 0, 0, 0, turn])


def record(path, world, poses, mounted=True, scans=4, pose=train_pose, skewed=True):
    """Each scan sees all of `world`, a tenth of it every 10 ms."""
    mount, delays = pose_from_xyz_rpy(MOUNT), np.arange(len(world)) * 10 // len(world) * 0.01 * skewed
    with write_bag(path) as bag:
        if mounted:
            bag.transforms(START_S, {"lidar": mount})
        for time in np.arange(-2, 5 * scans + 3) * 0.02:
            if poses == "odometry":
                bag.odometry("/odometry", Odometry(START_S + time, pose(time), np.zeros(3), np.zeros(3)))
            elif poses == "tf":
                bag.transforms(START_S + time, {"base_link": pose(time)}, "odom", static=False)
        for time in np.arange(scans) * 0.1:
            seen = [
                transform(np.linalg.inv(pose(time + d) @ mount), world[delays == d])
                for d in np.unique(delays)
            ]
            table = np.column_stack([np.concatenate(seen), delays]).astype("f4")
            bag.cloud(
                "/points", START_S + time, "lidar", unstructured_to_structured(table, names=[*"xyz", "time"])
            )
    return path


@pytest.mark.parametrize(("poses", "mounted"), [("odometry", True), ("tf", True), ("odometry", False)])
def test_a_bag_s_scans_are_deskewed_into_one_cloud(tmp_path, settings, poses, mounted):
    world = hills(500, 40) * [1, 1, 0.1] + [15, -10, 0]
    bag, options = record(tmp_path / "run", world, poses, mounted), MapSettings(settings)
    if not mounted:
        with pytest.raises(InputError, match="give --lidar-pose"):
            build_map([bag], tmp_path / "out", options)
        options = replace(options, lidar_pose=tuple(MOUNT))
    built = build_map([bag], tmp_path / "out", options)
    assert built.segmented.outputs == [tmp_path / "out/run.laz"] and "4 of 4 scans" in built.notes[0]
    assert np.abs(laspy.read(tmp_path / "out/run.laz").xyz - np.tile(world, (4, 1))).max() < 0.003


def test_a_bag_s_cloud_has_gps_times_and_a_cut_file_is_named(tmp_path, settings):
    bag = record(tmp_path / "run", hills(500, 40) * [1, 1, 0.1] + [15, -10, 0], "tf")
    (bag / "metadata.yaml").unlink()
    (bag / "run_1.mcap").touch()
    assert "run_1.mcap" in build_map([bag], tmp_path / "out", MapSettings(settings)).notes[0]
    las = laspy.read(tmp_path / "out/run.laz")
    assert las.header.global_encoding.wkt and las.header.global_encoding.gps_time_type == 1
    # 2023-11-14 22:13:20 UTC is second 252,818 of GPS week 2288.
    assert las.gps_time.min() == pytest.approx(2288 * 604_800 + 252_818 - 1e9, abs=1e-3)


def test_deskewing_can_be_turned_off(tmp_path, settings):
    world = hills(500, 40) * [1, 1, 0.1] + [15, -10, 0]
    build_map(
        [record(tmp_path / "run", world, "tf", scans=1)],
        tmp_path / "out",
        MapSettings(settings, deskew=False),
    )
    errors = np.linalg.norm(laspy.read(tmp_path / "out/run.laz").xyz - world, axis=1)
    assert errors[0] < 0.003 and errors[-1] == pytest.approx(0.09 * SPEED_MPS, abs=0.1)


def test_a_real_sparse_survey_gives_both_tracks_whole(tmp_path, real_data):
    line = build_map([real_data / "survey/corridor.npy"], tmp_path).line
    assert [np.ptp(track.centre[:, 1]) > 77 for track in line.tracks] == [True, True]
    assert all(np.isnan(track.gauge_m).all() for track in line.tracks)


def test_a_real_town_gives_no_track(tmp_path, real_data):
    assert not build_map([real_data / "lidarhd"], tmp_path).line.tracks


def test_a_bag_without_poses_is_registered_from_its_scans(tmp_path, settings):
    rng = np.random.default_rng(0)
    world = rng.uniform([10, -20, 0], [50, 20, 10], (400, 3))
    bag = record(tmp_path / "run", world, None, scans=6, pose=lambda time: train_pose(time / 5), skewed=False)
    built = build_map([bag], tmp_path / "out", MapSettings(settings))
    assert "scan registration" in built.notes[0]
    assert np.abs(laspy.read(tmp_path / "out/run.laz").xyz - np.tile(world, (6, 1))).max() < 0.05


def test_the_real_tram_scans_are_registered_from_a_moving_start(real_data):
    scans = [read_cloud(path).xyz for path in sorted((real_data / "tram_line").glob("*.pcd"))]
    path = _registered(
        (BagScan(0.1 * i, "", xyz, xyz[:, 0], xyz[:, 0]) for i, xyz in enumerate(scans)), np.eye(4)
    )
    assert np.linalg.norm(np.diff(path.poses[:, :3, 3], axis=0), axis=1) == pytest.approx(1.097, rel=0.03)
