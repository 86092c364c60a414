import pytest

from rail_bev_ros.errors import InputError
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
