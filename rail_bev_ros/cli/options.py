"""The options that commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

SENSORS, BAGS = "Sensors", "Bags"

Out = Annotated[Path, Option(help="Folder for the results.")]
ResumableOut = Annotated[Path, Option(help="Folder for the results. Run again with the same one to resume.")]
Figures = Annotated[Path | None, Option(help="JSON file for the figures.")]
Model = Annotated[Path | None, Option(help="A model file instead of the shipped weights.")]
_DEVICES = "auto (the default), cpu, cuda or cuda:N."
Device = Annotated[str, Option(help=_DEVICES, show_default=False)]
# For commands whose parameter file may name the device.
DeviceOverride = Annotated[str | None, Option(help=_DEVICES)]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Label the tiles on this Ray cluster.")]
TilePoints = Annotated[int | None, Option(help="Points in one call of the network; fewer need less memory.")]
Config = Annotated[Path | None, Option(help="The onboard node's parameter file. Options override it.")]
LidarPose = Annotated[
    tuple[float, float, float, float, float, float] | None,
    Option(
        metavar="X Y Z ROLL PITCH YAW",
        help="The LiDAR in the train frame; metres and radians.",
        rich_help_panel=SENSORS,
    ),
]
IntensityMax = Annotated[
    float | None,
    Option(help="Clip intensity here; else the scale comes from each cloud.", rich_help_panel=SENSORS),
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


def source_choices(config: Path | None, **choices: Any) -> dict[str, Any]:
    """The options that were given, and the name of the train frame if the node's parameter file sets it."""
    from rail_bev_ros.parameters import read_parameter_file

    return given(**choices, train_frame=config and read_parameter_file(config).get("node.train_frame"))
