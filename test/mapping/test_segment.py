"""Tiling, context, units, bad files and resuming, with a stand-in network."""

import errno
import json
import resource
import signal
from dataclasses import replace

import laspy
import numpy as np
import pyproj
import pytest
from survey_fakes import UTM, hills, write_las

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import read_cloud
from rail_bev_ros.mapping.segment import segment_files
from rail_bev_ros.mapping.tiling.jobs import Cancelled


def classes(path):
    return np.array(read_cloud(path).fields["rail_class"])


def run(tmp_path, settings, *paths, name="out"):
    result = segment_files(paths, tmp_path / name, settings)
    assert not result.failures
    return [classes(path) for path in result.outputs]


def saved(path, array):
    path.parent.mkdir(exist_ok=True)
    np.save(path, array)
    return path


def test_tiles_leave_no_seams_and_stay_within_their_size(tmp_path, settings, network):
    path = write_las(tmp_path / "a.laz", hills() + UTM)
    [whole] = run(tmp_path, replace(settings, tile_points=10**6), path, name="whole")
    assert len(network.calls) == 1 and len(np.unique(whole)) == 10
    [tiled] = run(tmp_path, replace(settings, tile_points=15_000), path)
    assert len(network.calls) > 2 and max(map(len, network.calls[1:])) <= 15_000
    assert np.array_equal(tiled, whole)


def test_one_overfull_cell_is_split_too(tmp_path, settings, network):
    [found] = run(tmp_path, settings, saved(tmp_path / "a.npy", hills(60_000) * [0.02, 0.1, 0.1]))
    assert max(map(len, network.calls)) <= settings.tile_points and found.min() >= 1


@pytest.mark.parametrize("offset", [UTM, [-3_333_333.337, 9_876_543.211, -41.5]])
def test_the_network_sees_the_same_numbers_at_any_offset(tmp_path, settings, network, offset):
    [near] = run(tmp_path, settings, saved(tmp_path / "near.npy", hills()))
    first, network.calls = network.calls, []
    [far] = run(tmp_path, settings, saved(tmp_path / "far.npy", hills() + offset))
    assert all(np.array_equal(a, b) for a, b in zip(first, network.calls, strict=True))
    assert np.array_equal(near, far)


@pytest.mark.parametrize("crs", [None, "EPSG:25832"])
def test_adjoining_files_are_each_other_s_context(tmp_path, settings, network, crs):
    xyz = hills(6000) @ np.array([[0.7, 0.7, 0], [-0.7, 0.7, 0], [0, 0, 1]])
    west = hills(6000)[:, 0] < 50
    paths = [
        write_las(tmp_path / f"{i}.las", xyz[part] + UTM, crs=crs) for i, part in enumerate((west, ~west))
    ]
    run(tmp_path, settings, *paths)
    assert len(network.calls[0]) > west.sum() + 500 and len(network.calls[1]) > (~west).sum() + 500


@pytest.mark.parametrize(("shift", "crs"), [(3, None), (100, "EPSG:25833")])
def test_unrelated_clouds_are_not_mixed(tmp_path, settings, network, shift, crs):
    first = write_las(tmp_path / "a.las", hills(3000) + UTM, crs=crs and "EPSG:25832")
    second = write_las(tmp_path / "b.las", hills(2000, seed=1) + UTM + [shift, 0, 0], crs=crs)
    run(tmp_path, settings, first, second)
    assert list(map(len, network.calls)) == [3000, 2000]


@pytest.mark.parametrize("scale", [1, 255, 40_000])
def test_intensity_limits_are_robust_and_hold_for_the_whole_input(tmp_path, settings, scale):
    xyz = hills()
    intensity = xyz[:, 0] / 100 * scale
    intensity[5] = 1000 * scale
    result = segment_files([saved(tmp_path / "a.npy", np.c_[xyz, intensity])], tmp_path / "out", settings)
    confidence = read_cloud(result.outputs[0]).fields["confidence"]
    assert np.abs(confidence - xyz[:, 0] / 100)[6:].max() < 0.02


