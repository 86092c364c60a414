"""The segmentation node, and RViz if asked for."""

from launch.actions import DeclareLaunchArgument, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

PARAMETERS = {
    "input": "A cloud, a folder of clouds or a bag",
    "output_dir": "Folder for the results",
    "model": "RailDLA-Net checkpoint. Unset: the shipped weights",
    "device": "auto, cpu, cuda or cuda:N. Unset: auto",
}
OPTIONS = {
    "namespace": ("", "Namespace of the node, and of RViz's view of it"),
    "respawn": ("true", "Start the node again if it crashes"),
    "rviz": ("false", "Start RViz too"),
}


def end_unless_crashed(event, context):
    """Status 0 is a stop on request and 1 a bad start, such as a bad parameter: neither is tried again."""
    if event.returncode in (0, 1) or not IfCondition(LaunchConfiguration("respawn")).evaluate(context):
        return Shutdown(reason="the node has ended")
    return None


def generate_launch_description():
    view = PathJoinSubstitution([FindPackageShare("rail_bev_ros"), "config", "segmentation.rviz"])
    values = {name: ParameterValue(LaunchConfiguration(name), value_type=str) for name in PARAMETERS}
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in PARAMETERS.items()
            ),
            *(
                DeclareLaunchArgument(name, default_value=default, description=text)
                for name, (default, text) in OPTIONS.items()
            ),
            Node(
                package="rail_bev_ros",
                executable="segmentation",
                namespace=LaunchConfiguration("namespace"),
                output="screen",
                parameters=[values],
                respawn=LaunchConfiguration("respawn"),
                respawn_delay=1.0,
                on_exit=end_unless_crashed,
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=LaunchConfiguration("namespace"),
                arguments=["-d", view],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
