import numpy as np
import pytest
from scipy.spatial import cKDTree

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.sim.spec import SceneSpec
from rail_bev_ros.sim.surveys.survey import SurveySpec, simulate_survey
from rail_bev_ros.sources.simulated.surveys import training_survey
from rail_bev_ros.sources.surveys.thinning import voxel_means, voxel_picks

STRAIGHT = SceneSpec(
    radius_m=np.inf, gradient=0, electrified=True, tunnel=False, bridge=False, empty_gauge=True, ahead_m=60
)


@pytest.mark.parametrize("scanner", ["profile", "accumulated", "frame", "airborne"])
def test_rail_points_lie_on_the_true_rails(scanner):
    survey = simulate_survey(2, SurveySpec(scanner, 30, 100, scene=STRAIGHT))
    rails = [rail for track in survey.tracks for rail in (track.left, track.right)]
    dense = np.concatenate([np.linspace(rail[:-1], rail[1:], 50).reshape(-1, 3) for rail in rails])
    distance, _ = cKDTree(dense).query(survey.xyz[survey.rail_class == RailClass.RAIL])
    assert len(distance) > 100 and np.quantile(distance, 0.8) < 0.22
    assert np.isfinite(survey.xyz).all() and np.isfinite(survey.intensity).all()


@pytest.mark.parametrize(("scanner", "density"), [("profile", 1000), ("profile", 25), ("airborne", 25)])
def test_density_is_that_of_the_track_bed(scanner, density):
    x, y, z = simulate_survey(2, SurveySpec(scanner, 20, density, scene=STRAIGHT)).xyz.T
    assert ((abs(x - 10) < 4) & (abs(y) < 1.5) & (z < 0.5)).sum() / 24 == pytest.approx(density, rel=0.12)


def test_a_survey_repeats_and_can_lack_intensity():
    first, again = (
        simulate_survey(9, SurveySpec(length_m=10, density=30, intensity=on)) for on in (True, False)
    )
    assert np.array_equal(first.xyz, again.xyz) and again.intensity is None and first.intensity.std() > 0


@pytest.mark.parametrize("change", [{"scanner": "sonar"}, {"density": float("nan")}, {"length_m": 4000}])
def test_impossible_surveys_are_refused(change):
    with pytest.raises(InputError):
        SurveySpec(**change)


def test_training_surveys_hold_every_class_between_them():
    clouds = [training_survey(seed) for seed in range(6)]
    assert set(np.concatenate([cloud.labels for cloud in clouds])) >= set(range(10))
    assert all(
        np.isfinite(cloud.xyz).all() and 0 <= cloud.intensity.min() < cloud.intensity.max() <= 1
        for cloud in clouds
    )


def test_thinning_keeps_one_point_a_voxel():
    points = np.array([[0, 0, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0.5], [-9, 2, 0, 1]], np.float32)
    labels, rng = np.array([2, 0, 2, 5], np.uint8), np.random.default_rng(0)
    means, votes = voxel_means(points, labels, 0.1, rng)
    assert sorted(zip(votes, means[:, 3], strict=True)) == [(2, 0.5), (5, 1)]
    assert sorted(voxel_picks(points, labels, 0.1, rng)[0][:, 0]) == [-9, 0]
