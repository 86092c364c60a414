"""The command with a real (tiny, untrained) network: killed and resumed, and spread over a local Ray."""

import os
import signal
import socket
import subprocess
import sys
import tempfile

import psutil
import pytest
import torch
from survey_fakes import UTM, hills, write_las
from typer.testing import CliRunner

from rail_bev_ros.cli.main import app
from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.model_file import save_model
from rail_bev_ros.dla.settings import PRESETS, RAIL_CLASSES
from rail_bev_ros.errors import InputError
from rail_bev_ros.mapping.segment import segment_files
from rail_bev_ros.mapping.settings import SegmentSettings

TILE_POINTS = 1500
KILLED_MIDWAY = """
import os, signal, sys
from pathlib import Path
from rail_bev_ros.mapping.segment import SegmentSettings, segment_files

def progress(stage, fraction):
    if stage == "Segmenting" and fraction > 0.4:
        os.kill(os.getpid(), signal.SIGKILL)

cloud, model, out = map(Path, sys.argv[1:4])
segment_files([cloud], out, SegmentSettings(model, "cpu", None, int(sys.argv[4])), progress)
"""


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A cloud, a model, and the output of one undisturbed process."""
    folder = tmp_path_factory.mktemp("job")
    torch.manual_seed(0)
    save_model(model := folder / "model.pt", RailDlaNet(PRESETS["compact"], RAIL_CLASSES))
    cloud = write_las(folder / "line.laz", hills(8000, 200) + UTM)
    [output] = segment_files(
        [cloud], folder / "out", SegmentSettings(model, "cpu", None, TILE_POINTS)
    ).outputs
    return cloud, model, output.read_bytes()


def test_a_killed_job_resumes_to_the_same_output(tmp_path, job):
    cloud, model, expected = job
    command = [sys.executable, "-c", KILLED_MIDWAY, cloud, model, tmp_path, str(TILE_POINTS)]
    assert subprocess.run(command).returncode == -signal.SIGKILL
    [labels] = tmp_path.glob(".*/*.labels")
    assert 0.3 < labels.read_bytes()[1::2].count(0) / 8000 < 0.6 and not list(tmp_path.glob("*.laz"))
    options = ["--out", tmp_path, "--model", model, "--device", "cpu", "--tile-points", TILE_POINTS]
    result = CliRunner().invoke(
        app, list(map(str, ["segment", cloud, cloud.with_name("lost.las"), *options]))
    )
    assert (
        result.exit_code == 1
        and "lost.las: No such file" in result.stderr
        and "8,000 points" in result.stdout
    )
    assert (tmp_path / cloud.name).read_bytes() == expected


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path, job, monkeypatch):
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # read when Ray is imported; see `cluster`
    pytest.importorskip("ray")
    with socket.socket() as deaf, pytest.raises(InputError, match="no Ray cluster answers"):
        deaf.bind(("127.0.0.1", 0))
        segment_files([job[0]], tmp_path, SegmentSettings(job[1], ray=f"127.0.0.1:{deaf.getsockname()[1]}"))


@pytest.fixture
def cluster(monkeypatch):
    """Ray's address, on loopback and reporting nothing."""
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # despite its name: bind to loopback only
    ray = pytest.importorskip("ray")
    # Even with reporting off, the head's API server asks the cloud providers' metadata addresses who it is.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        options = {"include_dashboard": False, "object_store_memory": 100_000_000, "_temp_dir": folder}
        context = ray.init("local", num_cpus=1, num_gpus=0, _node_ip_address="127.0.0.1", **options)
        try:
            yield context.address_info["address"]
        finally:
            ray.shutdown()


def test_ray_gives_the_same_output_though_a_worker_dies(tmp_path, job, cluster):
    cloud, model, expected = job
    assert cluster.startswith("127.0.0.1:")
    killed = []

    def kill_a_worker(stage, fraction):
        if stage == "Segmenting" and fraction > 0.3 and not killed:
            ours = psutil.Process().children(recursive=True)
            killed.extend(child.pid for child in ours if child.name() in ("ray::_on_worker", "ray::IDLE"))
            for pid in killed:
                os.kill(pid, signal.SIGKILL)

    settings = SegmentSettings(model, "cpu", cluster, TILE_POINTS)
    [output] = segment_files([cloud], tmp_path, settings, kill_a_worker).outputs
    assert killed and output.read_bytes() == expected
