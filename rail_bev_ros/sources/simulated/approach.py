"""A simulated train that nears a person, and brakes only if it is told to."""

from dataclasses import replace

import numpy as np

from rail_bev_ros.sim.rigs import osdar23_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec
from rail_bev_ros.sources.readings import Reading
from rail_bev_ros.sources.simulated.runs import read_sensors

SEED, RADIUS_M, IMAGE_SCALE = 3, 900.0, 0.4
WALKING_MPS = 1.2
ARRIVES_M = 60.0  # The person reaches the middle of the track when an unbraked train is this far away.


class Approach:
    """The person walks onto the track from the right, `person_m` ahead of the start, and stays there."""

    def __init__(self, speed_mps: float, person_m: float, reaction_s: float, braking_mps2: float) -> None:
        self.person_m, self._reaction_s = person_m, reaction_s
        self.spec = SceneSpec(
            radius_m=RADIUS_M,
            empty_gauge=True,
            placed=(Placed("standing", person_m, yaw=np.pi / 2),),
            speed_mps=speed_mps,
            run_m=person_m,
            braking_mps2=braking_mps2,
        )
        self._scene = build_scene(SEED, self.spec)
        self._rig = osdar23_rig(np.random.default_rng(SEED), IMAGE_SCALE)

    def brake(self, time_s: float) -> None:
        """The brakes act the reaction time after the first call, and stay on."""
        self.spec = replace(self.spec, brakes_at_s=min(self.spec.brakes_at_s, time_s + self._reaction_s))

    def truth(self, time_s: float) -> tuple[float, float]:
        """The distance from the train to the person, and the train's speed."""
        run_m, speed_mps = self.spec.travel(time_s)
        return self.person_m - run_m, speed_mps

    def reading(self, time_s: float) -> Reading:
        walk_s = max((self.person_m - ARRIVES_M) / self.spec.speed_mps - time_s, 0)
        person, *others = self._scene.actors
        scene = replace(
            self._scene,
            layout=replace(self._scene.layout, spec=self.spec),
            actors=[replace(person, d=-WALKING_MPS * walk_s), *others],
        )
        return read_sensors(f"{time_s:.1f} s", scene, self._rig, time_s, image=True)
