import pytest
import torch

from rail_bev_ros.benchmarks.bev import precision
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.onboard import simulated_samples


@pytest.mark.skipif(precision.fast_dtype(torch.device("cpu")) == torch.float32, reason="needs bfloat16")
def test_sixteen_bits_score_like_thirty_two():
    scores = precision.scores_by_format(simulated_samples(2, images=False), None, "cpu")
    assert scores["float32"]["rail_iou"] > 0.4
    assert scores["bfloat16"]["rail_iou"] == pytest.approx(scores["float32"]["rail_iou"], abs=0.05)


def test_a_processor_without_them_is_named(monkeypatch):
    monkeypatch.setattr(precision, "fast_dtype", lambda device: torch.float32)
    with pytest.raises(InputError, match="no 16-bit"):
        precision.scores_by_format([], None, "cpu")
