"""Loaders, training and evaluation, on small files laid out as the public sets are."""

import json
import zipfile

import laspy
import numpy as np
import pyproj
import pytest
import torch
from plyfile import PlyData, PlyElement
from rough_terrain import terrain
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.model_file import load_model, save_model
from rail_bev_ros.dla.settings import PRESETS, RAIL_CLASSES, UNLABELLED, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.evaluation.metrics.segmentation import Confusion
from rail_bev_ros.evaluation.segmentation import evaluate_labelled, write_submission
from rail_bev_ros.sources.surveys import rail3d, whu
from rail_bev_ros.sources.surveys.class_tables import read_class_table
from rail_bev_ros.sources.surveys.labelled_clouds import open_labelled
from rail_bev_ros.training.dla.crops import CropSettings, ScanPool, TrainingCloud
from rail_bev_ros.training.dla.task import Recipe, customised, preset_recipe, recipe_for

TINY = ["network.widths=[16,16,32,32]", "network.context_width=32", "network.depths=[1,1,1,0]"]
TINY += ["network.refine_depths=[0,0,0,0]", "crops.points=600", "crops.per_batch=2"]


def write_tile(path, field="scalar_Classification", values=(1, 4, 2), seed=0):
    """1,000 ground, 50 pole and 200 bush points in map coordinates."""
    points = terrain(1000, seed).numpy().astype(np.float64)
    columns = {"xyz"[axis]: points[:, axis] + offset for axis, offset in enumerate((1701000, 3111000, 50))}
    columns["scalar_Intensity"] = points[:, 3] * 800
    if field:
        columns[field] = np.repeat(values, [1000, 50, 200]).astype(np.float32)
    path.parent.mkdir(parents=True, exist_ok=True)
    PlyData(
        [PlyElement.describe(np.rec.fromarrays(list(columns.values()), names=list(columns)), "vertex")]
    ).write(path)
    return path


def constant_model(path, classes, answer):
    network = RailDlaNet(customised(preset_recipe("compact"), None, TINY).network, classes)
    network.head.classify.bias.data[[kind.name for kind in classes].index(answer)] = 100
    save_model(path, network)
    return path


def train(*arguments, changes=TINY):
    options = [f"--set={change}" for change in changes]
    CliRunner().invoke(app, ["train", "dla", *map(str, arguments), *options], catch_exceptions=False)


def test_scores_by_hand():
    confusion = Confusion(["a", "b", "absent"])
    confusion.add(
        np.array([0, 0, 0, 0, 1, 1, UNLABELLED], np.uint8), np.array([0, 0, 1, 2, 1, 9, 0], np.uint8)
    )
    scores = confusion.scores()
    assert scores["IoU"] == {"a": 0.5, "b": pytest.approx(1 / 3), "absent": None}
    assert (scores["OA"], scores["mAcc"], scores["mIoU"]) == pytest.approx((0.5, 0.5, 5 / 12))
    assert scores["confusion"]["counts"] == [[2, 1, 1, 0], [0, 1, 0, 1], [0, 0, 0, 0]]
    assert Confusion(["a"]).scores()["mIoU"] is None


def test_rail3d_split_sizes():
    for part, tiles, expected in (("sncf", 16, [10, 3, 3]), ("hmls", 29, [17, 6, 6])):
        splits = [rail3d.split_of(f"{part}_{number:02}.ply") for number in range(1, tiles + 1)]
        assert [splits.count(name) for name in ("train", "val", "test")] == expected


def test_whu_split_is_the_official_one(real_data):
    lists = list((real_data / "whu_railway3d_splits").glob("*.txt"))
    assert len(lists) == 9
    for listing in lists:
        assert {whu.split_of(name) for name in listing.read_text().split()} == {listing.stem.split("_")[1]}


