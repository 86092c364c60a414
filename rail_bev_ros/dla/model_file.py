"""The model file: settings, class table and weights together."""

import pickle
import warnings
from dataclasses import asdict
from pathlib import Path

import torch

from rail_bev_ros.dla.model.network import RailDlaNet
from rail_bev_ros.dla.settings import NetworkSettings, PointClass
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.resources import shipped

FORMAT, VERSION = "rail_dla", 1
SHIPPED_MODEL = "models/rail_dla.pt"


def save_model(path: Path, network: RailDlaNet) -> None:
    state = {
        "format": FORMAT,
        "version": VERSION,
        "settings": asdict(network.settings),
        "classes": [tuple(kind) for kind in network.classes],
        "weights": {name: tensor.cpu() for name, tensor in network.state_dict().items()},
    }
    with atomic_file(path) as staged:
        torch.save(state, staged)


def load_model(path: Path | None = None) -> RailDlaNet:
    """The network in a model file, by default the shipped one, on the CPU and in evaluation mode."""
    path = Path(path or shipped(SHIPPED_MODEL))
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    refusal = InputError(f"{path}: damaged, or not a RailDLA-Net model (`train dla` writes rail_dla.pt)")
    try:
        # torch warns before it refuses a TorchScript archive, such as the onboard model.
        with warnings.catch_warnings(action="ignore"):
            state = torch.load(path, map_location="cpu", weights_only=True)
        if not isinstance(state, dict) or state.get("format") != FORMAT:
            raise refusal
        if state["version"] > VERSION:
            raise InputError(f"{path}: model format {state['version']} is newer than this release")
        network = RailDlaNet(NetworkSettings(**state["settings"]), [PointClass(*c) for c in state["classes"]])
        network.load_state_dict(state["weights"])
    except (
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        EOFError,
        OSError,
        pickle.UnpicklingError,
    ) as error:
        raise refusal from error
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(f"{path}: the weights hold NaN or infinity")
    return network.eval()
