"""The options that commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from rail_bev_ros.io.outputs import FIGURES, claim_file
from rail_bev_ros.io.parameter_files import read_parameter_file
from rail_bev_ros.mapping.settings import SegmentSettings
from rail_bev_ros.onboard.settings import OnboardSettings, choose_node, load_settings
from rail_bev_ros.parameters import Settings, parameters

SENSORS, BAGS = "Sensors", "Bags"
Pose = tuple[float, float, float, float, float, float]
POSE = "X Y Z ROLL PITCH YAW"


def option_for(model: type[Settings], name: str, *flags: str, **display: Any) -> Any:
    """An option that shows a setting's description, range and default. Left at None, it changes nothing."""
    setting = next(parameter for parameter in parameters(model) if parameter.name == name)
    text = setting.doc.replace("`", "") + (f". Range: {setting.limits}." if setting.limits else ".")
    shown = ("on" if setting.value else "off") if isinstance(setting.value, bool) else str(setting.value)
    default = setting.value not in (None, "", ()) and shown
    return Option(*flags, help=text, show_default=default, **display)


def _claim_figures(path: Path | None) -> Path | None:
    if path:
        claim_file(path, FIGURES)
    return path


Out = Annotated[Path, Option(help="Folder for the results.")]
ResumableOut = Annotated[Path, Option(help="Folder for the results. Run again with the same one to resume.")]
Figures = Annotated[Path | None, Option(help="JSON file for the figures.", callback=_claim_figures)]
Model = Annotated[Path | None, option_for(SegmentSettings, "model")]
Device = Annotated[str, option_for(SegmentSettings, "device")]
# For commands whose parameter file may name the device.
DeviceOverride = Annotated[str | None, option_for(OnboardSettings, "device")]
Ray = Annotated[str | None, option_for(SegmentSettings, "ray", metavar="ADDRESS")]
TilePoints = Annotated[int | None, option_for(SegmentSettings, "tile_points")]
Config = Annotated[Path | None, Option(help="The onboard node's parameter file. Options override it.")]
Node = Annotated[
    str | None, Option(metavar="NAME", help="Whose settings to take from a parameter file for several nodes.")
]
LidarPose = Annotated[
    Pose | None, option_for(OnboardSettings, "lidar.pose", metavar=POSE, rich_help_panel=SENSORS)
]
IntensityMax = Annotated[
    float | None, option_for(OnboardSettings, "lidar.intensity_max", rich_help_panel=SENSORS)
]
Image = Annotated[
    Path | None,
    Option(help="A cloud's image, or a folder of images named like the clouds.", rich_help_panel=SENSORS),
]
Calibration = Annotated[
    Path | None,
    Option(
        help="ROS camera YAML, 3x4 matrix, KITTI file or OSDaR23 labels; or a folder named like the clouds.",
        rich_help_panel=SENSORS,
    ),
]
CameraName = Annotated[
    str | None, Option(help="OSDaR23's camera, if not rgb_center.", rich_help_panel=SENSORS)
]
UseImages = Annotated[bool, Option("--images/--no-images", help="Use the camera.", rich_help_panel=SENSORS)]
Classes = Annotated[Path | None, Option(help="YAML lines such as `train: obstacle`, for OSDaR23's classes.")]
Topic = Annotated[str | None, Option(help="The cloud topic, if there are several.", rich_help_panel=BAGS)]
ImageTopic = Annotated[str | None, Option(help="Else the camera that looks ahead.", rich_help_panel=BAGS)]
OdometryTopic = Annotated[
    str | None, Option(help="The odometry, if there are several.", rich_help_panel=BAGS)
]
Storage = Annotated[str, Option(help="mcap or sqlite3.")]
Jpeg = Annotated[bool, Option("--jpeg", help="Store the images compressed.")]


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave; the settings hold the defaults."""
    return {name: value for name, value in options.items() if value is not None}


def onboard_settings(
    config: Path | None, node: str | None, overrides: Mapping[str, Any]
) -> tuple[OnboardSettings, dict[str, Any]]:
    """The pipeline's settings, and the `SourceOptions` that the parameter file sets for the node."""
    if config is None:
        return load_settings(None, overrides), {}
    node = choose_node(config, node)
    train_frame = read_parameter_file(config, node).get("node.train_frame")
    return load_settings(config, overrides, node), given(train_frame=train_frame or None)
