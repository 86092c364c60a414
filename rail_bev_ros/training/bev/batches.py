"""Draws Rail-BEV's batches from a pool of recent examples that lives on the training device.

An example costs far more to simulate or read than to learn from, so each is used several times, differently
augmented, while workers replace the oldest.
"""

import contextlib
import queue
import sys
import threading
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from rail_bev_ros.bev.losses.targets import STATION_X_M, Batch
from rail_bev_ros.bev.model.trunk import STATION_M
from rail_bev_ros.geometry.boxes import LABELS

# How often the average example is used. With fewer, making examples would take a small machine's cores from
# learning; rather than more, training waits.
_FEWEST_USES, _MOST_USES = 3, 50


def pooled_batches(
    examples: Iterable[Batch], device: torch.device, batch_size: int, capacity: int, balance: float
) -> Iterator[Batch]:
    """Batches without end, from the last `capacity` examples."""
    pool, added, drawn = None, 0, 0
    with _fed_by(iter(examples), 4 * batch_size) as arrivals:
        while True:
            while added < batch_size or drawn > (_MOST_USES if arrivals.empty() else _FEWEST_USES) * added:
                if isinstance(example := arrivals.get(), Exception):
                    raise example
                pool = pool or Batch(
                    *(field.new_empty(capacity, *field.shape[1:], device=device) for field in example)
                )
                for store, field in zip(pool, example, strict=True):
                    store[added % capacity].copy_(field[0], non_blocking=True)
                added += 1
            assert pool is not None
            chosen = torch.multinomial(
                class_balanced_weights(pool.boxes[:added], balance), batch_size, replacement=True
            )
            drawn += batch_size
            yield augment(Batch(*(store[chosen] for store in pool)))


@contextlib.contextmanager
def _fed_by(examples: Iterator[Batch], depth: int) -> Iterator[queue.Queue[Batch | Exception]]:
    """A queue that a thread fills with examples, and with the error that ends them."""
    arrivals: queue.Queue[Batch | Exception] = queue.Queue(depth)
    done = threading.Event()

    def feed() -> None:
        try:
            while not done.is_set():
                arrivals.put(next(examples))
        except Exception as error:
            arrivals.put(error)

    feeder = threading.Thread(target=feed, daemon=True)
    feeder.start()
    try:
        yield arrivals
    finally:
        done.set()
        while feeder.is_alive() and not sys.is_finalizing():
            with contextlib.suppress(queue.Empty):
                arrivals.get(timeout=0.05)


def class_balanced_weights(boxes: Tensor, alpha: float) -> Tensor:
    """Each frame's weight (F,): 1 / N^alpha for its rarest class, where N frames hold that class."""
    holds = (boxes[..., 7, None] == torch.arange(len(LABELS), device=boxes.device)).any(1)
    rarity = holds.sum(0).clamp(min=1).float() ** -alpha
    return (holds * rarity).amax(1).clamp(min=len(boxes) ** -alpha)


def augment(batch: Batch) -> Batch:
    """Mirror, shift and tilt each frame as a wrong mount would, and spoil its intensity.

    Small turns are done as shears, which leave each track's stations in place. The projection takes the
    inverse, so every point still lands on its own pixel.
    """
    count, device = len(batch.points), batch.points.device
    chance, normal = torch.rand(6, count, device=device), torch.randn(5, count, device=device)
    normal = normal * torch.where(chance[0] < 0.6, 0.25, 1.0)
    mirror, back = torch.where(chance[1] < 0.5, -1.0, 1.0), chance[2]
    aside, lift, yaw, pitch, roll = (
        normal[0] * 0.22,
        normal[1] * 0.08,
        normal[2] * 0.02,
        normal[3] * 0.006,
        normal[4] * 0.015,
    )
    zero, one = torch.zeros_like(back), torch.ones_like(back)
    rows = [
        one,
        zero,
        zero,
        -back * STATION_M,
        yaw,
        mirror,
        zero,
        aside,
        pitch,
        roll,
        one,
        lift,
        zero,
        zero,
        zero,
        one,
    ]
    affine = torch.stack(rows, 1).view(count, 4, 4)

    def moved(xyz: Tensor) -> Tensor:
        return (xyz[:, :, None] * affine[:, None, :3, :3]).sum(3) + affine[:, None, :3, 3]

    intensity = batch.points[..., 3] ** (0.5 + chance[3, :, None]) * (chance[4, :, None] > 0.25)
    intensity = intensity * (torch.randn_like(intensity) * chance[5, :, None] ** 3).exp()
    points = torch.cat([moved(batch.points[..., :3]), intensity[..., None]], 2)
    boxes = batch.boxes.clone()
    boxes[..., :3], boxes[..., 6] = moved(boxes[..., :3]), boxes[..., 6] * mirror[:, None] + yaw[:, None]

    tracks = torch.lerp(batch.tracks, batch.tracks.roll(-1, 2), back[:, None, None, None])
    tracks[:, :, -1] = torch.nan
    stations = torch.linspace(STATION_X_M[0], STATION_X_M[-1], len(STATION_X_M), device=device)
    x = (stations + back[:, None, None] * STATION_M).expand(tracks.shape[:3])
    centre = moved(torch.stack([x, tracks[..., 0], tracks[..., 1]], 3).flatten(1, 2)).view(*x.shape, 3)
    tracks[..., :2], tracks[..., 2] = (
        centre[..., 1:],
        (tracks[..., 2] + roll[:, None, None]) * mirror[:, None, None],
    )
    projection = batch.projection @ torch.linalg.inv_ex(affine).inverse
    return Batch(points, boxes, tracks, batch.partial, batch.image, projection)
