"""Where the network runs: in this process, or on a Ray cluster. Both call `label_tile`."""

import logging
import os
import socket
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.writing.fields import CONFIDENCE_STEP
from rail_bev_ros.mapping.settings import SegmentSettings
from rail_bev_ros.resources import shipped

if TYPE_CHECKING:
    from rail_bev_ros.dla.segmenter import Segmenter

RETRIES = 5  # for a tile whose worker dies


class TileInput(NamedTuple):
    """What is sent to a labelling process. The first `own` points are the tile's; the rest are context."""

    xyz: np.ndarray
    intensity: np.ndarray | None
    own: int


@dataclass(frozen=True)
class NetworkNeeds:
    """What the tiling has to know of a network."""

    classes: dict[int, str]
    context_m: float
    align_m: float
    tile_points: int


@dataclass(frozen=True)
class Labeller:
    """`run` answers tiles in order, each as `label_tile` does."""

    model: Path
    needs: NetworkNeeds
    run: Callable[[Iterable[TileInput]], Iterator[np.ndarray]]


def describe(segmenter: "Segmenter") -> NetworkNeeds:
    classes = {entry.value: entry.name for entry in segmenter.classes}
    return NetworkNeeds(classes, segmenter.context_m, segmenter.align_m, segmenter.tile_points)


def label_tile(segmenter: "Segmenter", tile: TileInput) -> np.ndarray:
    """(own, 2) uint8: the class, and one more than the confidence in steps, so that 0 means "not yet"."""
    import torch

    try:
        classes, confidence = segmenter(tile.xyz, tile.intensity)
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(f"the GPU has no room for {len(tile.xyz):,} points; lower --tile-points") from error
    labels = np.empty((tile.own, 2), np.uint8)
    labels[:, 0] = classes[: tile.own]
    labels[:, 1] = confidence[: tile.own] * np.float32(1 / CONFIDENCE_STEP) + np.float32(1.5)
    return labels


@contextmanager
def open_labeller(settings: SegmentSettings) -> Iterator[Labeller]:
    model = settings.model or shipped("models/rail_dla.pt")
    if settings.ray:
        with _cluster(settings.ray, model, settings.device) as labeller:
            yield labeller
        return
    from rail_bev_ros.dla.segmenter import Segmenter

    segmenter = Segmenter(model, settings.device)
    yield Labeller(model, describe(segmenter), lambda tiles: (label_tile(segmenter, tile) for tile in tiles))


@contextmanager
def _cluster(address: str, model: Path, device: str) -> Iterator[Labeller]:
    """Tiles and weights travel through Ray, so workers need this package but no shared disk."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise InputError("--ray needs Ray: pip install 'rail_bev_ros[ray]'") from None
    from rail_bev_ros.dla.segmenter import Segmenter

    Segmenter(model, "cpu")  # a bad file is named here, not as a worker's copy of it
    connected = ray.is_initialized()
    try:
        if not connected:
            target = urlsplit(address if "//" in address else f"//{address}")
            if target.port:  # Ray itself would retry a wrong address for minutes
                socket.create_connection((target.hostname, target.port), timeout=10).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"--ray {address}: no Ray cluster answers there") from error
    try:
        gpus = device != "cpu" and ray.cluster_resources().get("GPU", 0) >= 1
        if device.startswith("cuda") and not gpus:
            raise InputError(f"--ray {address}: the cluster has no GPU")
        # max_calls=0 keeps a GPU worker, and the network that it has loaded, from tile to tile.
        task = ray.remote(num_cpus=1, num_gpus=int(gpus), max_retries=RETRIES, max_calls=0)(_on_worker)
        network = ray.put(model.read_bytes()), "cuda" if gpus else "cpu"

        def run(tiles: Iterable[TileInput]) -> Iterator[np.ndarray]:
            pending: deque[Any] = deque()
            for tile in tiles:
                pending.append(task.remote(*network, label_tile, tile))
                while len(pending) > ray.cluster_resources().get("GPU" if gpus else "CPU", 0) + 1:
                    yield ray.get(pending.popleft())
            while pending:
                yield ray.get(pending.popleft())

        yield Labeller(model, ray.get(task.remote(*network, describe)), run)
    except ray.exceptions.RayError as error:
        raise InputError(f"--ray {address}: {str(error).strip().splitlines()[-1]}") from error
    finally:
        if not connected:
            ray.shutdown()


def _on_worker(weights: bytes, device: str, function: Callable[..., Any], *arguments: Any) -> Any:
    return function(_loaded(weights, device), *arguments)


@lru_cache(maxsize=1)
def _loaded(weights: bytes, device: str) -> "Segmenter":
    from rail_bev_ros.dla.segmenter import Segmenter

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.pt"
        path.write_bytes(weights)
        return Segmenter(path, device)
