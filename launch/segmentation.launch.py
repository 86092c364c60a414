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


def generate_launch_description():
    view = PathJoinSubstitution([FindPackageShare("rail_bev_ros"), "config", "segmentation.rviz"])
    values = {name: ParameterValue(LaunchConfiguration(name), value_type=str) for name in PARAMETERS}
    return LaunchDescription(
        [
            *(
                DeclareLaunchArgument(name, default_value="", description=text)
                for name, text in PARAMETERS.items()
            ),
            DeclareLaunchArgument("rviz", default_value="false", description="Start RViz too"),
            Node(
                package="rail_bev_ros",
                executable="segmentation",
                output="screen",
                parameters=[values],
                on_exit=Shutdown(),
            ),
            Node(
                package="rviz2",
                executable="rviz2",
                arguments=["-d", view],
                condition=IfCondition(LaunchConfiguration("rviz")),
            ),
        ]
    )