def test_non_finite_and_stray_points_keep_their_places(tmp_path, settings):
    xyz = hills(9000) + UTM
    xyz[:7500:2, 0], xyz[1, 2], xyz[3], xyz[5] = np.nan, np.inf, 3e38, 0
    [found] = run(tmp_path, settings, saved(tmp_path / "a.npy", xyz))
    assert np.array_equal(found == 0, ~(np.abs(xyz) < 1e9).all(axis=1))
    assert np.array_equal(read_cloud(tmp_path / "out/a.ply").xyz, xyz, equal_nan=True)
    [nothing] = run(tmp_path, settings, saved(tmp_path / "b.npy", np.full((4, 3), np.nan)))
    assert nothing.tolist() == [0] * 4


@pytest.mark.parametrize("crs", ["EPSG:2263", "EPSG:32618+6360", "EPSG:4326", "EPSG:3857", "EPSG:4978"])
def test_the_network_works_in_metres_whatever_the_crs(tmp_path, settings, network, crs):
    metres = hills(3000) + np.array([585_000, 4_511_000, 0])
    target = pyproj.CRS(crs)
    plan = target.sub_crs_list[0] if target.is_compound else target
    xyz = np.column_stack(pyproj.Transformer.from_crs(32618, plan, always_xy=True).transform(*metres.T))
    xyz[:, 2] /= 0.3048006 if crs in ("EPSG:2263", "EPSG:32618+6360") else 1
    scale = [1e-9, 1e-9, 1e-3] if target.is_geographic else 1e-3
    run(tmp_path, settings, write_las(tmp_path / "a.las", xyz, crs=crs, scale=scale))
    spreads = [np.linalg.eigvalsh(np.cov(points.T)) for points in (network.calls[0], metres)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.003)
    assert network.calls[0][:, 2].std() == pytest.approx(metres[:, 2].std(), rel=0.003)


