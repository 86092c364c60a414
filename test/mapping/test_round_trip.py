"""Every point, field and record of an input comes back."""

from dataclasses import replace
from urllib.parse import unquote

import laspy
import numpy as np
import pyproj
import pytest
from laspy.vlrs.vlrlist import VLRList
from plyfile import PlyData, PlyElement
from survey_fakes import UTM, hills, write_las

from rail_bev_ros.io.clouds import CLOUD_SUFFIXES, read_cloud
from rail_bev_ros.mapping.segment import segment_files

ASPRS = np.array([1, 2, 5, 10, 15, 14, 64, 65, 66, 6, 67])


def segmented(path, settings):
    result = segment_files([path], path.parent / "out", settings)
    assert not result.failures
    return result.outputs[0]


def records(header):
    stored = [*header.vlrs, *(header.evlrs or [])]
    kept = [r for r in stored if r.user_id not in ("copc", "laszip encoded") and r.record_id != 4]
    return {(r.user_id, r.record_id, bytes(r.record_data_bytes())) for r in kept}


def assert_same_las(source, output):
    old, new = laspy.read(source), laspy.read(output)
    for name in old.point_format.dimension_names:
        if name == "scan_angle_rank":
            assert np.array_equal(np.rint(new.scan_angle * 0.006), old[name])
        else:
            kept = new["source_classification" if name == "classification" else name]
            assert np.array_equal(kept, old[name], equal_nan=True), name
    assert np.array_equal(new.classification, ASPRS[new.rail_class]) and new.rail_class.min() >= 1
    assert np.min(new.confidence) >= 0 and np.max(new.confidence) <= 1
    for name in ("scales", "offsets", "mins", "maxs", "file_source_id", "uuid", "are_points_compressed"):
        assert np.array_equal(getattr(new.header, name), getattr(old.header, name)), name
    assert new.header.parse_crs() == old.header.parse_crs() and records(old.header) <= records(new.header)


def assert_same_table(source, output):
    old, new = read_cloud(source), read_cloud(output)
    assert new.fields.dtype.names == (*old.fields.dtype.names, "rail_class", "confidence")
    for name in old.fields.dtype.names:
        assert new.fields[name].tobytes() == old.fields[name].astype(new.fields[name].dtype).tobytes(), name
    assert np.array_equal(new.fields["rail_class"] > 0, np.isfinite(old.xyz).all(axis=1))
    assert all(new.metadata[key] == old.metadata[key] for key in old.metadata.keys() - {"ply", "encoding"})


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("point_format", range(11))
def test_every_bit_of_every_las_format_survives(tmp_path, settings, point_format, suffix):
    path = write_las(
        tmp_path / "a.las", hills(300) + UTM, point_format, "EPSG:25832", extra=np.zeros(300, "i2")
    )
    las = laspy.read(path)
    rows = las.points.array.view(np.uint8).reshape(300, -1)
    rows[:, 12:] = np.random.default_rng(0).integers(0, 256, rows[:, 12:].shape)
    las.vlrs.append(laspy.VLR("surveyor", 7, "calibration", b"\x00\x01"))
    if point_format > 5:
        las.evlrs = VLRList([laspy.VLR("surveyor", 8, "trajectory", bytes(70_000))])
    las.write(path := path.with_suffix(suffix))
    if point_format > 8 and suffix == ".laz":
        assert "several scanner channels" in segment_files([path], tmp_path / "out", settings).failures[0]
        las.scanner_channel[:] = 2
        las.write(path)
    assert_same_las(path, output := segmented(path, replace(settings, chunk_points=128)))
    header = laspy.read(output).header
    assert header.point_format.id >= 6 and header.global_encoding.wkt


@pytest.mark.parametrize("point_format", [1, 6])
def test_the_wkt_bit_is_set_without_a_crs(tmp_path, settings, point_format):
    path = write_las(tmp_path / "a.las", hills(50), point_format)
    assert laspy.read(segmented(path, settings)).header.global_encoding.wkt


def test_a_wkt_with_a_stray_bracket_is_kept_and_its_feet_are_honoured(tmp_path, settings, network):
    las = laspy.read(write_las(tmp_path / "a.las", hills(500) + np.array([1e6, 2e5, 0]), crs="EPSG:2263"))
    las.vlrs[0].string = pyproj.CRS(2263).to_wkt("WKT1_GDAL").replace("]],", "]]],", 1)
    las.write(tmp_path / "a.las")
    assert records(laspy.read(segmented(tmp_path / "a.las", settings)).header) == records(las.header)
    assert np.ptp(network.calls[0], axis=0) == pytest.approx(0.3048 * np.ptp(las.xyz, axis=0), rel=1e-3)


def test_copc_is_named_as_the_plain_laz_that_it_becomes(tmp_path, settings):
    names = {"a.copc.laz": "a.laz", "b.copc.laz": "b_copc.laz", "b.laz": "b.laz"}
    paths = [write_las(tmp_path / name, hills(50)) for name in names]
    outputs = segment_files(paths, tmp_path / "out", settings).outputs
    assert [path.name for path in outputs] == list(names.values())


def test_an_extra_dimension_keeps_its_description(tmp_path, settings):
    las = laspy.read(write_las(tmp_path / "a.las", hills(50)))
    las.add_extra_dim(laspy.ExtraBytesParams("echo", "i2", "Echo width", [5.0], [0.1], no_data=[-1]))
    las.write(tmp_path / "a.las")
    structs = [
        bytes(laspy.read(path).vlrs.get("ExtraBytesVlr")[0].extra_bytes_structs[0])
        for path in (tmp_path / "a.las", segmented(tmp_path / "a.las", settings))
    ]
    assert structs[0] == structs[1]


