"""The vector map of small analytic surveys whose geometry is known exactly."""

import numpy as np
import pytest
from survey_fakes import UTM, Site, centre_line, distance_to

from rail_bev_ros.benchmarks.mapping.accuracy import map_file
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.mapping.settings import MapSettings


def mapped(site, tmp_path, **settings):
    return map_file(site.save(tmp_path / "site.las"), None, MapSettings(**settings)).moved(-UTM)


def along(track, site):
    return Corridor(track).locate(site.xyz)[:, 0]


def electrify(site, track, spans=(5, 45, 85)):
    """Masts 3 m to the left, with a contact wire 5.5 m up that zigzags 0.3 m, and a messenger above it."""
    distance = np.arange(spans[0], spans[-1], 0.1)
    stagger = np.interp(distance, spans, 0.3 * (-1) ** np.arange(len(spans)))
    for height in (5.5, 6.7):
        site.place(
            track, RailClass.WIRE, np.column_stack([distance, stagger, np.full(len(distance), height)])
        )
    for at in spans:
        site.add(track, RailClass.POLE, 1500, (at - 0.1, at + 0.1), (2.9, 3.1), (-0.2, 7.8))
        site.add(track, RailClass.POLE, 100, at, (0, 3), 6.8)


@pytest.mark.parametrize("heading", [0.0, 1.57, 2.4, -0.7])
def test_gauge_cant_radius_and_gradient_at_any_heading(tmp_path, heading):
    site = Site(density=600)
    true = site.lay(centre_line(70, 1 / 400, heading, grade=0.02), cant_m=-0.12, gauge_m=1.447)
    [track] = mapped(site, tmp_path).tracks
    way = np.sign((track.centre[-1] - track.centre[0]) @ (true.centre[-1] - true.centre[0]))
    assert track.chainage_m[-1] == pytest.approx(70, abs=0.5) and track.seen.all()
    assert distance_to(true.centre, track.centre[1:-1]).max() < 0.005
    assert distance_to(true.left if way > 0 else true.right, track.left[1:-1]).max() < 0.005
    assert np.nanmedian(track.gauge_m) == pytest.approx(1.447, abs=0.002)
    assert np.nanmedian(track.cant_m) * way == pytest.approx(-0.12, abs=0.002)
    assert np.median(track.radius_m) == pytest.approx(400, rel=0.02) and (track.curvature * way > 0).all()
    assert np.median(track.gradient) * way == pytest.approx(0.02, abs=0.0003)


def test_a_sparse_survey_gives_the_track_but_no_gauge(tmp_path):
    site = Site(density=20, noise_m=0.02)
    true = site.lay(centre_line(100, -1 / 600, 1.0))
    [track] = mapped(site, tmp_path).tracks
    assert track.chainage_m[-1] > 96 and np.median(distance_to(true.centre, track.centre)) < 0.03
    assert np.isnan(track.gauge_m).all() and np.isnan(track.cant_m).all()


def test_a_gap_and_a_stretch_that_the_network_missed_are_crossed(tmp_path):
    site = Site(density=100)
    true = site.lay(centre_line(220, lambda s: np.clip((s - 60) / 80, 0, 1) / 500))
    site.keep(np.abs(along(true, site) - 70) > 20)
    site.classes[along(true, site) > 140] = RailClass.GROUND
    [track] = mapped(site, tmp_path).tracks
    assert distance_to(track.centre, true.centre[2:-2]).max() < 0.05
    assert np.ptp(track.chainage_m[~track.seen]) == pytest.approx(38, abs=4)
    assert np.isnan(track.gauge_m[~track.seen]).all()


def test_a_loop_is_followed_once_round(tmp_path):
    site = Site(density=40)
    true = site.lay(centre_line(200 * np.pi, 1 / 100))
    [track] = mapped(site, tmp_path).tracks
    assert track.chainage_m[-1] == pytest.approx(200 * np.pi, abs=8)
    assert distance_to(track.centre, true.centre).max() < 0.06


def test_a_branch_ends_on_its_through_line_and_a_crossing_on_neither(tmp_path):
    site = Site(density=150)
    site.lay(centre_line(120))
    site.lay(centre_line(90, lambda s: (s < 33) / 300, start=(30, 0, 0)))
    site.lay(centre_line(50, heading=1.2, start=(5, -25, 0)))
    through, branch, crossing = mapped(site, tmp_path).tracks
    assert np.abs(through.centre[:, 1]).max() < 0.02 and np.ptp(through.centre[:, 0]) > 119
    assert 28 < branch.centre[0, 0] < 38 and distance_to(through.centre, branch.centre[:1]) < 0.003
    assert branch.chainage_m[-1] > 82 and crossing.chainage_m[-1] == pytest.approx(50, abs=1)


