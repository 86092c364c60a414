from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from rough_terrain import terrain
from torch import nn

from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.dla.inference import fused, printed
from rail_bev_ros.dla.intensity import normalise, robust_limits
from rail_bev_ros.dla.model.blocks import EdgeCode
from rail_bev_ros.dla.model.losses import LossSettings, Objective, overlap_loss, spatial_loss
from rail_bev_ros.dla.model.network import RailDlaNet, max_pool
from rail_bev_ros.dla.model.pyramid import build_pyramid
from rail_bev_ros.dla.model_file import load_model, save_model
from rail_bev_ros.dla.segmenter import Segmenter
from rail_bev_ros.dla.settings import PRESETS, RAIL_CLASSES, UNLABELLED, NetworkSettings, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.training.dla.padding import fitted
from rail_bev_ros.training.dla.task import adopt_weights

CPU = torch.device("cpu")
PAPER = NetworkSettings(depths=(2, 1, 2, 1), widths=(16, 32, 32, 48), context_width=32)
COMPACT = replace(PRESETS["compact"], widths=(16, 32, 32, 48), context_width=32)


def stirred(settings, classes=RAIL_CLASSES):
    """A network in which no branch is still at its zero start."""
    torch.manual_seed(0)
    network = RailDlaNet(settings, classes)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm1d):
            for tensor in (module.weight, module.bias, module.running_mean, module.running_var):
                nn.init.uniform_(tensor, 0.2, 0.6)
    return network.eval()


def test_the_shipped_model_is_the_compact_preset():
    network = load_model()
    assert (network.settings, network.classes) == (PRESETS["compact"], RAIL_CLASSES)


def test_large_is_the_papers_shape():
    with torch.device("meta"):
        network = RailDlaNet(PRESETS["large"], RAIL_CLASSES)
    assert [len(stack.blocks) for stack in network.stacks.values()] == [20, 20, 60, 20]
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(29.8e6, rel=0.01)


@pytest.mark.parametrize("settings", [PAPER, COMPACT])
@pytest.mark.parametrize(("rewrite", "within"), [(partial(fused, half=False), 0.01), (fused, 0.06)])
def test_fused_networks_give_the_same_logits(settings, rewrite, within, monkeypatch):
    """bfloat16 keeps 8 bits, so it has a bound of its own. A processor without it emulates it."""
    monkeypatch.setattr("rail_bev_ros.dla.inference.fast_dtype", lambda device: torch.bfloat16)
    assert _logit_error(settings, rewrite) < within


def test_the_printed_form_gives_the_same_logits():
    assert _logit_error(PAPER, printed) < 0.01


def _logit_error(settings, rewrite):
    network, pyramid = stirred(settings), build_pyramid(terrain(800), settings)
    with torch.no_grad():
        expected, found = network(pyramid)[0], rewrite(network, CPU)(pyramid)[0]
    return (expected - found).abs().max() / expected.std()


@pytest.mark.parametrize("sign", [1, -1])
def test_equal_members_share_their_cells_gradient(sign):
    stage = build_pyramid(terrain(800), COMPACT).stages[-1]
    members = torch.ones(len(stage.owner), 16, requires_grad=True)
    (sign * max_pool(members, stage)).sum().backward()
    assert torch.allclose(members.grad[:, 0], sign / stage.starts.diff()[stage.owner])


def test_edge_code_is_linear_then_batch_norm():
    offsets, code = torch.randn(500, 4) @ torch.randn(4, 4) + 1, EdgeCode(slice(0, 3), 8)
    folded = code((offsets.mean(0), offsets.T.cov(correction=0)))
    expected = nn.BatchNorm1d(8)(offsets[:, :3] @ code.weight)
    assert torch.allclose(offsets[:, :3] @ folded[:3] + folded[3], expected, atol=1e-4)


@pytest.mark.parametrize("settings", [PAPER, COMPACT])
def test_every_weight_gets_a_gradient(settings):
    network, objective = stirred(settings).train(), Objective(LossSettings(), settings.widths, 10)
    points = terrain(600)
    pyramid = build_pyramid(points, settings, torch.arange(len(points)) % 4)
    sum(objective(*network(pyramid), pyramid, torch.randint(10, (len(points),)), 0.0).values()).backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.abs().sum() > 0] == []


def test_auxiliary_weights_decay_and_each_loss_can_be_left_out():
    pyramid, labels = build_pyramid(terrain(200), PAPER), torch.full((250,), 3)
    outputs = stirred(PAPER)(pyramid)
    objective = Objective(LossSettings(), PAPER.widths, 10)
    first, last = (objective(*outputs, pyramid, labels, progress) for progress in (0.0, 1.0))
    ratios = {name: (last[name] / first[name]).item() for name in first}
    assert ratios == pytest.approx({"segmentation": 1, "semantic": 0.3, "spatial": 0.005}, rel=1e-3)
    alone = Objective(LossSettings(semantic=0, spatial=0), PAPER.widths, 10)
    assert alone(*outputs, pyramid, torch.full((250,), UNLABELLED), 0.0) == {"segmentation": 0}


def test_main_loss_is_weighted_cross_entropy():
    objective = Objective(LossSettings(semantic=0, spatial=0, label_smoothing=0), (), 2)
    logits, labels = torch.randn(20, 2), torch.tensor([0] * 15 + [1] * 3 + [UNLABELLED] * 2)
    expected = nn.functional.cross_entropy(logits, labels, torch.tensor([1.0, 2.0]), ignore_index=UNLABELLED)
    assert objective(logits, [], None, labels, 0.0)["segmentation"] == pytest.approx(expected)


