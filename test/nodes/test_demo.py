import json
import subprocess
import sys
from pathlib import Path

import cv2
import pytest

from rail_bev_ros.io.outputs import DEMO, claim_folder


def test_the_demo_films_the_person_that_the_node_found(ros, tmp_path):
    command = [sys.executable, "-m", "rail_bev_ros", "demo", "--frames", "3", "--person", "32"]
    command += ["--out", str(tmp_path)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed == (tmp_path / "summary.txt").read_text() and "3 with the camera: 3 blocked" in printed
    results = [json.loads(line) for line in (tmp_path / "frames.jsonl").read_text().splitlines()]
    assert [result["status"]["clear_m"] for result in results] == pytest.approx([32, 29.6, 27.2], abs=1)
    assert [result["status"]["level"] for result in results] == ["warning", "brake", "brake"]
    assert printed.startswith("Simulated") and "The brakes act from 1.2 s" in printed
    assert "The frames ran out with the train at 43 km/h" in printed
    assert cv2.VideoCapture(str(tmp_path / "demo.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 3
    assert cv2.imread(str(tmp_path / "demo.jpg")).std() > 20
    assert set(claim_folder(tmp_path, DEMO)) == set(filter(Path.is_file, tmp_path.rglob("*"))), (
        "it can run again"
    )
