"""A bag's scans as one cloud: each point is placed by the pose at the instant that it was measured."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import laspy
import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import transform
from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.ros.bags import CLOUD, Bag
from rail_bev_ros.io.ros.messages import decode_cloud
from rail_bev_ros.io.units import check_sweep_units
from rail_bev_ros.io.writing.las_header import gps_times, new_header
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.mapping.tiling.jobs import Job, digest, fingerprint
from rail_bev_ros.mapping.trajectory import BagScan, Trajectory, find_trajectory
from rail_bev_ros.motion.point_times import point_delays

MIN_RANGE_M = 1.5  # nearer returns are the train itself, and would be smeared along the whole track


def accumulate(path: Path, settings: MapSettings, job: Job) -> tuple[Path, str]:
    """The accumulated cloud, a LAS file in the job's folder, and a sentence on how it was made."""
    files = [
        fingerprint(file) for file in (sorted(path.iterdir()) if path.is_dir() else [path]) if file.is_file()
    ]
    choices = settings.topic, settings.odometry_topic, settings.fixed_frame, settings.lidar_pose
    key = digest(files, choices, settings.max_range_m, settings.deskew)
    cloud, note = job.work / f"{key}.las", job.work / f"{key}.txt"
    if not cloud.exists():
        with Bag(path) as bag:
            topic = bag.choose_topic(settings.topic, CLOUD)
            scans = _scans(bag, topic, settings, job, "Accumulating")
            if (first := next(scans, None)) is None:
                raise InputError(f"{path}: the clouds on {topic} hold no points")
            try:
                unposed = _scans(bag, topic, settings, job, "Estimating poses")
                trajectory = find_trajectory(bag, first.frame_id, unposed, settings)
            except InputError:
                with blame(path):
                    raise
            placed = _write(job.scratch / cloud.name, chain([first], scans), trajectory)
            if not placed:
                raise InputError(
                    f"{path}: no pose from {trajectory.source} has the time of a cloud on {topic}"
                )
            total = bag.topics[topic].count
        made = f"{placed:,} of {total:,} scans on {topic} were placed by {trajectory.source}."
        note.write_text(" ".join([made, *(f"Warning: {line}." for line in bag.warnings)]))
        (job.scratch / cloud.name).replace(cloud)
    return cloud, note.read_text()


def _scans(bag: Bag, topic: str, settings: MapSettings, job: Job, stage: str) -> Iterator[BagScan]:
    for index, (_, _, message) in enumerate(bag.messages([topic])):
        job.report(stage, index, bag.topics[topic].count)
        with blame(bag.path):
            cloud = decode_cloud(message)
            if index == 0:
                check_sweep_units(topic, cloud.xyz_view)
        distance = np.linalg.norm(cloud.xyz, axis=1)
        valid = (distance > MIN_RANGE_M) & (distance < settings.max_range_m)
        if valid.any():
            stamp, xyz, zeros = cloud.stamp or 0.0, cloud.xyz[valid], np.zeros(valid.sum())
            delays = point_delays(cloud.times, stamp) if settings.deskew else None
            intensity = zeros if cloud.intensity is None else np.nan_to_num(cloud.intensity[valid])
            yield BagScan(
                stamp,
                cloud.frame_id,
                xyz,
                intensity,
                zeros if delays is None else delays[valid].astype(float),
            )


def _write(path: Path, scans: Iterator[BagScan], trajectory: Trajectory) -> int:
    """Write the scans that have a pose, and count them."""
    placed = ((scan, xyz) for scan in scans if (xyz := _in_map(scan, trajectory)) is not None)
    if (first := next(placed, None)) is None:
        return 0
    header = new_header(first[1][0].round(-2), stamp=first[0].stamp)
    gain = 255.0 if first[0].intensity.max() <= 1 else 1.0  # LAS holds whole numbers
    count = 0
    with laspy.open(path, "w", header=header) as writer:
        for scan, xyz in chain([first], placed):
            points = laspy.ScaleAwarePointRecord.zeros(len(xyz), header=header)
            points.x, points.y, points.z = xyz.T
            points.intensity = np.rint(scan.intensity * gain).clip(0, 65535)
            points.gps_time = gps_times(header, scan.stamp + scan.delays)
            points.return_number[:] = points.number_of_returns[:] = 1
            writer.write_points(points)
            count += 1
    return count


def _in_map(scan: BagScan, trajectory: Trajectory) -> np.ndarray | None:
    """Within one sweep a train moves straight to well under a millimetre, so two poses de-skew it."""
    start, end = scan.delays.min(), scan.delays.max()
    before, after = trajectory.at(scan.stamp + start), trajectory.at(scan.stamp + end)
    if before is None or after is None:
        return None
    xyz = transform(before, scan.xyz)
    if end > start:
        xyz += ((scan.delays - start) / (end - start))[:, None] * transform(after - before, scan.xyz)
    return xyz
