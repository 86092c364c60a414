"""Saves and loads Rail-BEV as TorchScript: the one module that touches that format."""

import json
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import torch

from rail_bev_ros.bev.network import RailBev
from rail_bev_ros.devices import fast_dtype
from rail_bev_ros.errors import InputError
from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.resources import shipped

FORMAT_VERSION = 2
_MANIFEST = "rail_bev.json"


@contextmanager
def _quietly() -> Iterator[None]:
    """PyTorch has deprecated TorchScript and says so on every call, which users can do nothing about."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def save_model(network: RailBev, path: Path) -> None:
    """Write one file that `torch.jit.load` opens with nothing else installed."""
    with _quietly(), atomic_file(path) as partial:
        script = torch.jit.script(deepcopy(network).cpu().eval())
        torch.jit.save(script, partial, {_MANIFEST: json.dumps({"format_version": FORMAT_VERSION})})


def is_rail_bev(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(_MANIFEST) for name in archive.namelist())


def _load(path: Path | None) -> torch.jit.ScriptModule:
    path = path or shipped("models/rail_bev.pt")
    if not path.is_file():
        raise InputError(f"{path}: no such model file")
    manifest = {_MANIFEST: ""}
    try:
        with _quietly():
            script = torch.jit.load(path, "cpu", manifest)
        version = json.loads(manifest[_MANIFEST])["format_version"]
    except (RuntimeError, ValueError, KeyError, OSError) as error:
        raise InputError(
            f"{path}: damaged, or not a Rail-BEV model from `rail-bev train` or `export`"
        ) from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: model format {version} is newer than this release reads")
    return script


def load_for_training(path: Path | None) -> RailBev:
    """The network with the weights of an exported model; None is the shipped one.

    Format 1 has no silhouette head. It gets a new one, which changes nothing until it is trained.
    """
    network = RailBev()
    network.load_state_dict(network.silhouettes.state_dict(prefix="silhouettes.") | _load(path).state_dict())
    return network


def load_for_inference(path: Path | None, device: torch.device, half: bool = True) -> torch.jit.ScriptModule:
    """The model on a device with its norms folded away, in 16 bits if `half` and the hardware has them."""
    script = _load(path).to(device, fast_dtype(device) if half else torch.float32)
    with _quietly():
        return torch.jit.freeze(script.to(memory_format=torch.channels_last).eval())  # type: ignore[call-overload]
