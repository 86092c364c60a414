import pytest

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.parameter_files import parameter_file_text
from rail_bev_ros.onboard.settings import OnboardSettings, load_settings
from rail_bev_ros.parameters import flatten
from rail_bev_ros.resources import shipped


@pytest.mark.parametrize(
    "text",
    [
        "/**:\n  ros__parameters:\n    use_sim_time: true\n    lidar:\n      pose: [0, 0, 2, 0, 1e-2, 0]\n",
        "rail:\n  onboard:\n    ros__parameters:\n      lidar.pose: [0.0, 0.0, 2.0, 0.0, 0.01, 0.0]\n",
        "lidar:\n  pose: [0, 0, 2, 0, 0.01, 0]\ntrain:\n  # reaction_s: 3\nlidar:\n  deskew: false\nmodel:\n",
        "\ufefflidar: {pose: [0, 0, 2, 0, 0.01, 0]}\r\nnode: {anything: 1}\r\n",
    ],
)
def test_parameter_files_as_people_write_them(tmp_path, text):
    (tmp_path / "train.yaml").write_text(text, "utf-8")
    settings = load_settings(tmp_path / "train.yaml", {"device": "cpu", "lidar.pose": None})
    assert (settings.lidar.pose, settings.device) == ((0, 0, 2, 0, 0.01, 0), "cpu")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clearance: {min_hieght_m: 0.3}", "did you mean clearance.min_height_m"),
        ("clearance: {gauge_m: 1435}", "outside 0.5 to 2"),
        ("clearance: {gauge_m: .nan}", "finite number"),
        ("clearance: {profile: G9}", "expected G2, GC or custom"),
        ("clearance: {profile: custom, custom_profile: [1200, 100, 1200, 4000]}", "metres"),
        ("lidar: {pose: [0, 0, 2]}", "6 numbers"),
        ("lidar: {pose: [0, 0, 2, 0, 0, 90]}", "radians"),
        ("lidar: {deskew: 3}", "true or false"),
        ("lidar: {extra_topics: /a}", "a list"),
        ("train: {body_boxes: [0, 1, -1, 1, 0, 1]}", "minima"),
        ("train:\n  front_offset_m:\n", "front_offset_m: expected a finite number"),
        ("lidar:\n  pose:\n", "lidar.pose: expected a list"),
        ("train: {reaction_s: 3}\ntrain.reaction_s: 1", "train.reaction_s is given twice, as 3 and 1"),
        ("", "empty"),
        ("&loop {lidar: *loop}", "not valid YAML"),
        ("lidar: [", "not valid YAML"),
        ("train:\n\treaction_s: 3", r"line 2, '\\treaction_s: 3'"),
        ("model:\xa0a.pt\ndevice: cpu", "not valid YAML at line 2"),
        ("train: {reaction_s: yes}", "train.reaction_s: expected no true or false"),
        ("train:\n  reaction_s: 2,5", "train.reaction_s: expected a finite number, got '2,5'"),
        ("just words", "names with values"),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "train.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"^\S*train\.yaml: .*{cause}.*$"):
        load_settings(tmp_path / "train.yaml")


def test_written_settings_read_back(tmp_path):
    settings = load_settings(None, {"lidar.extra_topics": ["/a"], "lidar.extra_poses": [1, 2, 3, 0, 0, 0]})
    (tmp_path / "saved.yaml").write_text(parameter_file_text(flatten(settings)))
    assert load_settings(tmp_path / "saved.yaml") == settings
    assert settings.lidar.mount(0) is None
    assert settings.lidar.mount(1)[:3, 3].tolist() == [1, 2, 3]


def test_the_shipped_file_names_every_setting_at_its_default():
    path = shipped("config/onboard.yaml")
    assert load_settings(path) == OnboardSettings()
    assert [
        name for name in flatten(OnboardSettings()) if f"{name.split('.')[-1]}:" not in path.read_text()
    ] == []
    assert len(load_settings(shipped("config/rig_three_lidars.yaml")).lidar.extra_topics) == 2
