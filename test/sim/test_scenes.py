import math

import numpy as np
import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.profiles import choose_profile
from rail_bev_ros.sim.capture import capture
from rail_bev_ros.sim.rigs import osdar23_rig, overhead_rig, random_rig
from rail_bev_ros.sim.scene import build_scene
from rail_bev_ros.sim.spec import Placed, SceneSpec


def shoot(seed, spec=None, rig=osdar23_rig, **options):
    return capture(build_scene(seed, spec), rig(np.random.default_rng(seed)), **options)


def test_a_seed_gives_the_same_frame_and_another_seed_another():
    first, again, other = (shoot(seed, rig=random_rig, image=True).frame for seed in (3, 3, 4))
    assert np.array_equal(first.points, again.points)
    assert np.array_equal(first.image, again.image)
    assert len(first.points) != len(other.points)


def test_every_scene_is_finite_and_has_an_ego_track_unless_it_is_a_street():
    for seed in range(30):
        scene = build_scene(seed, SceneSpec(street=seed % 4 == 0, ahead_m=30 if seed % 3 else 330))
        solids = scene.solids()
        assert np.isfinite(solids.centre).all() and np.isfinite(solids.axes).all()
        assert sum(track.ego for track in scene.tracks) == (seed % 4 != 0)


@pytest.mark.parametrize("rig", [osdar23_rig, overhead_rig])
def test_rail_returns_lie_on_the_labelled_rails_of_a_canted_curve(rig):
    shot = shoot(5, SceneSpec(radius_m=250, gradient=0.02, tracks=1, empty_gauge=True, tunnel=False), rig)
    (track,) = shot.labels.tracks
    assert track.ego
    assert track.centre[0] == pytest.approx(0, abs=0.01)
    assert np.linalg.norm(track.left - track.right, axis=1) == pytest.approx(1.507, abs=0.003)
    points = shot.frame.points
    _, lateral, height = (
        Corridor(track)
        .locate(points[(shot.rail_class == RailClass.RAIL) & (points[:, 0] > 1) & (points[:, 0] < 60), :3])
        .T
    )
    assert np.percentile(abs(abs(lateral) - 0.7535), 80) < 0.1
    assert np.percentile(height, 90) == pytest.approx(0, abs=0.06)


def test_a_placed_person_is_in_its_box_in_the_picture_and_nearer_as_the_train_moves():
    spec = SceneSpec(
        radius_m=math.inf, empty_gauge=True, placed=(Placed("standing", 50),), speed_mps=10, run_m=20
    )
    before, after = shoot(2, spec, image=True), shoot(2, spec, time_s=1.5)
    box = before.boxes[0]
    assert box in before.labels.boxes
    assert (box.label, box.center[0], after.boxes[0].center[0]) == (
        "pedestrian",
        pytest.approx(50, abs=0.1),
        pytest.approx(35, abs=0.1),
    )
    body = before.frame.points[before.owner == 0, :3]
    assert len(body) > 100
    assert (abs(body - box.center).max(0) < np.array([0.6, 0.6, 1.1])).all()
    empty = shoot(
        2, SceneSpec(radius_m=math.inf, empty_gauge=True, speed_mps=10, run_m=20, actors=0), image=True
    )
    u, v = before.frame.camera.project(np.array([box.center]) + (0, 0, 0.3))[0].round().astype(int)
    assert abs(before.frame.image[v, u].astype(int) - empty.frame.image[v, u]).max() > 10
    change = abs(before.frame.image.astype(int) - empty.frame.image)[v - 12 : v + 12]
    assert change[:, u - 4 : u + 5].mean() > 2 * change[:, u + 20 : u + 29].mean()


@pytest.mark.parametrize("feature", ["platform", "tunnel", "bridge", "weeds", "switch", "trains"])
def test_an_empty_gauge_is_empty(feature):
    shot = shoot(11, SceneSpec(radius_m=-400, empty_gauge=True, tracks=2, **{feature: True}))
    along, lateral, height = (
        Corridor(shot.labels.ego_ahead).locate(shot.frame.points[shot.rail_class > 0, :3]).T
    )
    tall = (along > 0) & (along < 80) & (height > 0.45)
    assert tall.sum() > 1000
    assert (choose_profile("G2", ()).depth(lateral[tall], height[tall]) < 0.15).all()


def test_fog_takes_the_far_returns():
    clear, foggy = (shoot(0, visibility_m=sight).frame.points for sight in (math.inf, 60))
    assert (foggy[:, 0] > 100).sum() < 0.02 * (clear[:, 0] > 100).sum()


def test_an_unknown_kind_is_refused_by_name():
    with pytest.raises(InputError, match="piano"):
        build_scene(0, SceneSpec(placed=(Placed("piano", 10),)))
