import pytest

rclpy = pytest.importorskip("rclpy")

from rail_bev_ros.io.parameter_files import read_parameter_file  # noqa: E402

SECTIONS = ["onboard", "/a/*", "/**", "/*/onboard", "a/b/onboard", "/**/onboard", "/a/**", "/*", "/**/b/*"]


@pytest.mark.parametrize("namespace", ["/", "/a", "/a/b", "/c"])
@pytest.mark.parametrize("sections", [SECTIONS, SECTIONS[::-1]])
def test_config_takes_the_sections_that_params_file_takes(ros, tmp_path, sections, namespace):
    file = tmp_path / "train.yaml"
    file.write_text(
        "".join(
            f"{name}: {{ros__parameters: {{p.last: {i}, p.n{i}: 1}}}}\n" for i, name in enumerate(sections)
        )
    )
    node = rclpy.create_node(
        "onboard",
        namespace=namespace,
        cli_args=["--ros-args", "--params-file", str(file)],
        automatically_declare_parameters_from_overrides=True,
    )
    by_ros = {f"p.{name}": parameter.value for name, parameter in node.get_parameters_by_prefix("p").items()}
    assert read_parameter_file(file, node.get_fully_qualified_name()) == by_ros
    node.destroy_node()
