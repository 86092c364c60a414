import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
import torch

from rail_bev_ros.benchmarks.bev.centerpoint import CenterPointPillar
from rail_bev_ros.bev.detector import Detector
from rail_bev_ros.bev.model.fusion import Fusion
from rail_bev_ros.bev.model.raster import COLUMNS, Rasteriser
from rail_bev_ros.bev.model.silhouettes import FACTS, SAMPLES, Cutouts
from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.bev.runtime.model_file import load_for_training, save_model
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.scenes import Frame
from rail_bev_ros.resources import shipped
from rail_bev_ros.sources.simulated.frames import benchmark_frames


@pytest.fixture(scope="module")
def detector():
    return Detector(device="cpu", half=False)


@pytest.fixture(scope="module")
def samples():
    return list(benchmark_frames(2))


def strong(found, least=0.5):
    return np.array([(*box.center, box.score) for box in found.boxes if box.score > least])


def test_the_shipped_weights_find_rails_and_people_in_unseen_scenes(detector):
    """Each processor draws other sensor noise, which moves the recall of fewer frames by several points."""
    errors, found_people = [], []
    for frame, labels in benchmark_frames(20):
        found, truth = detector(frame), labels.ego_ahead.centre
        x, y, _ = found.tracks[0].centre.T
        assert found.tracks[0].ego and found.camera_used
        errors += abs(y - np.interp(x, *truth[:, :2].T))[x < 50].tolist()
        people = np.array(
            [box.center for box in found.boxes if box.label == "pedestrian" and box.score > 0.3]
            or [(0, 0, -99)]
        )
        found_people += [
            np.linalg.norm(people - box.center, axis=1).min() < 1
            for box in labels.boxes
            if box.label == "pedestrian" and box.center[0] > 0
        ]
    assert np.median(errors) < 0.03 and np.percentile(errors, 90) < 0.08
    assert len(found_people) > 20 and np.mean(found_people) > 0.7


@pytest.mark.parametrize("scale", [1 / 255, 40_000 / 255])
def test_the_scale_of_intensity_changes_nothing(detector, samples, scale):
    frame = samples[0][0]
    before, after = (
        detector(frame),
        detector(replace(frame, points=frame.points * np.float32([1, 1, 1, scale]))),
    )
    assert strong(after) == pytest.approx(strong(before), abs=0.01)
    assert after.tracks[0].left == pytest.approx(before.tracks[0].left, abs=0.005)


@pytest.mark.parametrize("spoil", [np.zeros_like, np.flipud, lambda image: image])
def test_no_image_lowers_a_score(samples, spoil):
    frame, network = samples[1][0], load_for_training(None).eval()
    points, projection = torch.from_numpy(frame.points), torch.from_numpy(frame.camera.projection).float()
    with torch.no_grad():
        alone, fused = (
            network(points)[0],
            network(points, torch.from_numpy(spoil(frame.image).copy()), projection)[0],
        )
    assert torch.equal(fused[:, :7], alone[:, :7])
    assert (fused[:, 7:] >= alone[:, 7:]).all() and (fused[:, 7:] > alone[:, 7:]).any()


@pytest.mark.parametrize("fisheye", [False, True])
def test_patches_are_cut_where_the_lens_puts_the_object(detector, samples, fisheye):
    wide = np.array([[400.0, 0, 300], [0, 400, 200], [0, 0, 1]])
    camera = replace(
        samples[0][0].camera,
        intrinsics=wide,
        distortion=np.array([-0.2, 0.05, 0.002, -0.001]),
        fisheye=fisheye,
    )
    centres = np.array([[20.0, 11, 0], [30, -15, 8], [100, 2, 1]])
    boxes = torch.tensor(np.pad(centres, ((0, 0), (0, 5))), dtype=torch.float32)[None]
    projection, lens = torch.from_numpy(camera.projection).float()[None], detector._lens_of(camera)[None]
    pixels, _, _, in_view = Fusion()._frames(boxes, projection, lens, camera.width, camera.height)
    assert in_view.all()
    assert pixels[0].numpy() == pytest.approx(camera.project(centres), abs=1)


