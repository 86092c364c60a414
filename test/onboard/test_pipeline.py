import json
from dataclasses import replace

import numpy as np
import pytest
from straight_line import Oracle, cube, judge, person, pipeline, scan, track

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.cameras import Camera
from rail_bev_ros.geometry.frames import OPTICAL_IN_BODY, pose_from_xyz_rpy, transform
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.onboard.results import Perception


@pytest.fixture(scope="module")
def points():
    return scan()


def run(points, boxes_at, stamps, speed_mps=None):
    oracle = Oracle()
    line = pipeline(oracle, lidar__frozen_repeats=0)
    for stamp in stamps:
        oracle.boxes = boxes_at(stamp)
        yield line.process(Frame(stamp, points, speed_mps=speed_mps)).obstacles


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [(lambda p: p[:0], "empty"), (lambda p: p[:50], "nearly empty"), (lambda p: p / 100, "blinded")],
)
def test_a_bad_cloud_is_unknown_and_the_next_one_works(points, spoil, cause):
    line = pipeline()
    status = line.process(Frame(0.0, spoil(points))).status
    assert (status.state, status.clear_m) == ("unknown", 0)
    assert cause in status.reason
    assert line.process(Frame(0.1, points)).status.state == "clear"


def test_a_frame_made_by_hand_may_hold_anything(points):
    wild = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 1e30, -1e30, 20, 0], (500, 4))
    wild = wild[np.abs(wild[:, :3]).max(axis=1) != 20]
    assert judge(np.vstack([points, wild])).status.clear_m > 100


def test_a_frozen_cloud_is_unknown_until_it_changes(points):
    line = pipeline()
    results = [line.process(Frame(k / 10, points.copy())).status for k in range(5)]
    assert [status.state for status in results] == ["clear"] * 3 + ["unknown"] * 2
    assert "frozen" in results[-1].reason
    assert line.process(Frame(0.5, scan(seed=1))).status.state == "clear"


def test_a_cloud_that_freezes_on_a_moving_train_is_unknown_at_once(points):
    line = pipeline()
    states = [line.process(Frame(k / 10, points.copy(), speed_mps=5.0)).status.state for k in range(3)]
    assert states == ["clear", "unknown", "unknown"]


@pytest.mark.parametrize(
    "error", [(0, 0, -1.7, 0, 0, 0), (0, 0, 0.8, 0, 0, 0), (0, 0, 0, 0, 0.1, 0), (0, 0, 0, 0, 0, 3.14)]
)
@pytest.mark.parametrize("tracks", [[], None], ids=["no track found", "a track imagined"])
def test_a_wrong_mount_is_unknown_and_says_so(points, error, tracks):
    moved = points.copy()
    moved[:, :3] = transform(pose_from_xyz_rpy(error), points[:, :3])
    status = judge(moved, tracks).status
    assert status.state == "unknown"
    assert "mount looks wrong" in status.reason


@pytest.mark.parametrize("found", [track(y=1.0), track(y=lambda x: x / 8), track(z=lambda x: x / 12)])
def test_a_track_that_misses_the_train_means_a_wrong_mount(points, found):
    assert "mount looks wrong" in judge(points, [found]).status.reason


def test_boxes_are_reported_without_an_ego_track(points):
    result = judge(points, [], [person(20), person(30, score=0.1)])
    assert result.status.state == "unknown"
    assert [(o.zone, o.along_m) for o in result.obstacles] == [("beyond_track", None)]
    assert len(result.boxes) == 2


def test_a_failing_network_spoils_only_its_frame(points):
    def detector(frame):
        if frame.stamp == 0:
            raise RuntimeError("a trace\nCUDA out of memory")
        return Oracle(boxes=[person(np.nan)] if frame.stamp == 1 else [])(frame)

    line = pipeline(detector)
    raised, garbled, fine = (line.process(Frame(stamp, points)).status for stamp in range(3))
    assert raised[:3] == ("unknown", 0, "inference failed: RuntimeError: CUDA out of memory")
    assert (garbled.state, fine.state) == ("unknown", "clear")


