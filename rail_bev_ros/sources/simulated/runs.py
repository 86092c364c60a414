"""A simulated train's run, as the readings that its sensors would give."""

from collections.abc import Iterator

import numpy as np

from rail_bev_ros.io.clouds import Cloud
from rail_bev_ros.io.formats.columns import name_columns
from rail_bev_ros.sources.readings import Reading, Scan
from rail_bev_ros.sources.simulated.settings import RunSettings

FIRST_STAMP = 1_700_000_000.0
RATE_HZ = 10.0


def simulate_run(settings: RunSettings) -> Iterator[Reading]:
    """OSDaR23's rig on a train whose gauge is empty but for the person. Its LiDARs come as one cloud."""
    from rail_bev_ros.sim.capture import capture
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
    mount = np.eye(4)
    mount[:3, 3] = rig.lidars[0].pose[:3, 3]
    for index in range(settings.frames):
        time_s = index / RATE_HZ
        shot = capture(scene, rig, time_s, image=settings.image_scale > 0)
        step = np.linalg.inv(shot.pose) @ scene.train_pose(time_s + 1 / RATE_HZ)
        points = shot.frame.points - np.append(mount[:3, 3], 0).astype(np.float32)
        yield Reading(
            f"frame {index}",
            FIRST_STAMP + time_s,
            [Scan(Cloud(name_columns(points)), mount)],
            shot.frame.image,
            shot.frame.camera,
            (settings.speed_mps, float(np.arctan2(step[1, 0], step[0, 0])) * RATE_HZ),
            shot.pose,
            shot.labels,
        )
