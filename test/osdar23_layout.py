"""Simulated frames written as an OSDaR23 sequence is downloaded."""

import json
import uuid

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY

TYPES = {"pedestrian": "person", "car": "road_vehicle", "obstacle": "animal"}
FIRST_STAMP = 1631441453.299504
PCD_HEADER = """# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS x y z intensity timestamp sensor_index
SIZE 4 4 4 4 4 4
TYPE F F F F F F
COUNT 1 1 1 1 1 1
WIDTH {0}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {0}
DATA ascii"""


def write_sequence(root, samples, name="1_calibration_1.1"):
    """`samples` are (Frame, Labels) with images; ignored boxes become trains. Returns the folder."""
    folder, objects, frames = root / name, {}, {}
    for stream in ("lidar", "rgb_center", "novatel_oem7_inspva"):
        (folder / stream).mkdir(parents=True)
    for index, (frame, labels) in enumerate(samples):
        stamp = FIRST_STAMP + index / 10
        stem = f"{index + 12:03}_{stamp:.9f}"
        uris = {"lidar": f"/lidar/{stem}.pcd", "rgb_center": f"/rgb_center/{stem}.png"}
        count = len(frame.points)
        sensor = np.zeros(count) if frame.sensor is None else frame.sensor
        table = np.column_stack([frame.points, stamp + np.linspace(0, 0.1, count), sensor])
        np.savetxt(f"{folder}{uris['lidar']}", table, "%.6f", header=PCD_HEADER.format(count), comments="")
        cv2.imwrite(f"{folder}{uris['rgb_center']}", frame.image)
        (folder / "novatel_oem7_inspva" / f"{stem}.csv").write_text(
            f"timestamp,north_velocity,east_velocity,azimuth\n{stamp},0,{-(frame.speed_mps or 0)},270\n"
        )
        streams = {
            key: {"stream_properties": {"sync": {"timestamp": f"{stamp:.9f}"}}, "uri": uri}
            for key, uri in uris.items()
        }
        frames[str(index + 12)] = {
            "frame_properties": {"timestamp": f"{stamp:.9f}", "streams": streams},
            "objects": _annotations(labels, objects),
        }
    camera = frame.camera
    body = camera.pose @ OPTICAL_IN_BODY.T
    lens = {
        "camera_matrix": np.column_stack([camera.intrinsics, np.zeros(3)]).ravel().tolist(),
        "distortion_coeffs": [0.0] * 5,
        "width_px": camera.width,
        "height_px": camera.height,
    }
    content = {
        "metadata": {"schema_version": "1.0.0", "subschema_version": "2.1.0"},
        "streams": {
            "lidar": {"type": "lidar", "uri": "lidar"},
            "rgb_center": {
                "type": "camera",
                "uri": "rgb_center",
                "stream_properties": {"intrinsics_pinhole": lens},
            },
        },
        "coordinate_systems": {
            "base": {"type": "local", "parent": "", "children": ["lidar", "rgb_center"]},
            "lidar": _mounted(np.eye(4)),
            "rgb_center": _mounted(body),
        },
        "objects": objects,
        "frames": frames,
    }
    (folder / f"{name}_labels.json").write_text(json.dumps({"openlabel": content}))
    (folder / "calibration.txt").write_text("rgb_center: never to be read")
    return folder


def _mounted(pose):
    mount = {
        "translation": pose[:3, 3].tolist(),
        "quaternion": Rotation.from_matrix(pose[:3, :3]).as_quat().tolist(),
    }
    return {"type": "sensor", "parent": "base", "pose_wrt_parent": mount}


def _annotations(labels, objects):
    annotations = {}

    def add(kind, shape, entries):
        key = str(uuid.uuid4())
        objects[key] = {"name": f"{kind}{len(objects):04}", "type": kind}
        common = {"name": f"lidar__{shape}__{kind}", "coordinate_system": "lidar"}
        annotations[key] = {
            "object_data": {shape: [{"uid": str(uuid.uuid4()), **common, **e} for e in entries]}
        }

    for box, kind in [*((b, TYPES[b.label]) for b in labels.boxes), *((b, "train") for b in labels.ignored)]:
        turn = Rotation.from_euler("z", box.yaw).as_quat().tolist()
        add(kind, "cuboid", [{"val": [*box.center, *turn, *box.size]}])
    for number, track in enumerate(labels.tracks, 1):
        across = (track.left - track.right) / np.linalg.norm(track.left - track.right, axis=1, keepdims=True)
        faces = {"leftRail": track.left - 0.036 * across, "rightRail": track.right + 0.036 * across}
        track_id = {"name": "trackID", "val": "0" if track.ego else str(-number)}
        rails = [
            {
                "val": (rail * (1, 1, 0)).ravel().tolist(),
                "closed": False,
                "attributes": {"text": [{"name": "railSide", "val": side}, track_id]},
            }
            for side, rail in faces.items()
        ]
        add("track", "poly3d", rails)
    return annotations