def test_kerbs_roof_edges_and_spare_rails_are_no_tracks(tmp_path):
    site = Site(density=100)
    track = site.lay(centre_line(60))
    site.add(track, RailClass.RAIL, 600, (0, 60), (2.22, 2.29), 0)  # a gauge away from a running rail
    for middle, kind, level in ((10, RailClass.GROUND, -0.05), (20, RailClass.BUILDING, 3.0)):
        site.add(track, RailClass.GROUND, 12_000, (0, 60), (middle - 2.75, middle - 0.75), -0.2)
        site.add(track, RailClass.GROUND, 12_000, (0, 60), (middle + 0.75, middle + 2.75), -0.2)
        site.add(track, kind, 9000, (0, 60), (middle - 0.72, middle + 0.72), level)
        for edge in (middle - 0.75, middle + 0.75):
            site.add(track, RailClass.RAIL, 600, (0, 60), (edge - 0.03, edge + 0.03), level)
    site.add(track, RailClass.RAIL, 20_000, (0, 30), (-20, -10), (-0.2, 0))  # a patch of nonsense
    [found] = mapped(site, tmp_path).tracks
    assert np.abs(found.centre[:, 1]).max() < 0.02


def test_another_gauge(tmp_path):
    site = Site()
    site.lay(centre_line(40), gauge_m=1.0)
    assert not mapped(site, tmp_path).tracks
    assert np.nanmedian(mapped(site, tmp_path, gauge_m=1.0).tracks[0].gauge_m) == pytest.approx(1, abs=0.003)


def test_masts_and_wires(tmp_path):
    site = Site(density=100)
    track = site.lay(centre_line(90, 1 / 900))
    electrify(site, track)
    site.add(track, RailClass.POLE, 1500, (24.9, 25.1), (-4.1, -3.9), (-0.2, 8))  # a lamp post
    site.add(track, RailClass.POLE, 500, 65, 2.2, (5, 9))  # a drop tube, its arm, and a stray label below it
    site.add(track, RailClass.POLE, 100, 65, (0, 2.2), 6.8)
    site.add(track, RailClass.POLE, 1, 65, 2.2, 0)
    line = mapped(site, tmp_path)
    found = [(mast.chainage_m, mast.distance_m, mast.height_m) for mast in line.masts]
    assert np.allclose(found, [(5, 3, 8), (45, 3, 8), (85, 3, 8)], atol=[0.3, 0.03, 0.05])
    contact, messenger = line.wires
    assert contact.contact and (contact.height_m, contact.stagger_m) == pytest.approx((5.5, 0.3), abs=0.02)
    assert not messenger.contact and np.ptp(messenger.line[:, 0]) > 75
    [mapped_track] = line.tracks
    assert np.interp([25, 40], mapped_track.chainage_m, mapped_track.stagger_m) == pytest.approx(
        [0, -0.225], abs=0.02
    )
    assert np.isnan(mapped_track.wire_height_m[0]) and not line.encroachments


def test_encroachments_follow_the_cant_and_leave_passing_things_out(tmp_path):
    site = Site(density=100)
    track = site.lay(centre_line(100, 1 / 400), cant_m=-0.15)
    site.add(track, RailClass.VEGETATION, 4000, (18, 22), (1.4, 3), (2, 3.4))
    site.add(track, RailClass.INSTALLATION, 2000, (40, 41), (-2.5, -1.9), (1.5, 2))
    site.add(track, RailClass.VEGETATION, 2000, (50, 51), (-3, -2.2), (2, 3.4))  # outside, thanks to the cant
    site.add(track, RailClass.PASSING, 20_000, (60, 80), (-1.4, 1.4), (1, 4))
    site.add(track, RailClass.BUILDING, 200, (70, 71), 1.4, (2, 3))  # part of that train
    site.add(track, RailClass.VEGETATION, 1, 90, 0, 2)  # a stray return
    bush, box = mapped(site, tmp_path).encroachments
    assert (bush.label, box.label) == ("vegetation", "installation") and 18 < bush.chainage_m < 22.2
    assert (bush.depth_m, box.depth_m) == pytest.approx((0.745, 0.245), abs=0.025)
    assert Corridor(track).locate(bush.place[None])[0, 1] == pytest.approx(1.4, abs=0.02)
    assert len(mapped(site, tmp_path, margin_m=0.0).encroachments) == 1


def test_a_line_over_another_is_a_track_of_its_own(tmp_path):
    site = Site(density=100)
    site.lay(centre_line(50))
    site.lay(centre_line(60, heading=0.5, start=(0, -14, 7)))
    upper, lower = mapped(site, tmp_path).tracks
    assert np.allclose(upper.centre[:, 2], 7, atol=0.02) and np.allclose(lower.centre[:, 2], 0, atol=0.02)
    assert lower.chainage_m[-1] > 49


def test_a_survey_with_no_track_gives_an_empty_map(tmp_path):
    site = Site()
    site.add(Track.from_centre(centre_line(20)), RailClass.GROUND, 500, (0, 20), (-5, 5), 0)
    line = mapped(site, tmp_path)
    assert not (line.tracks or line.masts or line.wires or line.encroachments)
