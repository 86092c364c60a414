import pytest

from rail_bev_ros.sources.simulated.approach import Approach


def test_the_train_brakes_only_once_told_to_and_its_odometry_shows_it():
    approach = Approach(speed_mps=10, person_m=70, reaction_s=1, braking_mps2=2)
    assert approach.truth(7) == (0, 10)
    approach.brake(2)
    approach.brake(2.5)
    assert [approach.truth(time_s) for time_s in (3, 5, 20)] == [(40, 10), (24, 6), (15, 0)]
    reading = approach.reading(5)
    assert reading.rates[0] == 6
    assert any(box.center[:2] == pytest.approx((24, 0.3), abs=0.3) for box in reading.labels.boxes)
