from dataclasses import replace

import numpy as np
import pytest
from straight_line import BED_M, ORIGIN, Block, cube, judge, person, scan, track, weed, with_points

from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track


@pytest.fixture(scope="module")
def empty():
    return scan()


def test_an_empty_line_is_clear_for_a_long_way(empty):
    result = judge(empty)
    assert result.status.state == "clear"
    assert 100 <= result.status.clear_m == result.status.seen_m <= 180
    assert result.obstacles == []


@pytest.mark.parametrize(
    "block",
    [
        cube(8),
        cube(20, y=1.3),
        cube(55, y=-0.8),
        Block((25, 25.03), (0.3, 0.33), (1.2, 5.5)),
        Block((30, 30.3), (-4, 4), (0.6, 0.9)),
        Block((12, 12.1), (1.3, 3), (2.0, 2.3)),
    ],
    ids=["near", "at the edge", "far", "hanging cable", "trunk", "open door"],
)
def test_anything_in_the_gauge_blocks_in_one_frame_without_a_box(block):
    result = judge(scan([block]))
    assert result.status.state == "blocked"
    assert result.status.clear_m == pytest.approx(block.x[0], abs=0.1)
    assert [(o.label, o.zone) for o in result.obstacles] == [("unclassified", "in_gauge")]


@pytest.mark.parametrize(
    "blocks",
    [
        [Block((5, 170), (1.65, 6), (BED_M, 0.76)), Block((5, 170), (-6, -1.65), (BED_M, 0.96))],
        [Block((0.5, 170), (y, y + 1), (BED_M, 6)) for y in (-3.2, 2.2)]
        + [Block((1, 170), (-3, 3), (5.2, 6))],
        [Block((2, 170), (0.2, 0.23), (4.95, 4.98))],
        [weed(x, y) for x in (6, 15, 28, 50) for y in (-1, 0.3)],
    ],
    ids=["platforms", "tunnel", "contact wire", "weeds"],
)
def test_what_belongs_to_a_railway_does_not_block(blocks):
    status = judge(scan(blocks), [track(sigma=0.02)]).status
    assert status.state == "clear"
    assert status.clear_m > 60


@pytest.mark.parametrize("count", [10, 300, 3000])
def test_rain_neither_blocks_nor_hides_an_obstacle(empty, count):
    rng = np.random.default_rng(count)
    drops = np.column_stack([1 + rng.exponential(12, count), rng.uniform((-2, 0), (2, 4.5), (count, 2))])
    status = judge(with_points(empty, drops)).status
    assert status.state == "clear"
    assert status.clear_m > 60
    assert judge(with_points(scan([cube(20)]), drops)).status.blocked_m == pytest.approx(20, abs=1)


@pytest.mark.parametrize("share", [0.002, 0.02, 0.1])
@pytest.mark.parametrize(
    "blocks", [[], [cube(6)], [cube(11)], [Block((2.5, 2.8), (-0.2, 0.2), (BED_M, 1.7))]]
)
def test_haze_before_the_sensor_neither_blocks_nor_hides_an_obstacle(share, blocks):
    points, rng = scan(blocks), np.random.default_rng(0)
    early = rng.random(len(points)) < share
    rays = points[early, :3] - ORIGIN
    ranges = np.linalg.norm(rays, axis=1, keepdims=True)
    points[early, :3] = ORIGIN + rays * np.minimum((1 + 25 * rng.random(ranges.shape) ** 3) / ranges, 1)
    status = judge(points).status
    if blocks:
        assert status.clear_m == pytest.approx(blocks[0].x[0], abs=1)
        assert status.state == "blocked" or share == 0.1  # In the thickest fog a low one shows by its shadow.
    else:
        assert (status.state, status.clear_m > 50) == ("clear", True)


def test_uncertainty_turns_a_close_call_into_a_doubt_that_ends_clear():
    points = scan([Block((60, 60.5), (1.3, 2.5), (BED_M, 2))])
    assert judge(points, [track(sigma=0.02)]).status.state == "blocked"
    unsure = judge(points, [track(sigma=lambda x: x / 400)])
    assert unsure.status.state == "clear"
    assert unsure.status.clear_m == pytest.approx(60, abs=0.1)
    assert [o.zone for o in unsure.obstacles] == ["near"]


