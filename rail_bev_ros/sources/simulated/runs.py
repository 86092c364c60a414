"""A simulated train's run, as the readings that its sensors would give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.sources.readings import Reading, Scan
from rail_bev_ros.sources.simulated.settings import RunSettings

if TYPE_CHECKING:
    from rail_bev_ros.sim.rigs import Rig
    from rail_bev_ros.sim.scene import Scene

FIRST_STAMP = 1_700_000_000.0
RATE_HZ = 10.0


def simulate_run(settings: RunSettings) -> Iterator[Reading]:
    """OSDaR23's rig on a train whose gauge is empty but for the person."""
    from rail_bev_ros.sim.rigs import osdar23_rig
    from rail_bev_ros.sim.scene import build_scene
    from rail_bev_ros.sim.spec import Placed, SceneSpec

    run_m = settings.speed_mps * (settings.frames - 1) / RATE_HZ
    spec = SceneSpec(
        radius_m=settings.radius_m or None,
        empty_gauge=True,
        placed=(Placed("person", run_m + settings.person_m, 0.2),) if settings.person_m else (),
        speed_mps=settings.speed_mps,
        run_m=run_m,
    )
    scene = build_scene(settings.seed, spec)
    rig = osdar23_rig(np.random.default_rng(settings.seed), max(settings.image_scale, 0.02))
    for index in range(settings.frames):
        yield read_sensors(f"frame {index}", scene, rig, index / RATE_HZ, settings.image_scale > 0)


def read_sensors(name: str, scene: "Scene", rig: "Rig", time_s: float, image: bool) -> Reading:
    """The rig's LiDARs come as one cloud, and the odometry is the train's true motion."""
    from rail_bev_ros.sim.capture import capture

    mount = np.eye(4)
    mount[:3, 3] = rig.lidars[0].pose[:3, 3]
    shot = capture(scene, rig, time_s, image=image)
    step = np.linalg.inv(shot.pose) @ scene.train_pose(time_s + 1 / RATE_HZ)
    points = shot.frame.points - np.append(mount[:3, 3], 0).astype(np.float32)
    return Reading(
        name,
        FIRST_STAMP + time_s,
        [Scan(Cloud(name_columns(points)), mount)],
        shot.frame.image,
        shot.frame.camera,
        (scene.layout.spec.travel(time_s)[1], float(np.arctan2(step[1, 0], step[0, 0])) * RATE_HZ),
        shot.pose,
        shot.labels,
    )
