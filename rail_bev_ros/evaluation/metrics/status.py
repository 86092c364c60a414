"""`blocked` and `clear` against labelled boxes. `bench clearance` measures them on purpose-made scenes."""

import math
import statistics
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from rail_bev_ros.evaluation.metrics.protocol import PROTOCOL
from rail_bev_ros.geometry.boxes import Box
from rail_bev_ros.geometry.corridor import Corridor
from rail_bev_ros.geometry.scenes import Labels
from rail_bev_ros.onboard.results import Status
from rail_bev_ros.onboard.settings import OnboardSettings

_OUTLINE = np.array([x + 1j * y for x, y in product(np.linspace(-0.5, 0.5, 5), repeat=2)])


class Truth(NamedTuple):
    """How far from the train's front the nearest object is that must block, and the nearest that may."""

    must_block_m: float
    may_block_m: float
    partial: bool


def gauge_truth(labels: Labels, settings: OnboardSettings) -> Truth | None:
    """A labelled box must block if it is so high and so deep in the gauge that `clear` rules it out.

    Any box that comes near the gauge may block, an ignored one too. None without an ego label.
    """
    ego = labels.ego_ahead or next((track for track in labels.tracks if track.ego), None)
    if ego is None:
        return None
    boxes: list[Box] = [*labels.boxes, *labels.ignored]
    limits, corridor = settings.clearance, Corridor(ego, ego.centre[0, 0] - settings.train.front_offset_m)
    x, y, z, length, width, height, yaw = np.reshape([(*b.center, *b.size, b.yaw) for b in boxes], (-1, 7)).T[
        ..., None
    ]
    plan = x + 1j * y + (_OUTLINE.real * length + 1j * _OUTLINE.imag * width) * np.exp(1j * yaw)
    tops = np.stack([plan.real, plan.imag, np.broadcast_to(z + height / 2, plan.shape)], -1)
    along, lateral, top = corridor.locate(tops.reshape(-1, 3)).T.reshape(3, *plan.shape)
    profile, on_track = limits.outline, (along > 0) & (along < corridor.along[-1]) & (top > -1)
    depth = profile.depth(lateral, np.minimum(top, np.maximum(top - height, profile.height_m / 2)))
    must = on_track & (depth > limits.edge_margin_m) & (top > limits.min_height_m)
    must[len(labels.boxes) :] = False
    may = on_track & (np.abs(lateral) < profile.half_width_m + limits.edge_margin_m)
    return Truth(
        float(along[must].min(initial=np.inf)), float(along[may].min(initial=np.inf)), labels.partial
    )


def clear_past(status: Status, truth: Truth) -> bool:
    return status.clear_m > truth.must_block_m + PROTOCOL.place_tolerance_m


def summarise_statuses(outcomes: Sequence[tuple[Status, Truth | None]]) -> dict[str, dict[str, float | None]]:
    """Each figure's `value`, and the `frames` that it is taken over."""
    judged = [(status, truth) for status, truth in outcomes if truth is not None]
    occupied = [(status, truth) for status, truth in judged if truth.must_block_m < math.inf]
    empty = [(status, truth) for status, truth in judged if truth.may_block_m == math.inf]
    figures: dict[str, Sequence[float]] = {
        "blocked_by_object": [
            status.blocked_m is not None
            and status.blocked_m <= truth.must_block_m + PROTOCOL.place_tolerance_m
            for status, truth in occupied
        ],
        "clear_past_object": [clear_past(status, truth) for status, truth in occupied],
        "blocked_when_empty": [status.state == "blocked" for status, truth in empty if not truth.partial],
        "unknown": [status.state == "unknown" for status, _ in outcomes],
        "median_clear_m_when_empty": [status.clear_m for status, _ in empty],
    }
    return {
        name: {
            "value": (statistics.median if "median" in name else statistics.fmean)(values)
            if values
            else None,
            "frames": len(values),
        }
        for name, values in figures.items()
    }
