"""Every command replaces only its own files, and names the file when the disk is full."""

import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import plain_recordings
import pytest
from osdar23_layout import write_sequence
from straight_line import Oracle
from survey_fakes import FakeSegmenter, hills, write_las
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.outputs import FIGURES, claim_file
from rail_bev_ros.io.report import write_metrics
from rail_bev_ros.resources import shipped
from rail_bev_ros.sources.bags.export import export_bag
from rail_bev_ros.viz.video import write_video

TINY = "--set=network.widths=[16,16,32,32] --set=network.depths=[1,1,1,0] --set=crops.points=600"
COMMANDS = [
    "detect scan.npy --out out",
    "detect bag --out out",
    "evaluate bag --out out",
    "evaluate labelled.las --out out",
    "segment scan.npy scan2.pcd 2024 --out out",
    "map 2024 --out out",
    "convert osdar --out out",
    "convert osdar --storage sqlite3 --out out",
    "simulate run --frames 1 --image-scale 0 --out out",
    "simulate survey --length 10 --density 20 --out out",
    "export bev.pt --out out/mine.pt",
    "export dla.pt --out out/mine.pt",
    f"train dla labelled.las --steps 1 {TINY} --out out",
]


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "rail_bev_ros.bev.detector.Detector", lambda *_: Oracle(boxes=[plain_recordings.PERSON])
    )
    monkeypatch.setattr("rail_bev_ros.dla.segmenter.Segmenter", lambda *_: FakeSegmenter())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", plain_recordings.points())
    header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii\n"
    Path("scan2.pcd").write_text(f"VERSION 0.7\n{header}500 600 1\n")
    write_las(Path("2024/a.laz"), hills(500))
    write_las(Path("labelled.las"), hills(500), rail_class=np.ones(500, np.uint8))
    export_bag(plain_recordings.readings(2), Path("bag"))
    write_sequence(Path("osdar"), [(plain_recordings.frame(0), plain_recordings.LABELS)])
    for network in ("bev", "dla"):
        Path(f"{network}.pt").symlink_to(shipped(f"models/rail_{network}.pt"))


def run(command):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def contents(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def refused(command, cause="would be overwritten|already holds a recording"):
    before = contents(".")
    with pytest.raises(InputError, match=cause) as caught:
        run(command)
    assert contents(".") == before and "\n" not in str(caught.value)


@contextmanager
def room_for(size):
    """A limit on file size stands in for the disk."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_its_own_files_and_no_others(command):
    run(command)
    written = {path: data for path, data in contents().items() if "tfevents" not in path.name}
    shutil.move("out", "moved")
    shutil.copytree("moved", "out", copy_function=shutil.copyfile)
    Path("out/notes.txt").write_text("mine")
    run(command)
    assert Path("out/notes.txt").read_text() == "mine"
    for path, data in written.items():
        path.write_text("the user's own")
        refused(command)
        path.write_bytes(data)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_full_disk_names_the_file_and_spares_the_earlier_output(command):
    run(command)
    Path("out/checkpoint.pt").unlink(missing_ok=True)
    earlier = contents()
    with room_for(max(map(len, earlier.values())) // 2), pytest.raises(InputError) as caught:
        run(command)
    file, cause = str(caught.value).split(": ", 1)
    assert file.startswith("out/") and ".partial" not in file and cause.startswith("the disk is full")
    assert earlier.items() <= contents().items()


def test_a_video_cut_short_is_noticed():
    noise = np.random.default_rng(0).integers(0, 255, (30, 240, 320, 3), np.uint8)
    with (
        room_for(50_000),
        pytest.raises(InputError, match=r"^film\.mp4: the disk is full"),
        write_video(Path("film.mp4")) as add,
    ):
        list(map(add, noise))


@pytest.mark.parametrize(
    ("command", "theirs", "copy_of"),
    [
        ("segment 2024 --out 2023", "2023/a.laz", "labelled.las"),
        ("map 2024 --out 2023", "2023/a.laz", "2024/a.laz"),
        ("map bag --out 2023", "2023/bag.laz", "2024/a.laz"),
        ("segment scan.npy --out .", "scan.ply", "scan2.pcd"),
        ("simulate survey --out out", "out/tile_7.laz", "labelled.las"),
        ("export bev.pt --out mine.pt", "mine.pt", "dla.pt"),
        ("train bev --steps 1 --out models", "models/rail_bev.pt", "bev.pt"),
        ("train bev --steps 1 --out run", "run/fusion/rail_bev.pt", "bev.pt"),
        ("train dla --steps 1 --out models", "models/rail_dla.pt", "dla.pt"),
        ("detect scan.npy --out .", "settings.yaml", shipped("config/onboard.yaml")),
        ("detect scan.npy --no-render --out .", "detections.mp4", "scan.npy"),
        ("evaluate labelled.las --submission --out .", "submission.zip", "dla.pt"),
        ("bench lead --out .", "report.html", "scan.npy"),
        *(
            (f"bench {name} --out a.json", "a.json", "scan.npy")
            for name in ("dla", "map", "scale", "clearance")
        ),
    ],
)
def test_a_users_file_is_refused_before_any_work(command, theirs, copy_of, monkeypatch):
    monkeypatch.setattr("rail_bev_ros.dla.segmenter.Segmenter", None)
    Path(theirs).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(copy_of, theirs)
    refused(command, f"^{theirs}: would be overwritten")


def test_a_benchmark_knows_its_figures():
    write_metrics(Path("a.json"), {"runs": []})
    claim_file(Path("a.json"), FIGURES)


def test_one_commands_report_is_not_anothers():
    run("map 2024 --out out")
    refused("evaluate bag --out out")
    refused("detect bag --out out")


def test_what_an_earlier_run_left_goes():
    run("convert osdar --out out")
    shutil.copy("out/out.mcap", "out/other.mcap")
    run("convert osdar --storage sqlite3 --out out")
    assert sorted(path.name for path in contents()) == ["metadata.yaml", "other.mcap", "out.db3"]


@pytest.mark.parametrize("first", ["map 2023", "segment 2023", "map 2022 2023"])
def test_a_folder_holds_one_map(first):
    for year in ("2022", "2023"):
        write_las(Path(year, "b.laz"), hills(500))
    run(f"{first} --out out")
    refused("map 2024 --out out", "b.laz: is no part of this map")


def test_an_old_tile_does_not_stand_in_for_one_that_cannot_be_read():
    write_las(Path("2024/b.laz"), hills(500))
    run("map 2024 --out out")
    Path("2024/b.laz").write_text("damaged")
    refused("map 2024 --out out", "2024/b.laz: .*out/b.laz would stay")


def test_a_map_may_grow_and_be_made_again_from_its_own_clouds():
    write_las(Path("more/b.laz"), hills(500))
    for command in ("segment 2024", "map 2024", "map 2024 more", "map out --keep-classes"):
        run(f"{command} --out out")


@pytest.mark.parametrize("name", ["m.onnx", "m.ONNX", "m.pt2", "m.engine", "m.safetensors", "m"])
def test_export_refuses_a_format_that_it_cannot_write(name):
    refused(f"export bev.pt --out {name}", "cannot write this format")
