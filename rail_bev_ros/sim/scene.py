"""A seeded railway scene."""

from dataclasses import dataclass

import numpy as np

from rail_bev_ros.geometry.frames import pose_from_xyz_rpy
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.sim.raycast.solids import Builder, Solids, turn
from rail_bev_ros.sim.spec import SceneSpec
from rail_bev_ros.sim.world.actors.placement import Actor, draw_actors
from rail_bev_ros.sim.world.catenary import Catenary, build_catenary
from rail_bev_ros.sim.world.furniture import build_furniture
from rail_bev_ros.sim.world.layout import Layout, draw_layout
from rail_bev_ros.sim.world.structures import build_structures
from rail_bev_ros.sim.world.trackwork import build_trackwork
from rail_bev_ros.sim.world.vegetation import build_vegetation


@dataclass(frozen=True)
class Scene:
    """Everything is in the world frame. `tracks[i]` is `layout.lines[i]`, and `actors[i]` is owner i."""

    seed: int
    layout: Layout
    fixed: Solids
    tracks: list[Track]
    catenary: Catenary
    actors: list[Actor]

    def train_pose(self, time_s: float) -> np.ndarray:
        return self.layout.alignment.pose(self.layout.spec.travel(time_s)[0])

    def actor_poses(self, time_s: float) -> np.ndarray:
        """Each actor's pose (A, 4, 4)."""
        alignment = self.layout.alignment
        places = [
            (a.s + a.speed_mps * time_s, a.d + a.crossing_mps * time_s, a.yaw, a.lift_m) for a in self.actors
        ]
        s, d, yaw, lift = np.reshape(places, (-1, 4)).T
        poses = np.tile(np.eye(4), (len(s), 1, 1))
        poses[:, :3, :3] = turn(alignment.yaw(s) + yaw)
        poses[:, :3, 3] = alignment.world(s, d, self.layout.ground(s, d) + lift)
        for index, actor in enumerate(self.actors):
            if actor.line:
                axles = s[index] + np.array([-0.35, 0.35]) * actor.size[0]
                rear, front = alignment.world(
                    axles, alignment.at(axles, actor.line.offset), actor.line.lift_m
                )
                x, y, z = front - rear
                angles = (
                    alignment.at(s[index], alignment.roll),
                    -np.arctan2(z, np.hypot(x, y)),
                    np.arctan2(y, x),
                )
                poses[index] = pose_from_xyz_rpy(np.array([*(front + rear) / 2, *angles]))
        # Past either end of the scene there is no ground to stand on, so an actor leaves.
        poses[(s < alignment.s[0]) | (s > alignment.s[-1]), 2, 3] -= 1000
        return poses

    def solids(self, time_s: float = 0.0) -> Solids:
        poses = self.actor_poses(time_s)
        bodies = [
            actor.body.moved(poses[i, :3, :3], poses[i, :3, 3], i) for i, actor in enumerate(self.actors)
        ]
        return Solids.join([self.fixed, *bodies])


def build_scene(seed: int, spec: SceneSpec | None = None) -> Scene:
    """The same seed and spec give the same scene. Changing only the actors leaves the rest as it was."""
    rng, out = np.random.default_rng(seed), Builder()
    layout = draw_layout(rng, spec or SceneSpec())
    build_trackwork(rng, layout, out)
    build_structures(rng, layout, out)
    catenary = build_catenary(rng, layout, out)
    build_furniture(rng, layout, out)
    build_vegetation(rng, layout, out)
    tracks = [layout.track(line) for line in layout.lines]
    return Scene(seed, layout, out.solids(), tracks, catenary, draw_actors(rng, layout))
