"""The map's scores, small enough to check on paper."""

import numpy as np
import pytest
from survey_fakes import centre_line

from rail_bev_ros.benchmarks.mapping.scores import Truth, compare, figures
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.mapping.features import LineMap, MappedTrack, Mast, Wire

CENTRE = centre_line(100)
TRUE = Track.from_centre(CENTRE)
MASTS = np.array([[20.0, 3, 0, 8], [70, 3, 0, 8]])
TRUTH = Truth(
    [TRUE],
    MASTS,
    [CENTRE + np.array([0, 0, 5.5])],
    CENTRE,
    CENTRE[:, 0] >= 0,
    np.vstack([TRUE.left, TRUE.right]),
)


def scores(line):
    return {figure.name: figure for figure in figures([compare(line, TRUTH)])}


def test_half_a_track_a_centimetre_aside():
    half = Track.from_centre(centre_line(50, start=(0, 0.01, 0)))
    ones = np.ones(len(half.left))
    track = MappedTrack(half.left, half.right, ones > 0, 1.438 * ones, 0.007 * ones, *[0 * ones] * 4)
    masts = [Mast(np.array([x, 3.0, 0]), 8.1, 0, x, 3.0) for x in (20.0, 20.2, 45.0)]
    found = scores(LineMap([track], [Wire(half.centre + np.array([0, 0, 5.53]), 0)], masts))
    expected = {
        "Track length found": (0.5, False),
        "Centre line, p95 (mm)": (10, True),
        "Gauge, median (mm)": (3, True),
        "Cant, median (mm)": (7, False),
        "Mast precision": (1 / 3, False),
        "Mast recall": (0.5, False),
        "Wire height, p95 (mm)": (30, False),
    }
    for name, (value, met) in expected.items():
        assert (found[name].value, found[name].met) == (pytest.approx(value, rel=0.01), met), name


def test_an_empty_map_meets_no_target():
    found = scores(LineMap())
    assert found["Track length found"].value == 0 and not any(figure.met for figure in found.values())
