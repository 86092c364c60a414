from dataclasses import replace

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from rail_bev_ros.benchmarks.bev.centerpoint import CenterPointPillar, baseline_losses
from rail_bev_ros.bev.losses.detection import rail_bev_losses
from rail_bev_ros.bev.losses.silhouettes import ReplayBuffer
from rail_bev_ros.bev.losses.targets import PADDING, STATION_X_M, Batch
from rail_bev_ros.bev.runtime.model_file import load_for_training
from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.sources.simulated.frames import benchmark_frames
from rail_bev_ros.training.bev.batches import augment, class_balanced_weights, pooled_batches
from rail_bev_ros.training.bev.examples import ObjectBank, prepare


@pytest.fixture(scope="module")
def samples():
    return list(benchmark_frames(3))


def example(frame, labels, image_size=None):
    return prepare(np.random.default_rng(0), frame, labels, image_size)


def test_augmentation_keeps_pixels_boxes_and_rails_with_their_points(samples):
    one = example(*samples[0], image_size=(308, 200))
    rail = torch.tensor([[STATION_X_M[30], *one.tracks[0, 0, 30, :2], 1.0]], dtype=torch.float32)
    marks = torch.cat([rail, torch.nn.functional.pad(one.boxes[0, :1, :3], [0, 1], value=1.0)])[None]
    before = Batch(*(field.expand(16, *field.shape[1:]) for field in one._replace(points=marks)))
    torch.manual_seed(0)
    after = augment(before)

    def pixels(batch):
        projected = torch.nn.functional.pad(batch.points[..., :3], [0, 1], value=1.0) @ batch.projection.mT
        return projected[..., :2] / projected[..., 2:]

    assert after.points[:, 0, 1].std() > 0.1
    torch.testing.assert_close(pixels(after), pixels(before), atol=0.05, rtol=1e-4)
    torch.testing.assert_close(after.boxes[:, 0, :3], after.points[:, 1, :3])
    for (x, y, z, _), track in zip(after.points[:, 0].tolist(), after.tracks[:, 0, :60].numpy(), strict=True):
        assert [np.interp(x, STATION_X_M[:60], track[:, field]) for field in (0, 1)] == pytest.approx(
            [y, z], abs=0.005
        )


def test_resizing_the_image_keeps_the_projection(samples):
    frame, labels = samples[0]
    projected = example(frame, labels, (308, 100)).projection[0].numpy() @ [60, 2, 1, 1]
    expected = (frame.camera.project(np.array([[60.0, 2, 1]]))[0] + 0.5) * (0.5, 0.25) - 0.5
    assert projected[:2] / projected[2] == pytest.approx(expected, abs=0.01)


def test_frames_with_a_rare_class_are_drawn_more_often():
    boxes = torch.full((5, 2, 8), float(PADDING))
    boxes[:4, 0, 7], boxes[0, 1, 7] = 0, 2
    assert class_balanced_weights(boxes, 1.0).tolist() == pytest.approx([1, 0.25, 0.25, 0.25, 0.2])
    assert class_balanced_weights(boxes, 0.0).tolist() == [1] * 5


def test_unlabelled_track_is_not_taught_to_be_empty(samples):
    frame, _ = next(sample for sample in samples if len(sample[1].tracks) > 1)
    network = load_for_training(None).eval()
    with torch.no_grad():
        whole, partial = (
            rail_bev_losses(network, example(frame, Labels([], [], partial=flag)), False, ReplayBuffer())
            for flag in (False, True)
        )
    assert whole["presence"] > 1 and whole["sight"] > 1
    assert partial["presence"] == partial["sight"] == 0
    assert partial["centre"] < 0.11 * whole["centre"]


def test_pasted_objects_stand_on_the_ground_with_their_points(samples):
    bank, (frame, labels) = ObjectBank(), samples[1]
    bank.collect(*samples[0])
    pasted_frame, pasted_labels = bank.paste(np.random.default_rng(0), frame, labels, tries=30)
    added, new = pasted_frame.points[len(frame.points) :, :3], pasted_labels.boxes[len(labels.boxes) :]
    assert new and pasted_frame.image is None
    for box in new:
        assert (np.linalg.norm(added - box.center, axis=1) < np.linalg.norm(box.size) / 2).sum() >= 5
        ground = frame.points[np.hypot(*(frame.points[:, :2] - box.center[:2]).T) < max(box.size) + 0.7, 2]
        assert abs(ground - (box.center[2] - box.size[2] / 2)).min() < 0.2


def test_a_reader_that_fails_stops_training_with_its_error(samples):
    def examples():
        yield example(*samples[0])
        raise InputError("frame.pcd: cut short")

    with pytest.raises(InputError, match="cut short"):
        next(pooled_batches(examples(), torch.device("cpu"), 2, 4, 0.5))


def test_the_baseline_has_a_finite_loss_for_every_head(samples):
    with torch.no_grad():
        losses = baseline_losses(
            CenterPointPillar(), example(replace(samples[0][0], image=None), samples[0][1])
        )
    assert all(0 < loss < 100 for loss in losses.values())


def test_fine_tuning_on_a_bag_runs_both_stages_and_exports(tmp_path):
    def run(*arguments):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output

    run("simulate", "run", "--frames", 2, "--seed", 1, "--out", tmp_path / "bag")
    run(
        "train",
        "bev",
        tmp_path / "bag",
        "--out",
        tmp_path / "run",
        "--steps",
        3,
        "--batch-size",
        1,
        "--workers",
        0,
        "--device",
        "cpu",
    )
    run("train", "bev", tmp_path / "bag", "--out", tmp_path / "run", "--steps", 3, "--workers", 0)  # resumes
    run("export", tmp_path / "run", "--out", tmp_path / "mine.pt")
    shipped, lidar, mine = (
        load_for_training(path) for path in (None, tmp_path / "run/lidar/rail_bev.pt", tmp_path / "mine.pt")
    )
    assert 0 < (mine.trunk.place - shipped.trunk.place).abs().max() < 0.01
    assert torch.equal(mine.trunk.down1[1].running_mean, shipped.trunk.down1[1].running_mean)
    assert not torch.equal(mine.silhouettes.opinion.weight, shipped.silhouettes.opinion.weight)
    assert torch.equal(lidar.fusion.judge[0].weight, shipped.fusion.judge[0].weight)
    assert not torch.equal(mine.fusion.judge[0].weight, shipped.fusion.judge[0].weight)
    assert torch.equal(mine.fusion.features.bn1.running_mean, shipped.fusion.features.bn1.running_mean)
