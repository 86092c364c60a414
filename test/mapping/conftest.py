import pytest
from survey_fakes import FakeSegmenter

from rail_bev_ros.mapping.settings import SegmentSettings


@pytest.fixture
def network(monkeypatch):
    fake = FakeSegmenter()
    monkeypatch.setattr("rail_bev_ros.dla.segmenter.Segmenter", lambda *_: fake)
    return fake


@pytest.fixture
def settings(network, tmp_path_factory):
    """Tiles and chunks small enough that a small cloud has many."""
    model = tmp_path_factory.mktemp("model") / "fake.pt"
    model.touch()
    return SegmentSettings(model, tile_points=8000, chunk_points=7000)
