"""The onboard node's own settings, beside the pipeline's. Needs no ROS."""

from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import Any

from rail_bev_ros.io.faults import blame
from rail_bev_ros.io.parameter_files import read_parameter_file
from rail_bev_ros.io.ros.transforms import TRAIN_FRAME
from rail_bev_ros.onboard.settings import OnboardSettings, load_settings
from rail_bev_ros.parameters import Settings, override, setting
from rail_bev_ros.sources.readings import PAIRING_S


class NodeSettings(Settings):
    train_frame: str = setting(TRAIN_FRAME, "The frame of the results, and of the mounts in /tf_static")
    frame_period_s: float = setting(
        0.0, "An input is silent after three of these. 0: measured from arrivals", 0, 60
    )
    stale_s: float = setting(2.0, "A result or an input older than this counts as missing", 0.2, 600)
    max_delay_s: float = setting(0.5, "A cloud that comes longer after its stamp is not used", 0.05, 3600)
    other_clock_s: float = setting(
        60.0, "A stamp this far behind the node's clock is on another clock. 0: every stamp", 0, 86400
    )
    pairing_s: float = setting(PAIRING_S, "Most that a cloud's stamp and its image's may differ", 0.001, 1)
    wait_s: float = setting(0.08, "Longest wait for a cloud's image, and for the other LiDARs", 0, 60)
    overlay_width: int = setting(1280, "Widest overlay, in pixels", 160, 8192)


class NodeOnly(Settings):
    config: str = setting("", "Parameter file, read as `rail-bev detect --config` reads it")
    node: NodeSettings = field(default_factory=NodeSettings)


def load_node_settings(given: Mapping[str, Any], node: str) -> tuple[OnboardSettings, NodeOnly]:
    """The defaults, then what the file in `config` gives the `node` of this full name, then `given`."""
    own, path = override(NodeOnly(), {"config": given.get("config")}), None
    if own.config:
        path = Path(own.config).expanduser()
        with blame(path):
            own = override(own, _node_part(read_parameter_file(path, node)))
    others = {name: value for name, value in given.items() if name not in ("config", *_node_part(given))}
    return load_settings(path, others, node), override(own, _node_part(given))


def _node_part(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name.startswith("node.")}