def test_clear_does_not_pass_a_doubt_to_reach_what_blocks():
    points = scan([Block((60, 60.5), (1.3, 2.5), (BED_M, 2)), cube(90, y=-0.5, side=1.5)])
    status = judge(points, [track(sigma=lambda x: np.minimum(x / 400, 0.15))]).status
    assert status.state == "blocked"
    assert (status.clear_m, status.blocked_m) == pytest.approx((60, 90), abs=0.1)


def test_the_bed_corrects_a_track_that_is_estimated_too_high():
    high = track(
        z=lambda x: np.clip((x - 40) / 200, 0, 0.2), sigma=lambda x: np.clip((x - 35) / 300, 0.01, 0.15)
    )
    assert judge(scan([cube(85)]), [high]).status.clear_m <= 85.1


def test_the_profile_follows_curve_gradient_and_cant():
    angle = np.arange(0, 120, 1.6) / 300
    centre = np.column_stack([300 * np.sin(angle), 300 * (1 - np.cos(angle)), 6 * angle**2])
    ego = Track.from_centre(centre, -0.12, ego=True)
    corridor, rng = Corridor(ego), np.random.default_rng(0)
    bed = with_points(
        np.zeros((0, 4)), corridor.position(rng.uniform((0, -4, -0.21), (90, 4, -0.19), (60_000, 3)))
    )

    def state(lateral):
        patch = rng.uniform((60, lateral - 0.05, 3.0), (60.1, lateral + 0.05, 3.4), (30, 3))
        return judge(with_points(bed, corridor.position(patch)), [ego]).status.state

    assert [state(y) for y in (-1.75, -1.4, 1.4, 1.75)] == ["clear", "blocked", "blocked", "clear"]


def test_zones_and_distances_of_boxes(empty):
    boxes = [
        person(30, 0.2),
        person(40, -2.4),
        person(50, 6),
        person(200, 0),
        person(-5, 0),
        person(20, 0, z=-4),
    ]
    result = judge(empty, boxes=boxes, train__front_offset_m=2.0)
    assert [o.zone for o in result.obstacles] == [
        "in_gauge",
        "near",
        "outside",
        "beyond_track",
        "outside",
        "outside",
    ]
    assert [(o.along_m, o.lateral_m) for o in result.obstacles[:2]] == [(28, 0.2), (38, -2.4)]
    assert result.status[:3] == ("blocked", 27.75, "pedestrian 1 in gauge")


def test_a_recognised_person_blocks_though_lying_lower_than_the_rails(empty):
    lying = Box("pedestrian", 0.95, (25, 0, -0.08), (1.7, 0.5, 0.25), 0.0)
    assert judge(empty, boxes=[lying]).status.state == "blocked"
    unsure = judge(empty, boxes=[replace(lying, score=0.35)]).status
    assert (unsure.state, unsure.clear_m) == ("clear", pytest.approx(24.15))


@pytest.mark.xfail(strict=True, reason="With no returns on it, a lying box needs a score of 0.9 to block.")
def test_a_lying_person_of_middling_score_blocks_without_returns(empty):
    lying = Box("pedestrian", 0.6, (25, 0, -0.08), (1.7, 0.5, 0.25), 0.0)
    assert judge(empty, boxes=[lying]).status.state == "blocked"


def test_what_may_be_a_lying_person_or_weeds_ends_clear_without_blocking(empty):
    status = judge(empty, boxes=[Box("pedestrian", 0.8, (30, 0, 0), (1.8, 0.5, 0.4), 0.0)]).status
    assert (status.state, status.clear_m) == ("clear", pytest.approx(29.1, abs=0.01))


@pytest.mark.parametrize(("y", "score", "ends"), [(2.1, 0.9, True), (2.1, 0.4, False), (1.7, 0.4, True)])
def test_a_weak_box_ends_clear_only_if_it_touches_the_profile(empty, y, score, ends):
    status = judge(empty, [track(sigma=lambda x: np.minimum(x / 100, 0.3))], [person(30, y, score)]).status
    assert status.state == "clear" and (status.clear_m < 31) == ends


def test_equipment_at_the_edge_is_excused_but_a_person_there_is_not(empty):
    lever = Box("obstacle", 0.99, (13, -1.85, 0.2), (1.0, 0.7, 0.7), 0.0)
    assert judge(empty, boxes=[lever]).status.clear_m > 100
    assert judge(empty, boxes=[replace(lever, label="pedestrian")]).status.clear_m == pytest.approx(12.5)