def test_bad_files_are_reported_and_the_batch_goes_on(tmp_path, settings):
    folder = tmp_path / "in"
    good = write_las(folder / "good.laz", hills())
    for suffix in (".las", ".laz"):
        whole = write_las(folder / f"cut{suffix}", hills()).read_bytes()
        (folder / f"cut{suffix}").write_bytes(whole[: len(whole) // 2])
        (folder / f"empty{suffix}").touch()
    saved(folder / "degrees.npy", hills() * [1e-5, 1e-5, 1] + [9.2, 48.8, 300])
    result = segment_files([folder, tmp_path / "missing.pcd"], tmp_path / "out", settings)
    named = ["cut.las", "cut.laz", "degrees.npy", "empty.las", "empty.laz", "missing.pcd"]
    assert all(
        f"{name}: " in line and "\n" not in line for name, line in zip(named, result.failures, strict=True)
    )
    assert "look like degrees" in result.failures[2]
    assert list((tmp_path / "out").iterdir()) == result.outputs == [tmp_path / "out" / good.name]


@pytest.mark.parametrize(
    ("xyz", "cause"),
    [
        (hills() * 1000, "look like millimetres"),
        ((hills() + UTM) * 1000, "millimetres"),
        (hills() + 1e12, "1e+12"),
    ],
)
def test_coordinates_that_are_not_metres_are_refused_before_any_labelling(
    tmp_path, settings, network, xyz, cause
):
    result = segment_files([saved(tmp_path / "a.npy", xyz)], tmp_path / "out", settings)
    assert cause in result.failures[0] and not result.outputs and not network.calls


def test_namesakes_are_both_written(tmp_path, settings):
    paths = [
        write_las(tmp_path / year / "a.las", hills(count)) for year, count in (("2023", 50), ("2024", 60))
    ]
    paths += [saved(tmp_path / "b.npy", hills(70)), tmp_path / "b.xyz"]
    np.savetxt(paths[-1], hills(80))
    outputs = segment_files([*paths, paths[0]], tmp_path / "out", settings).outputs
    names = {str(path.relative_to(tmp_path / "out")): len(classes(path)) for path in outputs}
    assert names == {"2023/a.las": 50, "2024/a.las": 60, "b.npy.ply": 70, "b.xyz.ply": 80}


def test_an_input_is_never_overwritten(tmp_path, settings):
    path = write_las(tmp_path / "in/a.las", hills(50))
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(path.parent)
    for out in (path.parent, tmp_path / "link"):
        with pytest.raises(InputError, match="would be overwritten"):
            segment_files([path], out, settings)
    assert path.read_bytes() == before


def cancel_after(calls, tmp_path, settings, network, inputs):
    network.calls.clear()
    with pytest.raises(Cancelled):
        segment_files(inputs, tmp_path / "out", settings, cancelled=lambda: len(network.calls) >= calls)


def test_a_cancelled_job_resumes_without_redoing_tiles(tmp_path, settings, network):
    inputs = [write_las(tmp_path / f"{i}.laz", hills(seed=i) + [100 * i, 0, 0]) for i in range(2)]
    shown = []
    expected = segment_files(inputs, tmp_path / "once", settings, lambda *step: shown.append(step)).outputs
    tiles = len(network.calls)
    assert shown[0][0] == "Reading" and shown[-1] == ("Segmenting", 1.0)
    cancel_after(tiles - 2, tmp_path, settings, network, inputs)
    assert not (tmp_path / "out/1.laz").exists()
    outputs = segment_files(inputs, tmp_path / "out", settings).outputs
    assert len(network.calls) == tiles
    assert [path.read_bytes() for path in outputs] == [path.read_bytes() for path in expected]
    assert sorted((tmp_path / "out").iterdir()) == outputs


def test_labels_of_a_changed_input_are_not_reused(tmp_path, settings, network):
    path = write_las(tmp_path / "a.las", hills())
    cancel_after(2, tmp_path, settings, network, [path])
    write_las(path, hills(seed=1))
    assert np.array_equal(run(tmp_path, settings, path), run(tmp_path, settings, path, name="fresh"))


def test_newer_resume_state_is_refused(tmp_path, settings, network):
    path = write_las(tmp_path / "a.las", hills())
    cancel_after(1, tmp_path, settings, network, [path])
    next((tmp_path / "out").glob(".*/job.json")).write_text(json.dumps({"format": 2}))
    with pytest.raises(InputError, match="newer"):
        segment_files([path], tmp_path / "out", settings)


@pytest.mark.parametrize(("suffix", "limit"), [(".las", 100_000), (".las", 400_000), (".laz", 400_000)])
def test_a_full_disk_is_named_and_damages_nothing(tmp_path, settings, suffix, limit):
    """A limit on file size stands in for the disk: 100 kB stops the cells, 400 kB the output."""
    noise = {f"noise_{i}": np.random.default_rng(i).random(20_000) for i in range(3)}
    path = write_las(tmp_path / f"a{suffix}", hills(), **noise)
    [output] = segment_files([path], tmp_path / "out", settings).outputs
    earlier, usual = output.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(InputError, match="disk is full") as caught:
            segment_files([path], tmp_path / "out", settings)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert caught.value.__cause__.errno == errno.EFBIG and output.read_bytes() == earlier
    segment_files([path], tmp_path / "out", settings)
    assert output.read_bytes() == earlier and len(laspy.read(output)) == 20_000


def test_the_preview_lies_about_a_local_origin(tmp_path, settings, monkeypatch):
    monkeypatch.setattr("rail_bev_ros.mapping.export.preview.PREVIEW_POINTS", 3000)
    preview = segment_files(
        [write_las(tmp_path / "a.las", hills() + UTM)], tmp_path / "out", settings
    ).preview
    assert 2000 < len(preview.xyz) <= 3000 and preview.colours.shape == preview.xyz.shape
    assert np.abs(preview.xyz).max() < 60
    assert (preview.xyz + preview.origin).mean(axis=0) == pytest.approx(hills().mean(axis=0) + UTM, abs=2)
