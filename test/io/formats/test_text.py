import numpy as np
import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.clouds import read_cloud

ROWS = ["1.5 -2.25 0.125 7", "4 5.5 6 200", "-7.75 8 9 0"]
TABLE = np.loadtxt(ROWS)


def read(tmp_path, text, name="a.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return read_cloud(tmp_path / name)


def numbered(delimiter=" "):
    return "".join(f"{100 + index} {row}\n" for index, row in enumerate(ROWS)).replace(" ", delimiter)


def rows(delimiter=" ", decimal=".", end="\n"):
    return "".join(row.replace(" ", delimiter).replace(".", decimal) + end for row in ROWS)


@pytest.mark.parametrize(
    "text",
    [
        rows("\t"),
        rows(", "),
        rows(" ", ","),
        "x,y,z,intensity\nm,m,m,-\n" + rows(",") + "# end\n",
        "\ufeff" + rows(end="\r"),
        "".join('"' + row.replace(".", ",").replace(" ", '","') + '"\n' for row in ROWS),
        "\ufeffX;Y;Z;Intensity\r\n" + rows(";", ",", "\r\n") + ";;;\r\n",
        "//X,Y,Z,Scalar_Intensity\n3\n" + rows(","),
        "3\n" + rows(),
        "Line 12, north, 2024\n\n# x y z intensity\n" + rows(end="\n\n"),
        '"Easting [m]","Northing (m)",Height,Intensity,\n' + rows(",", end=",\n"),
        "ID E N H Intensity\n" + numbered(),
        "time px py pz i\n" + numbered(),
        "# t pos_x pos_y pos_z reflectance\n" + numbered(","),
        "Punkt;Rechtswert;Hochwert;Höhe;Intensity\n" + numbered(";"),
        "Point ID,X_m,Y_m,Z (m),Intensity [dB]\n" + numbered(","),
        "N E Elev i\n" + "".join(f"{y} {x} {z} {i}\n" for x, y, z, i in map(str.split, ROWS)),
        "Survey of the north line\n" + rows("   ", end="  \n"),
        "# exported by the scanner\n" + rows(end=" \n"),
        "x,y,z,i\n" + rows(",").replace("\n", "\nx,y,z,i\n", 1),
        rows(end=" # checked\n").replace("-", "\u2212"),
        "name,intensity,z,y,x\n" + "".join(f"p,{','.join(row.split()[::-1])}\n" for row in ROWS),
        ",x,y,z,intensity\n" + "".join(f"{i},{row.replace(' ', ',')}\n" for i, row in enumerate(ROWS)),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    cloud = read_cloud(tmp_path / "a.csv")
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.intensity]), TABLE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("1 2 oops 4\n" + rows(), "line 1: 'oops' is not a number"),
        ("x,y,z,i\n#VALUE!,2,3,4\n" + rows(","), "line 2: '#VALUE!' is not a number"),
        ("x,y,z,i\nmm,mm,mm,-\n" + rows(","), "not in metres"),
        ("x_mm y_mm z_mm i\n" + rows(), "not in metres"),
        ("Xcm,Ycm,Zcm,i\n" + rows(","), "not in metres"),
        ("E (US ft),N (US ft),H (US ft),i\n" + rows(","), "not in metres"),
        ("Units: millimetres\nx y z i\n" + rows(), "not in metres"),
        ("a b c d\n" + rows(), "does not name the columns x, y and z"),
        ("# range azimuth elevation signal\n" + rows(), "does not name the columns x, y and z"),
        ("t nx ny nz\n" + rows(), "does not name the columns x, y and z"),
        ("Pt No Foo Bar Baz\n" + rows(), "does not name the columns x, y and z"),
        ("Point ID East North Level\n" + rows(), "header names 5"),
        ("E N height elevation\n" + rows(), "both height and elevation"),
        ("x y z\n" + rows(), "line 2 has 4 values where the header names 3"),
        (numbered(), "first column looks like point numbers"),
        ("P1,1.5,2,3\nP2,4,5,6\n", "'P1' is not a number; add a header"),
        ("0,1,2,3\n" + rows(","), "only numbers the columns"),
        (rows(",") + "1,,3,4\n", "line 4: y is blank"),
        (rows() + "1 2 3.\n", "line 4 has 3 values"),
        (rows() + "17\n", "line 4 declares 17 points but 0 follow"),
        (rows("\t") + "1,234\t2\t3\t4\n", "line 1: '1.5' is not a number with a decimal comma"),
        ('x,y,z,code\n1,2,3,"a\n4,5,6,b\n', "line 2 opens a quotation mark"),
        ("id,x,y,z\nA,1,2,3\nB,4,5,6\nTotal,5,7,9\n", "line 4 is a spreadsheet's 'Total'"),
        (rows(",") + '1,2,3,"1,458"\n', "line 4: '1,458' is not a number"),
        ("x;y;z\n512 031,8;5 403 005,3;310,1\n", "line 2: '512 031,8' is not a number"),
        ("No. 1 East North Height\n" + rows(), "header names 5"),
        ("Point E N H in m\n" + rows(","), "header names 6"),
        ("# Pt Foo Bar Baz\n# exported today\n" + rows(), "does not name the columns"),
        ("# Pt No Foo Bar Baz\n" + rows(), "does not name the columns"),
        ("just a note\n", "no row of x, y, z"),
        (rows() + "1 2\n", "line 4 has 2 values"),
        (rows(",") + "1,2,oops,4\n", "line 4: 'oops' is not a number"),
        ("lat,lon,alt,i\n" + rows(","), "does not name the columns x, y and z"),
        ("lat lon alt i\n" + rows(), "does not name the columns x, y and z"),
        ("x [mm],y [mm],z [mm],i\n" + rows(","), "not in metres"),
        ("x;y;z\n1.234,5;2.000,1;3\n", "line 2"),
    ],
)
def test_unclear_text_is_refused(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text, "utf-8")
    with pytest.raises(InputError, match=cause):
        read_cloud(tmp_path / "a.txt")


