"""Small stand-ins for the files that the docs' examples name. All come from one simulated frame."""

import json
import math
import shutil
from dataclasses import replace

import cv2
import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from osdar23_layout import FIRST_STAMP, PCD_HEADER, write_sequence
from plyfile import PlyData, PlyElement
from survey_fakes import Site, centre_line

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.geometry.scenes import Detections
from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.ros.bag_writing import write_bag
from rail_bev_ros.onboard.pipeline import Pipeline
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.resources import shipped
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.sources.ground_truth import labels_to_json
from rail_bev_ros.sources.osdar23.labels import SPLITS
from rail_bev_ros.sources.readings import Reading, Scan

LIDAR_POSE = [0.0, 0.0, 2.1, 0.0, 0.0, 0.0]
STRAIGHT = SceneSpec(
    math.inf, switch=False, crossing=False, weeds=False, empty_gauge=True, placed=(Placed("standing", 50),)
)


def write_inputs(root):
    shot = capture(build_scene(1, STRAIGHT), osdar23_rig(np.random.default_rng(0), 0.1), image=True)
    points = shot.frame.points
    # Calibration needs every return from the rails. The rest is thinned.
    on_track = (abs(points[:, 1]) < 1.2) & (points[:, 0] > 0)
    frame = replace(shot.frame, points=points[on_track | (np.arange(len(points)) % 20 == 0)], sensor=None)
    _clouds(root, frame)
    _bags(root, frame, shot.labels)
    thinned = [(replace(frame, points=frame.points[::4]), shot.labels)]
    for number in ("1.2", *SPLITS["test"].split()):
        write_sequence(root / "OSDaR23", thinned, f"{number.split('.')[0]}_calibration_{number}")
    _surveys(root)
    shutil.copy(shipped("models/rail_bev.pt"), root)
    (root / "my_train.yaml").write_text(f"lidar:\n  pose: {LIDAR_POSE}\n")


def _from_lidar(frame):
    return frame.points - np.float32([*LIDAR_POSE[:3], 0])


def _clouds(root, frame):
    for folder in ("straight_track", "velodyne", "image_2", "calib"):
        (root / folder).mkdir()
    table = np.pad(_from_lidar(frame), ((0, 0), (0, 2)))
    np.savetxt(root / "scan.pcd", table, "%.4f", header=PCD_HEADER.format(len(table)), comments="")
    shutil.copy(root / "scan.pcd", root / "straight_track")
    _from_lidar(frame).tofile(root / "velodyne/000000.bin")
    cv2.imwrite(root / "image_2/000000.png", frame.image)
    np.savetxt(root / "calib/000000.txt", frame.camera.projection @ pose_from_xyz_rpy(LIDAR_POSE))


def _bags(root, frame, labels):
    for name, every in (("my_bag", 1), ("recording", 10)):
        cloud = Cloud(
            unstructured_to_structured(_from_lidar(frame)[::every].copy(), names=[*"xyz", "intensity"])
        )
        scans = [Scan(cloud, pose_from_xyz_rpy(LIDAR_POSE))]
        reading = Reading("", FIRST_STAMP, scans, frame.image, frame.camera, (0.0, 0.0), labels=labels)
        export_bag([replace(reading, pose=np.eye(4))], root / name)
    perfect = Pipeline(load_settings(), lambda _: Detections(labels.tracks, labels.boxes))
    result = json.dumps(json.loads(perfect.process(frame).to_json()) | {"stamp": FIRST_STAMP})
    with write_bag(root / "recorded") as bag:
        bag.text("/ground_truth", FIRST_STAMP, labels_to_json(FIRST_STAMP, labels))
        bag.text("/onboard/output/result", FIRST_STAMP, result)
    (root / "detected").mkdir()
    (root / "detected/frames.jsonl").write_text(result + "\n")


def _surveys(root):
    site = Site(density=100)
    site.lay(centre_line(30))
    for folder in ("survey", "new_survey"):
        site.save(root / folder / "tile.laz")
    site.keep(slice(None, None, 10))
    site.save(root / "my_line/tile.laz")
    for name, field in {
        "Rail3D/sncf_01.ply": "scalar_Classification",
        "Rail3D/sncf_04.ply": "scalar_Classification",
        "WHU/urban/L1-1-M01-001.ply": "class",
        "WHU/urban/L5-1-M01-002.ply": "class",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        vertices = np.rec.fromarrays([*site.xyz.T, site.classes], names=[*"xyz", field])
        PlyData([PlyElement.describe(vertices, "vertex")]).write(root / name)
