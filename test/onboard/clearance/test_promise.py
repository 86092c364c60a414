"""The objects that `clear` speaks for: low, thin, across the track, and overhead."""

from dataclasses import replace

import numpy as np
import pytest
from straight_line import BED_M, ORIGIN, RINGS_DEG, Block, cube, drive, judge, scan, track, weed, with_points

from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track


@pytest.mark.parametrize("phase_deg", [0, 0.13, 0.27])
@pytest.mark.parametrize("x", range(44, 61, 4))
def test_a_trunk_is_not_passed_where_one_ring_hits_it_low_and_the_next_goes_over(x, phase_deg):
    points = scan([Block((x, x + 0.45), (-2.5, 2.5), (0, 0.45))], rings_deg=RINGS_DEG + phase_deg)
    assert judge(points, [track(sigma=lambda x: x / 1500)]).status.clear_m <= x + 0.45


@pytest.mark.parametrize("thick_m", [0.3, 0.45, 0.6])
@pytest.mark.parametrize("x", [85, 100])
def test_a_beam_does_not_lift_an_uncertain_track_and_hide_under_it(x, thick_m):
    unsure = [track(sigma=lambda x: np.clip((x - 40) / 500, 0.01, 0.15))]
    empty, barred = (
        judge(scan(blocks), unsure) for blocks in ([], [Block((x, x + 0.4), (-3, 3), (0.2, 0.2 + thick_m))])
    )
    assert barred.status.clear_m <= x + 0.1 < empty.status.clear_m
    assert (barred.ego.centre[:, 2] <= empty.ego.centre[:, 2] + 0.01).all()


@pytest.mark.parametrize("x", [8, 15, 22, 30, 38])
@pytest.mark.parametrize(
    "across", [((0.9, 4), (1.2, 1.32)), ((0.3, 0.36), (BED_M, 1.8))], ids=["branch", "pole"]
)
def test_a_thin_thing_is_not_passed_unless_the_status_says_that_it_may_be(x, across):
    thick_m = min(np.diff(across).ravel())
    status = judge(scan([Block((x, x + thick_m), *across)], rings_deg=RINGS_DEG)).status
    assert status.clear_m <= x + 0.2 or thick_m < status.min_thickness_m * x / status.clear_m
    assert status.clear_m <= x + 0.2 or x > 15


@pytest.mark.parametrize("x", [8, 13, 18, 25])
@pytest.mark.parametrize("size", [(1.7, 0.5, 0.45), (0.5, 1.7, 0.37), (0.5, 0.5, 0.5)])
def test_a_low_solid_near_the_train_blocks_without_a_box(x, size):
    length, width, height = size
    low = Block((x, x + length), (-width / 2, width / 2), (BED_M, BED_M + height))
    status = judge(scan([low], rings_deg=RINGS_DEG), [track(sigma=0.01)]).status
    assert (status.state, status.clear_m) == ("blocked", pytest.approx(x, abs=0.1))


@pytest.mark.parametrize("x", [8, 13, 18, 25])
def test_a_long_solid_that_barely_reaches_the_low_promise_is_not_passed(x):
    status = judge(scan([Block((x, x + 1.7), (-0.25, 0.25), (BED_M, 0.17))]), [track(sigma=0.01)]).status
    assert status.low_m <= x + 0.1 and status.clear_m <= x + 1.7


@pytest.mark.parametrize("x", [10, 20])
def test_a_weed_is_told_from_a_solid_of_its_size_by_the_rays_that_pass_it(x):
    others, plant = [weed(6, -1), weed(14, 0.7), weed(26, -0.8)], weed(x, 0)
    weedy, blocked = (
        judge(scan([*others, b], rings_deg=RINGS_DEG / 2)).status for b in (plant, plant._replace(porous_m=0))
    )
    assert (weedy.state, blocked.blocked_m) == ("clear", pytest.approx(x, abs=0.1))
    assert weedy.low_m <= x + 0.4 < 60 < weedy.clear_m


def test_a_beam_that_has_left_the_field_of_view_still_blocks():
    def narrow(frame):
        x, _, z = (frame.points[:, :3] - ORIGIN).T
        return replace(frame, points=frame.points[z < x * np.tan(np.radians(2))])

    beam = Block((60, 60.4), (-4, 4), (3.4, 3.8))
    results = drive(11, 45.0, [beam], edit=narrow)
    assert [r.status.blocked_m for r in results] == pytest.approx(60 - 4.5 * np.arange(11), abs=0.2)
    (alone,) = drive(1, 45.0, [beam._replace(x=(15, 15.4))], edit=narrow)
    assert alone.status.seen_height_m < 3.4
    assert alone.status.full_height_from_m > 15.4


def test_earlier_frames_raise_the_height_that_has_been_seen():
    heights = [result.status.seen_height_m for result in drive(8, 30.0)]
    assert heights[0] < 3 < heights[-1] == 4.32


@pytest.mark.parametrize("share", [0.01, 0.05])
def test_fog_that_comes_as_first_returns_before_the_surfaces_does_not_block(share):
    points, rng = scan(), np.random.default_rng(0)
    rays = points[rng.random(len(points)) < share, :3] - ORIGIN
    ranges = np.linalg.norm(rays, axis=1, keepdims=True)
    fog = ORIGIN + rays * np.minimum((1 + 25 * rng.random(ranges.shape) ** 3) / ranges, 1)
    status = judge(with_points(points, fog)).status
    assert (status.state, status.clear_m > 50) == ("clear", True)
    assert judge(with_points(scan([cube(12)]), fog)).status.blocked_m == pytest.approx(12, abs=1)


@pytest.mark.parametrize("side", [-1, 1])
def test_the_profile_widens_on_a_curve_by_the_vehicles_overthrow(side):
    angle = np.arange(0, 100, 1.6) / 200
    centre = np.column_stack([200 * np.sin(angle), 200 * (1 - np.cos(angle)), 0 * angle])
    ego, rng = Track.from_centre(centre, ego=True), np.random.default_rng(0)
    bed = rng.uniform((0, -4, -0.21), (80, 4, -0.19), (60_000, 3))
    patch = rng.uniform((30, 1.72, 1.5), (30.1, 1.76, 2.0), (40, 3)) * (1, side, 1)
    points = with_points(np.zeros((0, 4)), Corridor(ego).position(np.vstack([bed, patch])))
    short, long = (
        judge(points, [ego], train__bogie_spacing_m=m, train__overhang_m=0.0).status for m in (2.0, 22.0)
    )
    assert (short.state, long.state) == ("clear", "blocked")  # 22 m swing in by 22² / (8 · 200) = 0.30 m.
