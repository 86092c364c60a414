import contextlib

import laspy
import numpy as np
import pypcd4
import pytest
from plyfile import PlyData, PlyElement

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_directory, atomic_file
from rail_bev_ros.io.clouds import cloud_files, read_cloud
from rail_bev_ros.io.formats.columns import name_columns

TABLE = np.array([[1.5, -2.25, 0.125, 7], [4, 5.5, 6, 200], [-7.75, 8, 9, 0]], np.float32)
NAMES = ("x", "y", "z", "intensity")


def write_pcd(path, encoding):
    pypcd4.PointCloud.from_points(np.tile(TABLE, (50, 1)), NAMES, [np.float32] * 4).save(
        path, pypcd4.Encoding(encoding)
    )


def write_ply(path, **options):
    PlyData([PlyElement.describe(np.tile(name_columns(TABLE), 50), "vertex")], **options).write(str(path))


def write_las(path):
    header = laspy.LasHeader(point_format=6)
    header.scales = np.full(3, 0.001)
    las = laspy.LasData(header)
    las.xyz, las.intensity = np.tile(TABLE[:, :3], (50, 1)), np.tile(TABLE[:, 3], 50)
    las.write(path)


WRITERS = {
    "ascii.pcd": lambda path: write_pcd(path, "ascii"),
    "binary.PCD": lambda path: write_pcd(path, "binary"),
    "compressed.pcd": lambda path: write_pcd(path, "binary_compressed"),
    "ascii.ply": lambda path: write_ply(path, text=True),
    "big.ply": lambda path: write_ply(path, byte_order=">"),
    "a.las": write_las,
    "a.laz": write_las,
    "a.bin": lambda path: np.tile(TABLE, (50, 1)).tofile(path),
    "a.pcd.bin": lambda path: np.tile(TABLE[:, [0, 1, 2, 3, 3]], (50, 1)).tofile(path),
    "table.npy": lambda path: np.save(path, np.asfortranarray(np.tile(TABLE, (50, 1)))),
    "organised.npy": lambda path: np.save(path, np.tile(TABLE, (50, 1, 1))),
    "fields.npy": lambda path: np.save(path, np.tile(name_columns(TABLE), 50)),
    "a.xyz": lambda path: np.savetxt(path, np.tile(TABLE, (50, 1))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_cloud(tmp_path, name):
    WRITERS[name](tmp_path / name)
    cloud = read_cloud(tmp_path / name)
    assert cloud.xyz.dtype == np.float64
    np.testing.assert_allclose(
        np.column_stack([cloud.xyz, cloud.intensity]), np.tile(TABLE, (50, 1)), atol=1e-9
    )
    with pytest.raises(InputError, match="over the limit"):
        read_cloud(tmp_path / name, max_points=100)


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith("xyz")])
def test_a_file_cut_short_is_refused_by_name(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:-70])
    with pytest.raises(InputError, match=name) as caught:
        read_cloud(path)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", [name for name in WRITERS if ".la" not in name])
def test_damage_anywhere_reads_or_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    original, rng, refused = (tmp_path / name).read_bytes(), np.random.default_rng(1), 0
    for trial in range(40):
        data = bytearray(original[: rng.integers(len(original))] if trial % 4 == 0 else original)
        for at in rng.integers(min(len(data), 260) or 1, size=3 * bool(data)):
            data[at] = rng.choice(list(b"0159 -.\n\xff"))
        path = tmp_path / f"{trial}{name}"
        path.write_bytes(data)
        refused += 1
        with contextlib.suppress(InputError), np.errstate(invalid="ignore"):
            assert read_cloud(path).xyz.shape[1] == 3
            refused -= 1
    assert refused


ROWS = ["1.5 -2.25 0.125 7", "4 5.5 6 200", "-7.75 8 9 0"]


def test_colours_are_not_taken_for_intensity(tmp_path):
    (tmp_path / "a.xyz").write_text("1 2 3 255 128 0\n")
    assert read_cloud(tmp_path / "a.xyz").intensity is None


def test_text_keeps_precision_that_its_header_denies(tmp_path):
    header = "FIELDS x y z timestamp\nSIZE 4 4 4 4\nTYPE F F F F\nWIDTH 1\nDATA ascii\n"
    (tmp_path / "a.pcd").write_text(header + "1.5 5400000.123 2 1631441453.2995\n")
    fields = read_cloud(tmp_path / "a.pcd").fields
    assert fields.tolist() == [(1.5, 5400000.123, 2, 1631441453.2995)] and fields["x"].dtype == np.float32


def test_pcd_padding_is_skipped_and_the_rest_is_kept(tmp_path):
    header = b"FIELDS x y z _ n _ _\nSIZE 4 4 4 1 2 1 1\nTYPE F F F U U U U\n"
    header += b"COUNT 1 1 1 4 2 0 1\nWIDTH 1\nHEIGHT 2\n"
    point = TABLE[0, :3].tobytes() + b"...." + np.array([5, 6], "<u2").tobytes() + b"."
    (tmp_path / "a.pcd").write_bytes(header + b"VIEWPOINT 1 2 3 1 0 0 0\nDATA binary\n" + point * 2)
    cloud = read_cloud(tmp_path / "a.pcd")
    assert cloud.fields.dtype.names == ("x", "y", "z", "n") and cloud.fields["n"].tolist() == [[5, 6]] * 2
    assert cloud.metadata == {
        "width": 1,
        "height": 2,
        "viewpoint": (1, 2, 3, 1, 0, 0, 0),
        "encoding": "binary",
    }