def test_spatial_and_overlap_losses_vanish_on_the_truth():
    stage = build_pyramid(terrain(300), PAPER).stages[1]
    assert spatial_loss(stage.points[:, :3] / 0.16, stage) < 1e-6
    assert spatial_loss(0 * stage.points[:, :3], stage) == pytest.approx(
        stage.offsets[..., :3].square().sum(2).mean()
    )
    truth = torch.eye(3)[torch.arange(2000) % 2]
    assert overlap_loss(50 * truth, truth) < 0.01 < 0.99 < overlap_loss(-50 * truth, truth)


@pytest.mark.parametrize(
    "change",
    [{"grids_m": (0.08, 0.2, 0.4, 0.8)}, {"grids_m": (0.08,) * 4}, {"neighbours": 99}, {"depths": (1, 1)}],
)
def test_impossible_settings_are_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        NetworkSettings(**change)


def test_segmenter_ignores_order_and_place_and_returns_class_values():
    segmenter = Segmenter(stirred(COMPACT, [PointClass(value, str(value)) for value in (7, 40, 200)]), "cpu")
    points = terrain(2000).numpy()
    labels, confidence = segmenter(points[:, :3], points[:, 3])
    moved = points[::-1, :3] + segmenter.align_m * np.array([20, -9, 3])
    again, sure = segmenter(moved, points[::-1, 3])
    assert set(labels) <= {7, 40, 200} and (again[::-1] == labels).mean() > 0.99
    assert np.median(np.abs(sure[::-1] - confidence)) < 1e-3


@pytest.mark.parametrize("count", [0, 1, 2, 1000])
def test_segmenter_takes_empty_single_and_coincident_points(count):
    labels, confidence = Segmenter(stirred(COMPACT), "cpu")(np.ones((count, 3)))
    assert labels.shape == (count,) and (labels > 0).all() and ((confidence > 0) & (confidence <= 1)).all()


def test_model_file_round_trip_and_refusals(tmp_path):
    path, network = tmp_path / "model.pt", stirred(COMPACT)
    save_model(path, network)
    loaded = load_model(path)
    assert (loaded.settings, loaded.classes) == (COMPACT, RAIL_CLASSES)
    assert all(map(torch.equal, loaded.state_dict().values(), network.state_dict().values()))
    whole, state = path.read_bytes(), torch.load(path, weights_only=True)
    torch.save({**state, "version": 2}, path)
    with pytest.raises(InputError, match="newer"):
        load_model(path)
    for content in (b"", b"hello", whole[: len(whole) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a RailDLA-Net model"):
            load_model(path)
    torchscript.save(nn.Linear(1, 1), path, {})
    with pytest.raises(InputError, match="not a RailDLA-Net model"):
        load_model(path)


def test_intensity_is_the_same_on_any_scale_and_with_a_reflector():
    values = np.random.default_rng(0).random(5000)
    expected = normalise(values, robust_limits(values))
    scaled = values * 40_000 - 300
    scaled[:2] = 1e9, np.nan
    found = normalise(scaled, robust_limits(scaled))
    assert np.allclose(found[2:], expected[2:], atol=2e-3) and found[:2].tolist() == [1, 0]
    assert robust_limits(np.zeros(9)) is robust_limits(np.full(9, np.nan)) is robust_limits(None) is None


def test_a_batch_padded_to_fixed_shapes_computes_the_same():
    network, points = stirred(COMPACT), terrain(1200)
    pyramid = build_pyramid(points, COMPACT, torch.arange(len(points)) % 3)
    batch = pyramid, torch.randint(10, (len(points),), dtype=torch.uint8)
    capacities = [1200, *(len(stage.points) + 7 for stage in pyramid.stages)]
    padded, labels = fitted(batch, capacities)
    assert [len(labels), *(len(stage.points) for stage in padded.stages)] == capacities
    # Two of the three clouds of 500 points fit.
    assert torch.equal(padded.order, torch.arange(1200) % 1000) and torch.equal(
        labels, batch[1][padded.order]
    )
    gradients = []
    for logits in (network(padded)[0], network(pyramid)[0][padded.order]):
        gradients.append(torch.autograd.grad(logits.square().sum(), network.descents[0].mix.weight)[0])
    assert (gradients[0] - gradients[1]).abs().max() < 1e-3 * gradients[0].abs().max()
    terms = Objective(LossSettings(), COMPACT.widths, 10)(
        *network.train()(padded), padded, labels, torch.tensor(0.5)
    )
    assert all(term.isfinite() for term in terms.values())
    assert fitted(batch, [400, *capacities[1:]]) is None


def test_trained_weights_can_gain_blocks_but_not_lose_them():
    trained, pyramid = stirred(PAPER), build_pyramid(terrain(300), PAPER)
    deeper = RailDlaNet(replace(PAPER, depths=(2, 3, 2, 2)), RAIL_CLASSES).eval()
    adopt_weights(deeper, trained)
    assert torch.equal(deeper(pyramid)[0], trained(pyramid)[0])
    with pytest.raises(InputError, match="another shape"):
        adopt_weights(trained, deeper)
