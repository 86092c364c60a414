"""The onboard node, and RViz if asked for."""

from launch.actions import DeclareLaunchArgument, Shutdown
from launch.conditions import IfCondition
from launch.substitutions import LaunchConfiguration, PathJoinSubstitution
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue
from launch_ros.substitutions import FindPackageShare

from launch import LaunchDescription

TOPICS = {
    "points": ("~/input/points", "PointCloud2 topic of the first LiDAR"),
    "image": ("~/input/image", "Image topic"),
    "compressed_image": ("~/input/image/compressed", "CompressedImage topic"),
    "camera_info": ("~/input/camera_info", "CameraInfo topic"),
    "odometry": ("~/input/odometry", "Odometry topic"),
}
PARAMETERS = {
    "config": ("", "Parameter file, such as a copy of config/onboard.yaml"),
    "model": ("", "TorchScript file. Unset: the parameter file's, or the shipped weights"),
    "device": ("", "auto, cpu, cuda or cuda:N. Unset: the parameter file's, or auto"),
}
OPTIONS = {
    "use_sim_time": ("false", "Follow /clock"),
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
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in (TOPICS | PARAMETERS | OPTIONS).items()
    ]
    clock = {"use_sim_time": LaunchConfiguration("use_sim_time")}
    node = Node(
        package="rail_bev_ros",
        executable="onboard",
        namespace=LaunchConfiguration("namespace"),
        output="screen",
        parameters=[
            {name: ParameterValue(LaunchConfiguration(name), value_type=str) for name in PARAMETERS},
            clock,
        ],
        remappings=[(topic, LaunchConfiguration(name)) for name, (topic, _) in TOPICS.items()],
        respawn=LaunchConfiguration("respawn"),
        respawn_delay=1.0,
        on_exit=end_unless_crashed,
    )
    rviz = Node(
        package="rviz2",
        executable="rviz2",
        namespace=LaunchConfiguration("namespace"),
        arguments=["-d", PathJoinSubstitution([FindPackageShare("rail_bev_ros"), "config", "onboard.rviz"])],
        parameters=[clock],
        condition=IfCondition(LaunchConfiguration("rviz")),
    )
    return LaunchDescription([*arguments, node, rviz])
