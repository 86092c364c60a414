"""Write config/onboard.yaml, and the tables of docs/settings.md, from the settings' definitions."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path

from rail_bev_ros.io.parameter_files import yaml_value
from rail_bev_ros.mapping.settings import MapSettings
from rail_bev_ros.nodes.onboard.settings import NodeOnly
from rail_bev_ros.nodes.segmentation.job_queue import Places, Request
from rail_bev_ros.onboard.settings import OnboardSettings
from rail_bev_ros.parameters import Parameter, parameters
from rail_bev_ros.sources.simulated.settings import RunSettings
from rail_bev_ros.training.dla.task import Recipe

ROOT = Path(__file__).parents[1]
# By their headings in the page.
TABLES = {
    "Onboard pipeline": list(parameters(OnboardSettings)),
    "Onboard node": list(parameters(NodeOnly)),
    "Segmenting and mapping": list(Request(Places(), MapSettings()).parameters()),
    "Simulated run": list(parameters(RunSettings)),
    "Training RailDLA-Net": list(parameters(Recipe)),
}
HEADER = """\
# Every setting of the onboard pipeline, at its default. The node and `rail-bev detect --config` read the same
# file. Copy it, and keep only what you change. Lengths are metres and angles radians, in the train frame.
# ROS cannot read an empty list, so lists are shown as examples; write all of a list's numbers with a point.
/**:
  ros__parameters:"""


def current_texts() -> dict[Path, str]:
    page = ROOT / "docs/settings.md"
    text = page.read_text("utf-8")
    for heading, settings in TABLES.items():
        found = re.search(rf"^## {heading}\n(?:[^|\n].*\n|\n)*((?:\|.*\n)+)", text, re.MULTILINE)
        text = text[: found.start(1)] + table(settings) + text[found.end(1) :]
    return {page: text, ROOT / "config/onboard.yaml": parameter_file(parameters(OnboardSettings))}


def table(settings: Iterable[Parameter]) -> str:
    rows = ["| Setting | Default | Range | Meaning |", "|---|---|---|---|"]
    for setting in settings:
        default = "" if setting.value in (None, "", ()) else f"`{yaml_value(setting.value)}`"
        rows.append(f"| `{setting.name}` | {default} | {setting.limits} | {setting.doc} |")
    return "\n".join(rows) + "\n"


def parameter_file(settings: Iterable[Parameter]) -> str:
    lines = [HEADER]
    for group, members in groupby(settings, lambda setting: setting.name.rpartition(".")[0]):
        lines += ["", f"    {group}:"] if group else []
        indent = " " * (6 if group else 4)
        for setting in members:
            name, unset = setting.name.rpartition(".")[2], setting.value == ()
            value = yaml_value(setting.field.examples[0] if unset else setting.value)
            lines += [f"{indent}# {setting.doc}", f"{indent}{'# ' * unset}{name}: {value}"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path, text in current_texts().items():
        path.write_text(text, "utf-8")