def test_a_wagon_blocks_though_the_track_is_lost_just_before_it():
    assert judge(scan([Block((43, 60), (-1.5, 1.5), (0, 4))]), [track(40)]).status.state == "blocked"


def test_a_box_and_its_points_are_one_obstacle_and_recover_a_weak_score():
    points = scan([Block((29.8, 30.2), (-0.25, 0.25), (BED_M, 1.6))])

    def labels(score, **settings):
        return [
            o.label
            for o in judge(points, boxes=[person(30, 0, score), person(40, 5, 0.2)], **settings).obstacles
        ]

    assert labels(0.9) == labels(0.2) == ["pedestrian"]
    assert labels(0.06) == labels(0.2, detection__recovery=False) == ["unclassified"]


def test_the_pieces_of_a_thing_across_the_track_are_one_obstacle():
    pieces = [Block((40, 40.3), (y, y + 0.4), (0.6, 1.0)) for y in (-1.3, -0.2, 0.9)]
    result = judge(scan(pieces), boxes=[Box("obstacle", 0.9, (40.15, 1.1, 0.8), (0.4, 0.4, 0.4), 0.0)])
    (whole,) = result.obstacles
    assert (whole.label, whole.zone) == ("obstacle", "in_gauge")
    assert (whole.center[1], whole.size[1]) == pytest.approx((0, 2.6), abs=0.1)


def test_a_person_that_the_network_makes_of_rain_ends_clear_without_blocking(empty):
    drops = np.random.default_rng(0).uniform((2, -1.5, 0.5), (20, 1.5, 3), (200, 3))
    real = scan([Block((14.8, 15.2), (-0.25, 0.25), (BED_M, 1.6))])
    ghost, found = (judge(with_points(points, drops), boxes=[person(15)]).status for points in (empty, real))
    assert (ghost.state, found.state) == ("clear", "blocked")
    assert ghost.clear_m == found.clear_m == pytest.approx(14.75)


def test_corridor_refinement_lowers_scores_only_away_from_the_tracks(empty):
    boxes = [person(30, 0, 0.4), person(30, 5, 0.4), person(30, 30, 0.4)]
    result = judge(empty, boxes=boxes, detection__corridor_refinement=True)
    assert [box.score for box in result.boxes] == pytest.approx([0.4, 0.4, 0.24])
    assert len(result.obstacles) == 2


@pytest.mark.parametrize("start_m", [0, 16, 30])
def test_both_branches_of_a_facing_switch_are_guarded(start_m):
    branch = track(100, y=lambda x: np.maximum(x - 15, 0) / 10, start_m=start_m, ego=False)
    result = judge(scan([cube(55, y=4)]), [track(), branch])
    assert result.status.state == "blocked"
    assert result.status.clear_m == pytest.approx(55, abs=0.5)
    assert "other branch" in result.status.reason
    assert len(judge(scan([cube(22, y=0.4)]), [track(), branch]).obstacles) == 1


@pytest.mark.parametrize(
    "other",
    [
        track(y=4.0, ego=False),
        track(94, y=lambda x: (95 - x) / 10, ego=False),
        track(y=lambda x: 1.5 + x / 22, ego=False),
    ],
    ids=["parallel", "trailing switch", "switch behind the train"],
)
def test_tracks_that_the_train_cannot_take_are_not_guarded(other):
    assert judge(scan([cube(55, y=4)]), [track(), other]).status.state == "clear"


def test_other_profiles_and_limits():
    corner = scan([Block((70, 70.2), (1.0, 3), (4.3, 4.5))])
    assert [judge(corner, clearance__profile=name).status.state for name in ("G2", "GC")] == [
        "clear",
        "blocked",
    ]
    narrow = {"clearance__profile": "custom", "clearance__custom_profile": (1.0, 0.1, 1.0, 3.0)}
    assert judge(scan([cube(20, y=1.4)]), **narrow).status.state == "clear"
    low = scan([cube(20, side=0.5)])
    states = [
        judge(low, clearance__min_height_m=0.6, clearance__low_height_m=h).status.state for h in (0.6, 0.2)
    ]
    assert states == ["clear", "blocked"]


def test_stopping_distance_against_the_clear_distance(empty):
    slow, fast = (judge(empty, speed_mps=kmh / 3.6).status for kmh in (40, 80))
    assert (round(slow.stopping_m), slow.can_stop) == (84, True)
    assert (round(fast.stopping_m), fast.can_stop) == (291, False)
    assert judge(empty).status.stopping_m is None
