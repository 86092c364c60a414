"""The examples in the docs: run on small inputs, loaded by the real readers, or at least parsed."""

import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml
from doc_inputs import write_inputs
from typer.main import get_command
from typer.testing import CliRunner

from rail_bev_ros.bev import detector
from rail_bev_ros.cli.main import app
from rail_bev_ros.io.calibration import read_calibration
from rail_bev_ros.onboard.settings import load_settings
from rail_bev_ros.sources.ground_truth import read_ground_truth
from rail_bev_ros.sources.surveys.class_tables import read_class_table

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += sorted(ROOT.glob("models/*.md"))
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
SHELL = ("bash", "console")

# Options added to the commands that match, to make them quick. The last value of an option counts.
BUDGETS = {
    r"^train bev \w": "--steps 1 --batch-size 1 --workers 0 --simulated-share 0 --stages fusion",
    r"^train dla": "--steps 1 --workers 1 --set crops.points=500 --set crops.per_batch=2",
    r"--preset large": "--set network.depths=[1,1,1,1] --set network.widths=[16,16,32,32]",
    r"^detect (OSDaR23|velodyne|my_bag)": "--no-render",
    r"^evaluate OSDaR23": "--frames 1",
    r"^simulate run": "--frames 1 --image-scale 0",
    r"^simulate survey": "--length 20 --density 50",
}
# Only parsed: what needs ROS or a cluster, and what simulates or times for long whatever its options.
PARSED_ONLY = re.compile(r"^(replay|demo|bench|evaluate simulated|train \w+ --)|--ray")


def each_page(*languages):
    pages = [page for page in PAGES if not languages or blocks(page, *languages)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def blocks(page, *languages):
    return [(kind, text) for kind, text in FENCE.findall(page.read_text()) if kind in languages]


def prose(page):
    return FENCE.sub("", page.read_text())


def commands(kind, text):
    """The words of each command in a shell block. In a `console` block, lines with no prompt are output."""
    lines = text.replace("\\\n", " ").splitlines()
    if kind == "console":
        lines = [line[2:] for line in lines if line.startswith("$ ")]
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def rail_bev_arguments(words):
    """What follows `rail-bev`, or `torchrun ... -m rail_bev_ros`. None for any other program."""
    if Path(words[0]).name == "rail-bev":
        return words[1:]
    return words[words.index("rail_bev_ros") + 1 :] if words[0] == "torchrun" else None


def find_command(arguments):
    command = get_command(app)
    while arguments and not arguments[0].startswith("-") and hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def run(arguments):
    line = " ".join(arguments)
    if PARSED_ONLY.search(line):
        command, rest = find_command(arguments)
        command.make_context(line, rest)
        return
    budget = [word for pattern, more in BUDGETS.items() if re.search(pattern, line) for word in more.split()]
    result = CliRunner().invoke(app, arguments + budget, catch_exceptions=False)
    assert result.exit_code == 0, f"rail-bev {line}\n{result.output}"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    write_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        # Loading and tuning the shipped model again for each command would take most of the time.
        patch.setattr(detector, "load_for_inference", cache(detector.load_for_inference))
        yield folder


@each_page("python", *SHELL)
def test_a_page_s_examples_run_in_order(page, inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "work"))
    names = {}
    for kind, text in blocks(page, "python", *SHELL):
        if kind == "python":
            exec(compile(text, page.name, "exec"), names)
            continue
        for arguments in filter(None, map(rail_bev_arguments, commands(kind, text))):
            run(arguments)


@each_page("bash")
def test_other_shell_lines_are_well_formed_and_name_what_exists(page):
    """These install software or use the network, so they are not run."""
    for kind, text in blocks(page, "bash"):
        subprocess.run(["bash", "-n"], input=text, text=True, check=True)
        for words in commands(kind, text):
            match words:
                case ["make", target, *_]:
                    assert f"\n{target}:" in (ROOT / "Makefile").read_text()
                case ["ros2", "launch", "rail_bev_ros", name, *_]:
                    assert (ROOT / "launch" / name).is_file()


@each_page()
def test_commands_in_running_text_have_real_options(page):
    """They may be incomplete, or hold placeholders such as `DIR`."""
    for line in re.findall(r"`rail-bev\s([^`]+)`", prose(page)):
        command, rest = find_command(line.split())
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        assert set(re.findall(r"--[\w-]+", " ".join(rest))) <= known | {"--help"}, line


@each_page("yaml", "json")
def test_example_files_load(page, tmp_path):
    for kind, text in blocks(page, "yaml", "json"):
        path = tmp_path / f"example.{kind}"
        path.write_text(text.replace("\n", "") if kind == "json" else text)
        if kind == "json":
            assert read_ground_truth(path)
        elif "camera_matrix" in yaml.safe_load(text):
            read_calibration(path)
        elif "classes" in yaml.safe_load(text):
            read_class_table(path)
        else:
            nodes = [key for key in yaml.safe_load(text) if key.startswith("/") and "*" not in key]
            assert all(load_settings(path, node=node) != load_settings() for node in nodes or [None])


@each_page()
def test_every_block_is_of_a_kind_that_is_checked(page):
    kinds = {kind for kind, _ in FENCE.findall(page.read_text())}
    assert kinds <= {"python", "yaml", "json", "mermaid", "text", *SHELL}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.+)$", prose(target), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}, link
