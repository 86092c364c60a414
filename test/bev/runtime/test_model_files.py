"""Model files outlive TorchScript: their weights open without it, and without running their code."""

import pickle
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch

from rail_bev_ros.bev.detector import Detector
from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.bev.runtime.model_file import load_for_training, read_weights, save_model
from rail_bev_ros.errors import InputError
from rail_bev_ros.resources import shipped
from rail_bev_ros.sources.simulated.frames import benchmark_frames


@pytest.fixture(params=["cc87440", "ff73d8c"], ids=["format 1", "format 2"])
def released(request, tmp_path):
    shown = subprocess.run(
        ["git", "show", f"{request.param}:models/rail_bev.pt"], cwd=Path(__file__).parent, capture_output=True
    )
    if shown.returncode:
        pytest.skip("the released models are in git history, which this copy lacks")
    (tmp_path / "released.pt").write_bytes(shown.stdout)
    return tmp_path / "released.pt"


def test_a_released_model_opens_whole_without_torchscript(released, monkeypatch):
    expected = torchscript.load(released).state_dict()
    monkeypatch.delattr(torchscript, "load")
    weights = load_for_training(released).state_dict()
    assert expected and all(torch.equal(weights[name], value) for name, value in expected.items())


def test_a_released_model_still_runs(released):
    frame, labels = next(benchmark_frames(1, image=False))
    found, truth = (next(t for t in each.tracks if t.ego) for each in (Detector(released)(frame), labels))
    near = found.centre[found.centre[:, 0] < 30]
    nearest = abs(truth.centre[:, 0] - near[:, :1]).argmin(1)
    assert abs(near[:, 1] - truth.centre[nearest, 1]).max() < 0.2


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_reading_weights_runs_no_code_from_the_file(tmp_path):
    code, whole = pickle.dumps(Touch(tmp_path / "ran")), shipped("models/rail_bev.pt")
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "bad.pt", "w") as bad:
        for name in source.namelist():
            bad.writestr(name, code if name.endswith("data.pkl") else source.read(name))
    with pytest.raises(InputError, match="not part of a model's weights"):
        read_weights(tmp_path / "bad.pt")
    assert not (tmp_path / "ran").exists()


def test_weights_that_are_not_finite_are_neither_written_nor_run(tmp_path):
    network = load_for_training(None)
    network.silhouettes.verdict.bias.data[0] = torch.nan
    with pytest.raises(InputError, match=r"NaN or infinity, first in silhouettes\.verdict\.bias"):
        save_model(network, tmp_path / "model.pt")
    assert not (tmp_path / "model.pt").exists()
    torchscript.save(network.eval(), tmp_path / "model.pt", {"rail_bev.json": '{"format_version": 2}'})
    with pytest.raises(InputError, match="NaN or infinity"):
        Detector(tmp_path / "model.pt")