def test_rail3d_as_downloaded(tmp_path):
    for name in (
        "original_ply/sncf_01",
        "original_ply/sncf_04",
        "original_ply/hmls_02",
        "input_0.060/sncf_01",
    ):
        write_tile(tmp_path / f"{name}.ply", values=(1, 0, 9))
    data = open_labelled(tmp_path)
    assert {split: [path.stem for path in paths] for split, paths in data.splits.items()} == {
        "train": ["sncf_01"], "val": ["hmls_02"], "test": ["sncf_04"],
    }  # fmt: skip
    cloud, _ = data.read(data.files("train")[0])
    assert cloud.labels[[0, 1000, -1]].tolist() == [0, UNLABELLED, 8]
    assert np.allclose(np.diff(cloud.xyz, axis=0), np.diff(terrain(1000)[:, :3], axis=0), atol=1e-4)
    assert (cloud.intensity.min(), cloud.intensity.max()) == (0, 1)


def test_every_tile_of_a_rail3d_scene_is_in_the_scene_s_split(tmp_path):
    names = {
        "train": ["infrabel_04", "sncf_01", "sncf_01_4"],
        "val": ["hmls_02/tile_0", "hmls_02/tile_1"],
        "test": ["sncf_04-2", "sncf_04_1", "sncf_04b"],
    }
    tiles = {split: {write_tile(tmp_path / f"{n}.ply") for n in listed} for split, listed in names.items()}
    assert {split: set(paths) for split, paths in open_labelled(tmp_path).splits.items()} == tiles
    write_tile(tmp_path / "extra.ply")
    with pytest.raises(InputError, match=r"extra\.ply: .* none of the splits"):
        open_labelled(tmp_path)


def test_las_in_feet_with_a_class_table(tmp_path):
    las = laspy.create(point_format=6, file_version="1.4")
    las.header.add_crs(pyproj.CRS.from_epsg(2992))
    las.x, las.y, las.z = np.array([636000, 636100, 636000, 636000.0]), np.full(4, 849000.0), np.zeros(4)
    las.classification = [2, 3, 5, 7]
    las.write(tmp_path / "a.las")
    (tmp_path / "classes.yaml").write_text("classes: {2: Ground, 5: vegetation, '3': vegetation}")
    data = open_labelled(tmp_path)
    cloud, _ = data.read(data.files(None, "train")[0])
    assert data.table.classes == (PointClass(2, "ground"), PointClass(3, "vegetation"))
    assert cloud.labels.tolist() == [0, 1, 1, UNLABELLED] and cloud.intensity is None
    assert np.ptp(cloud.xyz[:, 0]) == pytest.approx(30.48, abs=0.02)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "classes: [a, b]",
        "classes: {1: a}",
        "classes: {300: a, 1: b}",
        "classes: {1: a, 2: b}\nfeld: x",
        "{",
        "classes: {1: a, 2: b, 1: c}",
    ],
)
def test_bad_class_tables_are_named(tmp_path, text):
    (tmp_path / "t.yaml").write_text(text)
    with pytest.raises(InputError, match=r"t\.yaml"):
        read_class_table(tmp_path / "t.yaml")


def test_crops_are_the_nearest_points_with_their_labels():
    points = terrain(3000)
    pool = ScanPool(CropSettings(500, 3, rare_centres=1, scale=0, jitter_m=0), 4, np.random.default_rng(0))
    points[:, 3] = labels = torch.arange(len(points)) % 7
    pool.add(TrainingCloud(points, labels.byte()))
    cut, cut_labels, crop = pool.batch()
    assert crop.bincount().tolist() == [500] * 3 and torch.equal(cut[:, 3], cut_labels.float())
    assert cut[crop == 0, :2].std(0).max() < 0.7 * points[:, 0].std()


