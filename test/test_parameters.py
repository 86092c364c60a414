import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.errors import InputError
from rail_bev_ros.mapping.settings import MapSettings, SegmentSettings
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.parameters import override
from tools.write_settings import TABLES, current_texts


@pytest.mark.parametrize(
    ("make", "line"),
    [
        (lambda: MapSettings(margin_m=30), "margin_m: 30 is outside 0 to 3"),
        (lambda: MapSettings(margin=0.3), "margin: no such parameter; did you mean margin_m?"),
        (lambda: MapSettings(max_range_m=float("nan")), "max_range_m: expected a finite number, got nan"),
        (lambda: MapSettings(lidar_pose=[0, "up"]), "lidar_pose: expected a finite number, got 'up'"),
        (lambda: MapSettings(margin_m=True), "margin_m: expected no true or false here"),
        (lambda: SegmentSettings(None, 0), "device: expected text, got 0"),
        (
            lambda: replace(SegmentSettings(), tile_points=5),
            "tile_points: 5 is too low; expected 1000 or more",
        ),
        (
            lambda: override(MapSettings(), {"segment.tile_points": 1500.5}),
            "segment.tile_points: expected a whole number, got 1500.5",
        ),
    ],
)
def test_a_bad_value_is_one_line_that_names_the_setting(make, line):
    with pytest.raises(InputError) as caught:
        make()
    assert str(caught.value) == line


def test_values_take_the_type_of_their_setting():
    changes = {"lidar.pose": np.ones(6, np.float32), "lidar.max_points": 1e6, "model": Path("a.pt")}
    settings = load_settings(None, changes)
    assert (
        repr((settings.lidar.pose[0], settings.lidar.max_points, settings.model)) == "(1.0, 1000000, 'a.pt')"
    )
    assert SegmentSettings("a.pt").model == Path("a.pt")
    assert {settings} == {pickle.loads(pickle.dumps(settings))}


def test_the_reference_page_and_the_shipped_file_are_current():
    assert all(setting.doc for settings in TABLES.values() for setting in settings)
    for path, text in current_texts().items():
        assert path.read_text("utf-8") == text, "run: python tools/write_settings.py"


def test_an_option_shows_its_settings_description_range_and_default():
    shown = CliRunner().invoke(app, ["map", "--help"], env={"COLUMNS": "300"}).output
    words = " ".join(shown.replace("│", " ").split())
    assert "Metres by which to widen the profile. Range: 0 to 3. [default: (0.5)]" in words


def test_help_loads_no_heavy_library():
    script = "import sys, rail_bev_ros.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "numba", "scipy", "cv2", "pyarrow"} & set(loaded.split())
