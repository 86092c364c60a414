import numpy as np
import pytest

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.frames import pose_from_xyz_rpy, transform
from rail_bev_ros.geometry.profiles import G2, GC
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.onboard.clearance.corridor_points import corridor_points, sensors_of
from rail_bev_ros.onboard.settings import TrainSettings
from rail_bev_ros.onboard.track.routes import guarded_routes


def random_track(rng, length_m):
    along = np.arange(0, length_m, 1.6)
    heading = (
        np.cumsum(np.sin(along / rng.uniform(60, 400) + rng.uniform(0, 6))) * 1.6 / rng.uniform(180, 2000)
    )
    steps = 1.6 * np.column_stack(
        [np.cos(heading), np.sin(heading), np.full_like(along, rng.uniform(-0.04, 0.04))]
    )
    return Track.from_centre(np.cumsum(steps, axis=0) - steps[0], 0.12 * np.sin(along / 90), ego=True)


@pytest.mark.parametrize("seed", range(10))
def test_coordinates_invert_and_do_not_depend_on_where_the_track_lies(seed):
    rng = np.random.default_rng(seed)
    track = random_track(rng, 900)
    coordinates = rng.uniform((-10, -4, -1), (910, 4, 6), (500, 3))
    xyz = Corridor(track).position(coordinates)
    away = pose_from_xyz_rpy((*rng.uniform(-6e6, 6e6, 2), 300, 0, 0, rng.uniform(-np.pi, np.pi)))
    moved = Corridor(Track(transform(away, track.left), transform(away, track.right)))
    np.testing.assert_allclose(moved.locate(transform(away, xyz)), coordinates, atol=5e-3)


@pytest.mark.parametrize("seed", range(10))
def test_the_onboard_shortcut_agrees_and_loses_no_point_in_the_gauge(seed):
    rng = np.random.default_rng(seed)
    track = random_track(rng, 180)
    coordinates = rng.uniform((0.1, -1.7, 0.3), (175, 1.7, 4.7), (2000, 3))
    points = np.pad(Corridor(track).position(coordinates), ((0, 0), (0, 1))).astype(np.float32)
    route = guarded_routes(track, [], TrainSettings())[0]
    found = corridor_points(points, sensors_of(Frame(0.0, points), 0.0), route, G2.half_width_m)
    np.testing.assert_allclose(found.coordinates, coordinates, atol=0.02)


def test_full_cant_moves_the_top_of_the_profile_sideways():
    canted = Corridor(Track.from_centre(np.array([[0.0, 0, 0], [10, 0, 0]]), np.arcsin(0.18 / 1.507)))
    assert canted.position([[5, 0, 4.68]])[0, 1] == pytest.approx(-0.56, abs=0.005)


def test_rails_named_the_wrong_way_round_leave_up_as_up():
    track = Track.from_centre(np.array([[0.0, 0, 0], [10, 0, 0]]))
    np.testing.assert_allclose(Corridor(Track(track.right, track.left)).locate([[4, 1, 2]]), [[4, 1, 2]])


def test_depth_inside_a_profile():
    lateral, height = np.transpose([(1.65, 0.76), (-1.52, 0.76), (0, 4.95), (0, 4.5), (0.75, 0), (1.5, 4.5)])
    assert G2.depth(lateral, height) == pytest.approx([-0.03, 0.1, -0.27, 0.18, -0.1, -0.569], abs=1e-3)
    assert GC.depth(lateral, height)[-1] > 0