def test_training_learns_and_fine_tunes_onto_other_classes(tmp_path):
    for split, seed in (("train", 0), ("test", 1)):
        write_tile(tmp_path / "data" / split / "tile.ply", "label", (10, 20, 30), seed)
    (tmp_path / "data/classes.yaml").write_text("classes: {10: floor, 20: <b>post, 30: bush}")
    train(tmp_path / "data", "--out", tmp_path / "run", "--steps", 100, changes=[*TINY, "learning_rate=0.02"])
    metrics = evaluate_labelled(tmp_path / "data", tmp_path / "score", tmp_path / "run/rail_dla.pt", "cpu")
    assert metrics["mIoU"] > 0.6 and sum(metrics["points"].values()) == 1250
    assert json.loads((tmp_path / "score/metrics.json").read_text())["mIoU"] == metrics["mIoU"]
    page = (tmp_path / "score/report.html").read_text()
    assert "&lt;b&gt;post" in page and "<b>post" not in page and "data:image/jpeg" in page

    (tmp_path / "two.yaml").write_text("classes: {30: bush, 10: rest, 20: rest}")
    start = ["--from", tmp_path / "run/rail_dla.pt", "--classes", tmp_path / "two.yaml"]
    train(tmp_path / "data", "--out", tmp_path / "tuned", "--epochs", 2, *start, changes=TINY[-2:])
    before, after = (load_model(tmp_path / run / "rail_dla.pt") for run in ("run", "tuned"))
    assert after.classes == (PointClass(10, "rest"), PointClass(30, "bush"))
    assert torch.allclose(after.head.classify.weight[1], before.head.classify.weight[2], atol=0.01)


def test_the_saved_recipe_reads_back_and_bad_changes_are_named(tmp_path):
    write_tile(tmp_path / "sncf_01.ply")
    train(
        tmp_path,
        "--out",
        tmp_path / "run",
        "--steps",
        1,
        "--preset",
        "small",
        changes=[*TINY, "loss.spatial=0"],
    )
    recipe = customised(Recipe(), tmp_path / "run/recipe.yaml", [])
    assert recipe == customised(recipe_for(PRESETS["small"]), None, [*TINY, "loss.spatial=0"])
    for change in ("neighbours=8", "crops.points=many", "loss.spatial", "network.grids_m=[1"):
        with pytest.raises(InputError, match=change.split("=")[0]):
            customised(recipe, None, [change])


def test_whu_is_scored_in_our_classes_and_submitted_in_its_own(tmp_path):
    write_tile(tmp_path / "whu/Tibet-4.ply", "class", (1, 10, 7))
    write_tile(tmp_path / "whu/Tibet-2.ply", None)
    ours = constant_model(tmp_path / "ours.pt", RAIL_CLASSES, "ground")
    metrics = evaluate_labelled(tmp_path / "whu", tmp_path / "score", ours, "cpu")
    assert (metrics["IoU"]["ground"], metrics["IoU"]["vegetation"]) == (pytest.approx(1000 / 1200), 0)
    with pytest.raises(InputError, match="fine-tune"):
        write_submission(tmp_path / "whu", tmp_path / "out", ours, "cpu")

    theirs = constant_model(tmp_path / "theirs.pt", whu.TABLE.classes, "rails")
    assert evaluate_labelled(tmp_path / "whu", tmp_path / "score", theirs, "cpu")["points"]["others"] == 50
    with zipfile.ZipFile(write_submission(tmp_path / "whu", tmp_path / "out", theirs, "cpu")) as archive:
        assert archive.namelist() == ["Tibet-2.npy"]
        labels = np.load(archive.open("Tibet-2.npy"))
    assert labels.dtype == np.uint8 and labels.tolist() == [0] * 1250


def test_clouds_without_labels_leave_no_output(tmp_path):
    model = constant_model(tmp_path / "model.pt", RAIL_CLASSES, "ground")
    with pytest.raises(InputError, match=r"tile\.ply: no rail_class field"):
        evaluate_labelled(write_tile(tmp_path / "tile.ply", None), tmp_path / "out", model, "cpu")
    assert not (tmp_path / "out").exists()