@pytest.mark.parametrize("gap", [" ", "  "])
@pytest.mark.parametrize("style", ["%.3f", "%r", "%.18e", "%.9f", "%+g", "%.25f"])
def test_numbers_are_rounded_as_python_does(tmp_path, style, gap):
    rng = np.random.default_rng(0)
    values = [*(rng.normal(size=2996) * 10 ** rng.uniform(0, 9, 2996)).tolist(), np.nan, 0, -0.5, 1e9]
    words = [style % value for value in values]
    cloud = read(tmp_path, "\n".join(gap.join(words[at : at + 3]) for at in range(0, 3000, 3)))
    np.testing.assert_array_equal(cloud.xyz.ravel(), list(map(float, words)))


@pytest.mark.parametrize(
    "row", ["1,2", "1,2,3,4", "1,,2,3", "1,2,3x", "1,2,3.4.5", "1,2 3", "1,2,-", "1,2,3e", "1,2,3-4"]
)
def test_a_damaged_row_is_named(tmp_path, row):
    with pytest.raises(InputError, match="line 2"):
        read(tmp_path, f"1,2,3\n{row}\n4,5,6")


@pytest.mark.parametrize("codes", [("", "RAIL", "12"), ("7", "", "mast #3"), ("Brücke", "7", "")])
@pytest.mark.parametrize("header", ["", "x,y,z,i,code\n"])
@pytest.mark.parametrize("end", ["", ","])
def test_blank_and_mixed_codes_are_kept(tmp_path, header, codes, end):
    lines = [f"{row.replace(' ', ',')},{code}".rstrip(end) for row, code in zip(ROWS, codes, strict=True)]
    cloud = read(tmp_path, header + "\n".join(lines))
    assert cloud.fields.tolist() == [(*row, code) for row, code in zip(TABLE, codes, strict=True)]


def test_a_blank_among_numbers_is_nan_and_quotes_hold_a_delimiter(tmp_path):
    fields = read(tmp_path, 'x,y,z,code,note\n1,2,3,,"left, worn"\n4,5,6,10,5" pipe\n').fields
    np.testing.assert_array_equal(fields["code"], [np.nan, 10])
    assert fields["note"].tolist() == ["left, worn", '5" pipe']


def test_words_in_a_fourth_column_are_not_intensity(tmp_path):
    cloud = read(tmp_path, "1.5 2 3\n4 5 6 RAIL\n7 8 9 10\n")
    assert cloud.intensity is None and cloud.fields["column_4"].tolist() == ["", "RAIL", "10"]


def test_a_pts_file_of_several_scans(tmp_path):
    cloud = read(tmp_path, "3\n" + rows() + "0\n1\n1 2 3 -50 255 128 0\n3\n" + rows(), "a.pts")
    expected = np.vstack([TABLE, [1, 2, 3, -50], TABLE])
    np.testing.assert_array_equal(np.column_stack([cloud.xyz, cloud.intensity]), expected)
    assert cloud.fields["column_6"][3] == 128


@pytest.mark.parametrize("text", ["4\n" + rows(), "3\n" + rows() + "4\n" + rows()])
def test_a_pts_file_cut_short_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="declares 4 points but 3 follow"):
        read(tmp_path, text, "a.pts")


def test_a_long_file_with_one_late_word_keeps_every_row(tmp_path):
    table = np.random.default_rng(0).random((150_000, 3)).round(4)
    lines = [f"{x},{y},{z},1" for x, y, z in table.tolist()]
    cloud = read(tmp_path, "x,y,z,code\n" + "\n".join(lines) + "a")
    np.testing.assert_array_equal(cloud.xyz, table)
    assert cloud.fields["code"][[0, -1]].tolist() == ["1", "1a"]


@pytest.mark.parametrize("body", ["1 2 3 4 5 {}\n", "\n 1\t2  3 4 5 {} \r\n\0\0"])
def test_an_ascii_pcd_keeps_its_arrays_and_long_integers(tmp_path, body):
    header = "FIELDS x y z n t\nSIZE 4 4 4 1 8\nTYPE F F F U U\nCOUNT 1 1 1 2 1\nWIDTH 1\nDATA ascii\n"
    fields = read(tmp_path, header + body.format(2**63 + 1), "a.pcd").fields
    assert fields["n"].tolist() == [[4, 5]] and fields["t"].tolist() == [2**63 + 1]
    with pytest.raises(InputError, match="line 7 has 5 values where the header declares 6"):
        read(tmp_path, header + "1 2 3 4 5\n", "a.pcd")