def test_the_grid_holds_250_m_by_45_m_each_side_and_ignores_the_rest():
    inside = [[0.1, 0.1, 0, 1], [250, 45, 8, 1], [250, -45, -8, 1]]
    outside = [
        [-30, 0, 0, 1],
        [400, 0, 0, 1],
        [9, 70, 0, 1],
        [np.nan] * 4,
        [9, 0, np.inf, 1],
        [1e30, -1e30, 0, np.inf],
    ]
    raster = Rasteriser()(torch.tensor([inside + outside]))
    assert raster.starts[-1] == 3
    assert raster.starts.diff().nonzero()[:, 0].tolist() == [
        5 * COLUMNS + 60,
        317 * COLUMNS + 3,
        317 * COLUMNS + 116,
    ]
    assert raster.coarse.isfinite().all() and raster.near.isfinite().all()


@pytest.mark.parametrize("count", [0, 1])
def test_next_to_no_points_give_nothing(detector, count):
    found = detector(Frame(0.0, np.full((count, 4), 5, np.float32)))
    assert not found.tracks and not len(strong(found))


def test_the_export_runs_with_torch_alone_and_agrees_with_the_network(tmp_path, samples):
    points, network = torch.from_numpy(samples[0][0].points), load_for_training(None).eval()
    save_model(network, tmp_path / "again.pt")
    torch.save(points, tmp_path / "points.pt")
    script = (
        "import sys, torch; sys.modules['rail_bev_ros'] = None; points = torch.load('points.pt');"
        "from torch.jit._serialization import load;"
        "torch.save([load(path)(points) for path in sys.argv[1:]], 'out.pt')"
    )
    subprocess.run(
        [sys.executable, "-c", script, "again.pt", shipped("models/rail_bev.pt")], cwd=tmp_path, check=True
    )
    with torch.no_grad():
        expected = network(points)
    for outputs in torch.load(tmp_path / "out.pt", weights_only=True):
        torch.testing.assert_close(outputs[:2], expected[:2], atol=2e-3, rtol=1e-3)


def test_a_format_1_file_opens_for_training_with_its_weights_and_a_silent_new_head(tmp_path):
    parts = dict(load_for_training(None).named_children())
    del parts["silhouettes"]
    old = torch.nn.ModuleDict(parts)
    torchscript.save(old, tmp_path / "old.pt", {"rail_bev.json": '{"format_version": 1}'})
    network = load_for_training(tmp_path / "old.pt")
    weights = network.state_dict()
    assert all(torch.equal(weights[name], value) for name, value in old.state_dict().items())
    cutouts = Cutouts(torch.rand(4, SAMPLES, 3), torch.randn(4, FACTS))
    logits, centre, _ = network.silhouettes.judge(cutouts)
    assert torch.equal(logits, cutouts.facts[:, :3]) and not centre.any()


def test_a_bad_model_file_is_refused_with_the_cause(tmp_path):
    whole = shipped("models/rail_bev.pt")
    (tmp_path / "cut.pt").write_bytes(whole.read_bytes()[:100_000])
    torch.save({"weights": torch.zeros(1)}, tmp_path / "other.pt")
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "newer.pt", "w") as newer:
        for name in source.namelist():
            newer.writestr(
                name, json.dumps({"format_version": 99}) if name.endswith(".json") else source.read(name)
            )
    for name, cause in [
        ("absent", "no such"),
        ("cut", "damaged"),
        ("other", "not a Rail-BEV"),
        ("newer", "newer than"),
    ]:
        with pytest.raises(InputError, match=f"{name}.pt: .*{cause}"):
            Detector(tmp_path / f"{name}.pt", "cpu")


def test_the_baseline_has_the_size_of_a_standard_centerpoint_pillar():
    assert sum(weight.numel() for weight in CenterPointPillar().parameters()) == pytest.approx(
        4.8e6, rel=0.05
    )
