"""Rail-BEV's model file: a TorchScript archive with a manifest that gives its format."""

import json
import zipfile
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor

from rail_bev_ros.bev.model.network import RailBev
from rail_bev_ros.bev.model.silhouettes import Silhouettes
from rail_bev_ros.bev.runtime import torchscript
from rail_bev_ros.bev.runtime.weights import read_state_dict
from rail_bev_ros.devices import fast_dtype
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.io.faults import blame
from rail_bev_ros.resources import shipped

FORMAT_VERSION = 2
SHIPPED_MODEL = "models/rail_bev.pt"
_MANIFEST = "rail_bev.json"
_EXPECTED = "a Rail-BEV model from `rail-bev train` or `export`, or damaged"


def save_model(network: RailBev, path: Path) -> None:
    """Write one file that TorchScript opens with nothing else installed."""
    _refuse_non_finite(network.state_dict(), path)
    manifest = {_MANIFEST: json.dumps({"format_version": FORMAT_VERSION})}
    with atomic_file(path) as partial:
        torchscript.save(deepcopy(network).cpu().eval(), partial, manifest)


def is_rail_bev(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(_MANIFEST) for name in archive.namelist())


def read_weights(path: Path) -> dict[str, Tensor]:
    """A model file's weights in today's format. This needs no TorchScript, and runs no code from the file."""
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    with blame(path, _EXPECTED), zipfile.ZipFile(path) as archive:
        folder = next(zipfile.Path(archive).iterdir())
        version = json.loads((folder / "extra" / _MANIFEST).read_bytes())["format_version"]
        if version > FORMAT_VERSION:
            raise InputError(f"model format {version} is newer than this release reads")
        weights = read_state_dict(folder)
    _refuse_non_finite(weights, path)
    if version == 1:  # It has no silhouette head. A new one changes nothing until it is trained.
        weights |= Silhouettes().state_dict(prefix="silhouettes.")
    return weights


def load_for_training(path: Path | None) -> RailBev:
    """The network with the weights of a model file; None is the shipped one."""
    network, path = RailBev(), path or shipped(SHIPPED_MODEL)
    weights = read_weights(path)
    with blame(path, _EXPECTED):
        network.load_state_dict(weights)
    return network


def load_for_inference(path: Path | None, device: torch.device, half: bool = True) -> torchscript.Script:
    """The model on a device with its norms folded away, in 16 bits if `half` and the hardware has them."""
    path = path or shipped(SHIPPED_MODEL)
    read_weights(path)
    try:
        script = torchscript.load(path)
    except RuntimeError:  # The file's code names operators that only the PyTorch that wrote it has.
        script = torchscript.compile(load_for_training(path).eval())
    script.to(device, fast_dtype(device) if half else torch.float32)
    return torchscript.freeze(script.to(memory_format=torch.channels_last))


def _refuse_non_finite(weights: dict[str, Tensor], path: Path) -> None:
    for name, tensor in weights.items():
        if not tensor.isfinite().all():
            raise InputError(f"{path}: the weights hold NaN or infinity, first in {name}")
