import numpy as np
import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.io.units import check_survey_units, check_sweep_units, within_reach


def block(length, width, height, count=50_000):
    return np.random.default_rng(0).random((count, 3)) * (length, width, height)


@pytest.mark.parametrize(
    "xyz",
    [block(100, 20, 8) * 1000, block(30, 5, 0.2) * 1000, block(200, 30, 8) * 100, block(9, 9, 9, 9) * 1000],
)
def test_a_survey_in_smaller_units_is_refused(xyz):
    with pytest.raises(InputError, match=r"a\.xyz: .*millimetres"):
        check_survey_units("a.xyz", xyz)


def test_a_long_mountain_line_in_metres_is_accepted():
    xyz = block(50_000, 40, 10, 200_000)
    xyz[:, 2] += 0.04 * xyz[:, 0]
    check_survey_units("a.xyz", xyz)


def test_stand_ins_for_no_return_are_not_taken_for_a_far_place():
    xyz = np.vstack([block(50, 10, 3, 100), np.full((900, 3), 3e38)])
    np.testing.assert_array_equal(within_reach("a", xyz), xyz[:100])
    check_sweep_units("a", xyz)


@pytest.mark.parametrize(
    "name", ["kitti/velodyne/000000.bin", "osdar23/1_calibration_1.1/lidar/012_1631441453.299504000.pcd"]
)
def test_real_sweeps_pass_only_in_metres(real_data, name):
    xyz = read_cloud(real_data / name).xyz
    check_sweep_units(name, xyz)
    for scale in (100, 1000):
        with pytest.raises(InputError, match="millimetres"):
            check_sweep_units(name, xyz * scale)