@pytest.mark.parametrize("spoiled", [np.nan, np.inf])
@pytest.mark.parametrize("where", ["score", "size", "rails", "deviation"])
def test_a_number_of_the_networks_that_is_not_finite_is_unknown(points, where, spoiled):
    box = replace(person(30), score=spoiled) if where == "score" else person(30)
    box = replace(box, size=(spoiled, 1, 1)) if where == "size" else box
    ego = track(sigma=spoiled if where == "deviation" else 0.02)
    ego.left[40, 1] += spoiled if where == "rails" else 0
    status = judge(points, [ego], [box]).status
    assert (status.state, status.clear_m) == ("unknown", 0)
    assert "not finite" in status.reason


def camera(pose=(0, 0, 2, 0, 0, 0), focal=300.0):
    intrinsics = np.array([[focal, 0, 160], [0, focal, 100], [0, 0, 1]])
    return Camera(320, 200, intrinsics, pose_from_xyz_rpy(pose) @ OPTICAL_IN_BODY)


IMAGE = np.random.default_rng(0).integers(0, 255, (200, 320, 3), np.uint8)


@pytest.mark.parametrize(
    ("image", "calibration", "cause"),
    [
        (IMAGE, camera(), None),
        (IMAGE // 40, camera(), "black"),
        (np.full_like(IMAGE, 255), camera(), "blank"),
        (IMAGE, None, "no calibration"),
        (IMAGE[:100], camera(), "320x200"),
        (IMAGE, camera(focal=0), "focal"),
        (IMAGE, camera(focal=np.nan), "not finite"),
        (IMAGE, camera((0, 0, 2, 0, 0, 1.5)), "does not face"),
        (IMAGE, replace(camera(), pose=pose_from_xyz_rpy((0, 0, 2, 0, 0, 0))), "does not face"),
        (IMAGE, camera((0, 0, 2000, 0, 0, 0)), "not on the train"),
    ],
)
def test_a_bad_camera_is_left_out_with_its_cause(points, image, calibration, cause):
    result = pipeline().process(Frame(0.0, points, image, calibration))
    assert result.status.state == "clear"
    assert result.camera_used == (cause is None)
    assert cause in result.warnings[0] if cause else not result.warnings


@pytest.mark.parametrize("speed_mps", [None, 25.0])
def test_ids_velocity_and_time_to_collision_at_speed(points, speed_mps):
    rng = np.random.default_rng(0)

    def boxes_at(t):
        places = [(100 - 25 * t, 0), (80 - 25 * t, 3), (80 - 25 * t, 4), (120 - 45 * t, -4)]
        return [person(*(place + rng.normal(0, 0.05, 2))) for place in places]

    frames = list(run(points, boxes_at, np.arange(10) / 10, speed_mps))
    assert {tuple(o.id for o in obstacles) for obstacles in frames} == {(1, 2, 3, 4)}
    assert [o.velocity[0] for o in frames[-1]] == pytest.approx([-25, -25, -25, -45], abs=0.5)
    assert [o.ttc_s for o in frames[-1]] == [pytest.approx(77.25 / 25, abs=0.1), None, None, None]


def test_an_id_outlives_a_missed_frame_but_not_a_jump_in_time(points):
    frames = run(points, lambda t: [] if t == 5.2 else [person(30)], [5.0, 5.1, 5.2, 5.3, 1.0, 1.1, 60.0])
    assert [[(o.id, o.ttc_s) for o in found] for found in frames] == [
        [(number, None)] if number else [] for number in (1, 1, 0, 1, 2, 2, 3)
    ]


def test_a_followed_object_near_the_track_survives_a_weak_score(points):
    def boxes_at(t):
        return [person(30, y, 0.9 if t < 2 else 0.2) for y in (0, 20)]

    assert [len(found) for found in run(points, lambda t: boxes_at(10 * t), [0, 0.1, 0.2])] == [2, 2, 1]


def test_a_result_survives_its_line_of_json():
    result = judge(scan([cube(20)]), [track(y=lambda x: -x / 900)], [person(40, -3)], speed_mps=10.0)
    record, back = json.loads(result.to_json()), Perception.from_json(result.to_json())
    assert record["status"]["can_stop"] is False
    assert list(record["obstacles"][0]) == list(result.obstacles[0]._fields)
    assert (back.status, back.obstacles) == (result.status, result.obstacles)
    np.testing.assert_allclose(back.ego.right, result.ego.right, atol=5.1e-4)
    with pytest.raises(InputError, match="newer"):
        Perception.from_json(json.dumps({**record, "version": 2}))
    with pytest.raises(InputError, match="not a line"):
        Perception.from_json("{}")
