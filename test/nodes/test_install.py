"""The three ways to install, each outside the checkout, with the shipped weights."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import xml.etree.ElementTree as ET
from importlib import metadata
from pathlib import Path

import laspy
import numpy as np
import pytest
from packaging.requirements import Requirement
from survey_fakes import Site, centre_line

ROOT = Path(__file__).resolve().parents[2]
SITE = Path(sysconfig.get_path("purelib")).relative_to(sys.prefix)
CLEAN = {name: value for name, value in os.environ.items() if name in ("PATH", "HOME", "OMP_NUM_THREADS")}


def run(*command, cwd, env=CLEAN):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a fresh clone would have it."""
    copy = tmp_path_factory.mktemp("source") / "rail_bev_ros"
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text().split()]
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", *ignored))
    run("git", "init", cwd=copy)
    run("git", "add", ".", cwd=copy)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Copy", cwd=copy)
    return copy


def dependencies(name, extras=frozenset(), seen=None):
    """The installed distributions that a package's metadata asks for, and theirs in turn."""
    seen = {} if seen is None else seen
    for needed in map(Requirement, metadata.requires(name) or []):
        wanted = not needed.marker or any(needed.marker.evaluate({"extra": e}) for e in ("", *extras))
        if wanted and (key := (needed.name, frozenset(needed.extras))) not in seen:
            seen[key] = metadata.distribution(needed.name)
            dependencies(*key, seen)
    return seen.values()


def install(what, folder):
    """A new environment with links to the declared dependencies and nothing else: no ROS, no checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", folder, cwd=folder.parent)
    for dependency in dependencies("rail_bev_ros"):
        for name in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
            if not (folder / SITE / name).exists():
                (folder / SITE / name).symlink_to(dependency.locate_file(name))
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python")
    run(*pip, "install", "--no-index", "--no-build-isolation", "--no-compile", what, cwd=folder.parent)
    return folder


def lend_compiled_kernels(package):
    """Numba keys its cache on the source's content, so the install need not compile everything again."""
    for cached in (ROOT / "rail_bev_ros").rglob("*.nb[ic]"):
        target = package / cached.relative_to(ROOT / "rail_bev_ros")
        target.parent.mkdir(exist_ok=True)
        shutil.copy(cached, target)


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_commands_run_with_no_ros(way, source, tmp_path):
    if way == "wheel":
        build = ("wheel", "--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", tmp_path)
        run(sys.executable, "-m", "pip", *build, shutil.copytree(source, tmp_path / "copy"), cwd=tmp_path)
    prefix = install(next(tmp_path.glob("*.whl"), f"git+{source.as_uri()}"), tmp_path / "env")
    lend_compiled_kernels(prefix / SITE / "rail_bev_ros")
    rail_bev, site = prefix / "bin/rail-bev", Site(density=40)
    site.lay(centre_line(30))
    site.save(tmp_path / "line.las")
    np.save(tmp_path / "scan.npy", site.xyz)

    run(rail_bev, "detect", "scan.npy", "--out", "detected", cwd=tmp_path)
    status = json.loads((tmp_path / "detected/frames.jsonl").read_text())["status"]
    assert status["state"] != "blocked" and "inference" not in status["reason"]
    run(rail_bev, "segment", "line.las", "--out", "segmented", cwd=tmp_path)
    classes = laspy.read(tmp_path / "segmented/line.las")["rail_class"]
    assert len(classes) == len(site.xyz) and classes.min() >= 1
    run(rail_bev, "map", "line.las", "--out", "mapped", cwd=tmp_path)
    assert {"map.gpkg", "plan.png", "report.html"} <= {path.name for path in (tmp_path / "mapped").iterdir()}

    for command in ([rail_bev, "replay", "bag"], [prefix / "bin/onboard"]):
        refused = subprocess.run(command, env=CLEAN, capture_output=True, text=True)
        assert refused.returncode == 1 and re.fullmatch(r".*needs ROS 2.*\n", refused.stderr)


def test_both_nodes_run_from_a_colcon_workspace(ros, source, tmp_path):
    pytest.importorskip("colcon_core")
    from std_srvs.srv import Trigger

    from rail_bev_ros.nodes.clients.local import Listener

    checkout = shutil.copytree(source, tmp_path / "checkout")
    (checkout / ".venv").symlink_to(sys.prefix)
    run(sys.executable, "-m", "colcon", "build", cwd=checkout, env=os.environ)
    prefix = checkout / "install/rail_bev_ros"
    lend_compiled_kernels(next(prefix.glob("lib/python*/*-packages/rail_bev_ros")))
    for name in ("launch/onboard.launch.py", "config/onboard.rviz", "../ament_index/resource_index/packages"):
        assert (prefix / "share/rail_bev_ros" / name).exists()

    def sourced(*command):
        return ["bash", "-c", 'source "$0" && exec "$@"', checkout / "install/setup.bash", *command]

    where = "from rail_bev_ros.resources import shipped; print(shipped('models/rail_bev.pt'))"
    assert run(*sourced(sys.executable, "-c", where), cwd=tmp_path, env=os.environ).startswith(str(prefix))
    assert run(*sourced("which", "rail-bev"), cwd=tmp_path, env=os.environ).startswith(str(prefix))

    np.save(tmp_path / "cloud.npy", np.random.default_rng(0).uniform(0, 10, (500, 3)))
    arguments = {
        "onboard": ["--params-file", prefix / "share/rail_bev_ros/config/onboard.yaml"],
        "segmentation": ["-p", "input:=cloud.npy", "-p", "output_dir:=out"],
    }
    nodes = [
        subprocess.Popen(sourced(prefix / "lib/rail_bev_ros" / name, "--ros-args", *rest), cwd=tmp_path)
        for name, rest in arguments.items()
    ]
    listener, segment = Listener(ros), ros.create_client(Trigger, "/segmentation/segment")

    def wait(find, what):
        listener.wait(lambda: any(node.poll() is not None for node in nodes) or find(), what)

    try:
        wait(lambda: segment.service_is_ready() and ros.count_subscribers("/onboard/input/points"), "nodes")
        time.sleep(1)
        segment.call_async(Trigger.Request())
        wait((tmp_path / "out/cloud.ply").exists, "segmented cloud")
    finally:
        for node in nodes:
            node.send_signal(signal.SIGINT)
    assert [node.wait(120) for node in nodes] == [0, 0]
    assert (tmp_path / "out/cloud.ply").exists()


def test_package_xml_names_every_ros_package_that_is_imported():
    manifest = ET.parse(ROOT / "package.xml")
    files = [*(ROOT / "rail_bev_ros").rglob("*.py"), *(ROOT / "launch").glob("*.py")]
    ros_import = r"^\s*(?:from|import) (rcl\w+|launch\w*|message_filters|\w+_(?:msgs|srvs|interfaces))\b"
    imported = {name for file in files for name in re.findall(ros_import, file.read_text(), re.MULTILINE)}
    assert "rclpy" in imported and imported <= {entry.text for entry in manifest.iter("exec_depend")}
    assert manifest.findtext("version") == metadata.version("rail_bev_ros")
