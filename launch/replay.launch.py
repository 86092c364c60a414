"""A bag played into the onboard node. It takes onboard.launch.py's arguments too."""

from launch.actions import DeclareLaunchArgument, ExecuteProcess, IncludeLaunchDescription
from launch.substitutions import (
    IfElseSubstitution,
    LaunchConfiguration,
    PathJoinSubstitution,
)
from launch_ros.substitutions import ExecutableInPackage, FindPackageShare

from launch import LaunchDescription

# The topics are those that `rail-bev simulate run` and `rail-bev convert` write.
ARGUMENTS = {
    "bag": (None, "A bag folder, or an MCAP or sqlite3 file"),
    "rate": ("1.0", "Times the recorded pace"),
    "loop": ("false", "Start again at the end"),
    "use_sim_time": ("true", "The player publishes /clock and the node follows it, so any rate is on time"),
    "points": ("/lidar/points", "The bag's PointCloud2 topic"),
    "image": ("/camera/image_raw", "Its Image topic"),
    "compressed_image": ("/camera/image_raw/compressed", "Its CompressedImage topic"),
    "camera_info": ("/camera/camera_info", "Its CameraInfo topic"),
    "odometry": ("/odometry", "Its Odometry topic"),
}


def generate_launch_description():
    arguments = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in ARGUMENTS.items()
    ]
    onboard = IncludeLaunchDescription(
        PathJoinSubstitution([FindPackageShare("rail_bev_ros"), "launch", "onboard.launch.py"])
    )
    replay = ExecuteProcess(
        cmd=[
            ExecutableInPackage("rail-bev", "rail_bev_ros"),
            *("replay", LaunchConfiguration("bag"), "--wait", "--rate", LaunchConfiguration("rate")),
            IfElseSubstitution(LaunchConfiguration("loop"), "--loop", "--no-loop"),
            IfElseSubstitution(LaunchConfiguration("use_sim_time"), "--clock", "--no-clock"),
        ],
        output="screen",
    )
    return LaunchDescription([*arguments, onboard, replay])
