"""A simulated train's drivers, which wait for the onboard node's answer to each reading."""

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, Image, PointCloud2, PointField
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from rail_bev_ros.io.ros import messages
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME
from rail_bev_ros.nodes.clients.local import Listener
from rail_bev_ros.nodes.clients.replay import ACKNOWLEDGED_WITHIN, LATCHED
from rail_bev_ros.onboard.results import Perception
from rail_bev_ros.sources.bags.export import CAMERA_FRAME, LIDAR_FRAME
from rail_bev_ros.sources.readings import Reading

RESULT, POINTS = "/onboard/output/result", "/onboard/output/points"
INPUTS = {Odometry: "odometry", CameraInfo: "camera_info", Image: "image", PointCloud2: "points"}


class Lockstep:
    """For a node that has the `LOCKSTEP` parameters. However slow the machine is, no frame is dropped."""

    def __init__(self, listener: Listener) -> None:
        self._listener, node = listener, listener.node
        listener.listen(String, RESULT)
        listener.listen(PointCloud2, POINTS)
        self._publishers = {
            kind: node.create_publisher(kind, f"/onboard/input/{name}", 10) for kind, name in INPUTS.items()
        }
        self._publishers[TFMessage] = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._mounted = False
        listener.connect(self._publishers.values())

    def answer(self, reading: Reading) -> tuple[Perception, np.ndarray]:
        """The node's result and merged cloud (N, 4), for a reading with a mount, an image and odometry."""
        stamp, (cloud, mount, _) = reading.stamp, reading.scans[0]
        assert mount is not None and reading.camera and reading.image is not None and reading.rates
        if not self._mounted:
            self._mount({LIDAR_FRAME: mount, CAMERA_FRAME: reading.camera.pose})
        speed, yaw_rate = reading.rates
        motion = messages.Odometry(stamp, reading.pose, np.r_[speed, 0, 0], np.r_[0, 0, yaw_rate])
        self._publishers[Odometry].publish(messages.encode_odometry(Odometry(), motion))
        for message, frame in (
            (messages.encode_camera_info(CameraInfo(), reading.camera), CAMERA_FRAME),
            (messages.encode_image(Image(), reading.image), CAMERA_FRAME),
            (messages.encode_cloud(PointCloud2(), cloud.fields, PointField), LIDAR_FRAME),
        ):
            self._publishers[type(message)].publish(messages.encode_header(message, stamp, frame))
        heard = self._listener.heard
        merged = self._listener.wait(lambda: heard[POINTS], "cloud from the node").pop()
        result = self._listener.result_at(RESULT, stamp)
        heard[RESULT].clear()
        return result, messages.decode_cloud(merged).fields.view(np.float32).reshape(-1, 4)

    def _mount(self, poses: dict[str, np.ndarray]) -> None:
        links = []
        for frame, pose in poses.items():
            links.append(messages.encode_header(TransformStamped(child_frame_id=frame), 0, TRAIN_FRAME))
            messages.encode_pose(links[-1].transform, pose)
        self._publishers[TFMessage].publish(TFMessage(transforms=links))
        self._publishers[TFMessage].wait_for_all_acked(ACKNOWLEDGED_WITHIN)
        self._mounted = True