def test_geotiff_units_and_height_system_are_honoured(tmp_path, settings, network):
    las = laspy.read(write_las(tmp_path / "a.las", hills(500) + UTM, 1, "EPSG:26918"))
    keys = las.vlrs.get("GeoKeyDirectoryVlr")[0]
    keys.geo_keys.append(type(keys.geo_keys[0])(4096, 0, 1, 6360))
    keys.geo_keys_header.number_of_keys += 1
    las.write(tmp_path / "a.las")
    assert laspy.read(segmented(tmp_path / "a.las", settings)).header.parse_crs() == pyproj.CRS(
        "EPSG:26918+6360"
    )
    assert np.ptp(network.calls[0][:, 2]) == pytest.approx(0.3048 * np.ptp(las.z), rel=1e-3)


@pytest.mark.parametrize("name", ["a.laz", "a.npy"])
def test_segmenting_twice_changes_nothing(tmp_path, settings, name):
    write_las(tmp_path / "a.laz", hills(500), 1, classification=np.full(500, 9, "u1"))
    np.save(tmp_path / "a.npy", hills(500))
    once = segmented(tmp_path / name, settings)
    assert segmented(once, settings).read_bytes() == once.read_bytes()


def test_a_user_s_own_confidence_field_is_kept(tmp_path, settings):
    own = np.arange(50, dtype="f4")
    path = write_las(tmp_path / "a.las", hills(50), confidence=own)
    assert np.array_equal(laspy.read(segmented(path, settings)).source_confidence, own)


@pytest.mark.parametrize(("text", "order"), [(True, "="), (False, "<")])
def test_a_ply_keeps_its_faces_lists_and_comments(tmp_path, settings, text, order):
    vertices = np.zeros(5, [("x", "f8"), ("y", "f8"), ("z", "f8"), ("red", "u1"), ("seen", "O")])
    vertices["x"], vertices["red"], vertices["seen"] = np.arange(5), 7, [np.arange(n) for n in range(1, 6)]
    faces = np.array([([0, 1, 2],)], [("vertex_indices", "i4", (3,))])
    elements = [PlyElement.describe(vertices, "vertex"), PlyElement.describe(faces, "face")]
    PlyData(elements, text, order, comments=["scanner 7"]).write(tmp_path / "a.ply")
    ply = PlyData.read(segmented(tmp_path / "a.ply", replace(settings, chunk_points=2)))
    assert ply.comments == ["scanner 7"] and ply["face"]["vertex_indices"][0].tolist() == [0, 1, 2]
    assert ply["vertex"]["x"].tolist() == [0, 1, 2, 3, 4] and ply["vertex"]["seen"][4].tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_a_text_cloud_keeps_its_names_and_codes(tmp_path, settings):
    rows = [f"P{i},{i}.5,2,3,{code}" for i, code in enumerate(["RAIL", "", "12", "Brücke 5%"] * 100)]
    (tmp_path / "a.csv").write_text("\n".join(["ID,E,N,H,Code", *rows]), "utf-8")
    cloud = read_cloud(segmented(tmp_path / "a.csv", replace(settings, chunk_points=7)))
    legend = {key: unquote(word) for key, word in (c.split(" = ") for c in cloud.metadata["ply"].comments)}
    back = [
        f"{legend[f'id {name}']},{x},{y:g},{z:g},{legend.get(f'code {code}', '')}"
        for name, x, y, z, code, *_ in cloud.fields.tolist()
    ]
    assert back == rows


def test_numpy_fields_that_ply_lacks_come_back_exactly(tmp_path, settings):
    fields = np.ones(4, [("x", "f2"), ("y", "i8"), ("z", ">f4"), ("ok", "?"), ("normal", "f4", (2,))])
    np.save(tmp_path / "a.npy", fields)
    new = read_cloud(segmented(tmp_path / "a.npy", settings)).fields
    assert (
        new.dtype.names[:6] == ("x", "y", "z", "ok", "normal_0", "normal_1")
        and new[0].tolist()[:6] == (1,) * 6
    )


@pytest.mark.parametrize("name", ["a.laz", "a.npy"])
def test_a_valid_cloud_of_no_points_comes_back_as_one(tmp_path, settings, name):
    laspy.create().write(tmp_path / "a.laz")
    np.save(tmp_path / "a.npy", np.empty((0, 3)))
    fields = read_cloud(segmented(tmp_path / name, settings)).fields
    assert len(fields) == 0 and "rail_class" in fields.dtype.names


def test_every_real_cloud_comes_back_whole(tmp_path, settings, real_data):
    paths = [path for path in sorted(real_data.rglob("*")) if path.suffix in CLOUD_SUFFIXES]
    paths = [path for path in paths if path.suffix not in (".txt", ".csv", ".tsv")]
    paths = [path for path in paths if path.parent.name not in ("labels", "cloudini")]
    result = segment_files(paths, tmp_path, replace(settings, tile_points=None, chunk_points=100_000))
    invalid = ("pypcd4_ascii_invalid_header.pcd", "pdal_no_vertex.ply")
    assert len(result.failures) == len(invalid), result.failures
    for source, output in zip(
        [path for path in paths if path.name not in invalid], result.outputs, strict=True
    ):
        (assert_same_las if source.suffix in (".las", ".laz") else assert_same_table)(source, output)
    # This file keeps its waveforms after its points.
    stored = [(folder / "laspy_simple1_3.las") for folder in (real_data / "formats/las", tmp_path)]
    starts = [laspy.read(path).header.start_of_waveform_data_packet_record for path in stored]
    assert stored[0].read_bytes()[starts[0] + 60 :] == stored[1].read_bytes()[starts[1] + 60 :] != b""
