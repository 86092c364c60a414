import re

import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.parameter_files import with_numbers
from rail_bev_ros.nodes.onboard.settings import load_node_settings
from rail_bev_ros.onboard.settings import choose_node, load_settings

TWO_ENDS = """
/**:
  ros__parameters:
    train: {reaction_s: 3.0, braking_mps2: 0.8}
/front/onboard:
  ros__parameters:
    train.reaction_s: 4.0
    node.train_frame: cab_a
rear:
  onboard:
    ros__parameters:
      train.braking_mps2: 0.5
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "train.yaml").write_text(TWO_ENDS)
    return tmp_path / "train.yaml"


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ("/front/onboard", (4, 0.8, "cab_a")),
        ("/rear/onboard", (3, 0.5, "base_link")),
        ("/b", (3, 0.8, "base_link")),
    ],
)
def test_each_node_gets_its_own_sections(file, node, expected):
    settings, own = load_node_settings({"config": str(file)}, node)
    assert (settings.train.reaction_s, settings.train.braking_mps2, own.node.train_frame) == expected


def test_a_node_with_no_section_does_not_start_on_the_defaults(file):
    file.write_text("onboard: {ros__parameters: {train.reaction_s: 4}}")
    with pytest.raises(InputError, match="no section for /front/onboard, only for /onboard"):
        load_node_settings({"config": str(file)}, "/front/onboard")


def test_a_command_that_cannot_choose_says_how(file):
    with pytest.raises(InputError, match="/front/onboard, /rear/onboard; choose one with --node"):
        load_settings(file)
    with pytest.raises(InputError, match="no section for /front, only for"):
        choose_node(file, "front")
    assert load_settings(file, node=choose_node(file, "rear/onboard")).train.braking_mps2 == 0.5


@pytest.mark.parametrize("name", ["onboard", "/**/onboard", "/cab/watch", "/**"])
def test_the_sections_of_other_programs_are_passed_over(file, name):
    file.write_text(
        f"{name}: {{ros__parameters: {{device: cpu}}}}\n"
        "segmentation: {ros__parameters: {device: cuda, margin_m: 0.3}}\n"
        "driver: {ros__parameters: {rpm: 600}}\n"
    )
    assert load_settings(file).device == "cpu"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("node", "edit"),  # What goes is in <>, and what comes in «».
    [
        ("/**", "# Zürich\nlidar:\n    pose:  [ <0>«1.5»,<0.00>«-2.0» ]   # mine\n\nmodel: 'a'\n"),
        ("/**", "lidar.pose:\n- <0>«1.5»  # x\n- <7>«-2.0»\n# end\n"),
        ("/**", "lidar.pose: <[]>«[1.5, -2.0]»\n"),
        ("/**", "lidar:\n   deskew: no # why«\n   pose: [1.5, -2.0]»\n\n# brakes\ntrain: {reaction_s: 3}"),
        ("/**", "lidar: {«pose: [1.5, -2.0], »deskew: no}\n"),
        ("/**", "train:\n  body_boxes:\n  - 1«\nlidar.pose: [1.5, -2.0]»"),
        ("/**", "# nothing yet\n«\n/**:\n  ros__parameters:\n    lidar.pose: [1.5, -2.0]\n»"),
        (
            "/b",
            "/**:\n ros__parameters:\n  lidar.pose: [0, 0]\nb:\n ros__parameters:\n  model: m«\n"
            "  lidar.pose: [1.5, -2.0]»\nc:\n ros__parameters:\n  lidar.pose: [3, 3]\n",
        ),
        (
            "/b",
            "/*: {ros__parameters: {model: m}}\n«\n/b:\n  ros__parameters:\n    lidar.pose: [1.5, -2.0]\n»",
        ),
    ],
)
def test_setting_the_pose_changes_no_other_byte(node, edit, newline, encoding):
    before, after = (
        re.sub(marks, "", edit, flags=re.DOTALL).replace("\n", newline).encode(encoding)
        for marks in ("«.*?»|[<>]", "<.*?>|[«»]")
    )
    assert with_numbers(before, node, "lidar.pose", [1.5, -2.0]) == after


@pytest.mark.parametrize(
    "text",
    [
        "a: {ros__parameters: {lidar.pose: &p [0], camera.pose: *p}}",
        "a: {ros__parameters: {model: m}}\n/**: {ros__parameters: {lidar.pose: [0]}}",
    ],
)
def test_a_pose_that_others_share_is_left_alone(text):
    with pytest.raises(InputError, match="cannot be set for /a alone"):
        with_numbers(text.encode(), "/a", "lidar.pose", [1.0])