def test_an_untidy_ascii_mesh_keeps_its_faces(tmp_path):
    lines = [
        "ply ",
        "format ascii 1.0",
        "comment Brücke",
        "element vertex 3",
        *(f"property float {n} " for n in NAMES),
    ]
    lines += ["element face 1", "property list uchar int vertex_indices", "end_header", *ROWS, "3 0 1 2"]
    (tmp_path / "a.ply").write_bytes("\r\n".join(lines).encode())
    cloud = read_cloud(tmp_path / "a.ply")
    np.testing.assert_array_equal(cloud.xyz, TABLE[:, :3])
    assert cloud.metadata["ply"]["face"]["vertex_indices"][0].tolist() == [0, 1, 2]


def test_a_bin_with_other_rows_is_refused(tmp_path):
    np.random.default_rng(0).normal(0, 10, (400, 5)).astype("f4").tofile(tmp_path / "a.bin")
    with pytest.raises(InputError, match="not rows of 4 float32"):
        read_cloud(tmp_path / "a.bin")


def street(width, count=2400, fourth=(0, 1)):
    """Rows of x, y, z, intensity, ring and so on, in no order. Their size fits rows of 3, 4, 5, 6 and 8."""
    rng = np.random.default_rng(0)
    xyz = rng.normal((10, 0, -1), (20, 8, 0.8), (count, 3))
    rest = [rng.uniform(*fourth, count), rng.integers(0, 32, count), rng.uniform(0, 0.1, count)]
    return np.column_stack([xyz, *rest, np.full(count, 7), np.zeros(count)])[:, :width].astype("f4")


@pytest.mark.parametrize("fourth", [(0, 1), (0, 255), (-2047, 2048), (-20, 0)])
@pytest.mark.parametrize("width", [3, 4, 5, 6, 7, 8])
def test_a_bin_shows_the_length_of_its_rows(tmp_path, width, fourth):
    street(width, fourth=fourth).tofile(tmp_path / "a.bin")
    fields = read_cloud(tmp_path / "a.bin").fields
    np.testing.assert_array_equal(fields.tolist(), street(width, fourth=fourth))


@pytest.mark.parametrize(
    ("data", "cause"),
    [(street(4).astype("f8").tobytes(), "not float32"), (street(5).tobytes()[:-16], "cut short.*rows of 5")],
    ids=["float64", "cut"],
)
def test_a_bin_of_doubles_or_cut_within_a_row_is_refused(tmp_path, data, cause):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.bin")


@pytest.mark.parametrize(
    "name",
    [
        "kitti/velodyne/000000.bin",
        "tram_line/0000000048.pcd",
        "sustech/lidar/000965.pcd",
        "formats/pcd/nebula_vlp16.pcd",
        "formats/pcd/nebula_pandar64.pcd",
        "osdar23/1_calibration_1.1/lidar/012_1631441453.299504000.pcd",
        "survey/corridor.npy",
    ],
)
def test_real_scans_as_bins_of_any_row(tmp_path, real_data, name):
    cloud = read_cloud(real_data / name)
    order = np.arange(len(cloud))
    intensity = order * 0 if cloud.intensity is None else cloud.intensity
    for fourth in (intensity, intensity - np.nanmean(intensity) - 1):
        for fifth in (order % 32, order * 0, order / len(order) / 10):
            table = np.column_stack([cloud.xyz, fourth, fifth]).astype("f4")
            for width in (3, 4, 5):
                table[:, :width].tofile(tmp_path / "a.bin")
                np.testing.assert_array_equal(read_cloud(tmp_path / "a.bin").xyz, table[:, :3])


def test_a_folder_lists_clouds_in_natural_order(tmp_path):
    for name in ("s10.pcd", "s2.pcd", "._s2.pcd", "timestamps.txt", "notes.md"):
        (tmp_path / name).touch()
    assert [file.name for file in cloud_files(tmp_path)] == ["s2.pcd", "s10.pcd"]


def test_real_files_agree_with_their_libraries(real_data):
    checked = 0
    for path in sorted((real_data / "formats").glob("*/*")):
        if "invalid" in path.name or "no_vertex" in path.name:
            with pytest.raises(InputError, match=path.name):
                read_cloud(path)
            continue
        cloud, checked = read_cloud(path), checked + 1
        if path.suffix in (".las", ".laz"):
            las = laspy.read(path)
            assert len(cloud.fields.dtype) == len(las.point_format.dimensions)
            for name in cloud.fields.dtype.names:
                np.testing.assert_array_equal(cloud.fields[name], np.asarray(las[name]))
        elif path.suffix == ".pcd" and len(cloud):
            np.testing.assert_array_equal(cloud.xyz, pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z")))
    assert checked == 22


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("sustech/lidar/000965.pcd", 66_781),
        ("kitti/velodyne/000000.bin", 115_384),
        ("survey/corridor.npy", 72_067),
    ],
)
def test_real_scans(real_data, name, count):
    xyz = read_cloud(real_data / name).xyz
    assert len(xyz) == count and 10 < np.nanmax(np.abs(xyz)) < 300


def test_a_failed_output_leaves_nothing_and_spares_the_old_one(tmp_path):
    (tmp_path / "old.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_file(tmp_path / "old.txt") as staged:
        staged.write_text("half")
        raise KeyboardInterrupt
    with pytest.raises(ValueError), atomic_directory(tmp_path / "new" / "deep") as staged:
        (staged / "half").touch()
        raise ValueError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("old.txt", "old")]


def test_a_finished_output_joins_what_was_there(tmp_path):
    (tmp_path / "mine.txt").touch()
    with atomic_directory(tmp_path) as staged:
        (staged / "result.txt").touch()
        assert not (tmp_path / "result.txt").exists()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["mine.txt", "result.txt"]
