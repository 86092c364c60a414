"""The losses of the rail control points: dense ones per station, beside the Chamfer distance."""

import torch
from torch import Tensor
from torch.nn import functional

from rail_bev_ros.bev.losses.targets import Batch
from rail_bev_ros.bev.model.network import RailBev
from rail_bev_ros.bev.model.rail_lock import STRIP_M, RailLock, best_scored, refitted
from rail_bev_ros.bev.model.raster import FIRST_Y_M, Raster
from rail_bev_ros.bev.model.trunk import LATERAL_BINS, STATION_M, Dense


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def rail_losses(network: RailBev, raster: Raster, dense: Dense, batch: Batch) -> dict[str, Tensor]:
    y, z, roll, seen = batch.tracks.transpose(1, 2).unbind(3)
    ahead, behind = y.roll(-1, 1) - y, y - y.roll(1, 1)
    slope = torch.stack([ahead, behind]).nanmean(0).nan_to_num() / STATION_M
    known = y.abs() < -FIRST_Y_M
    truth = torch.stack([y, z, roll, slope], 3).nan_to_num()
    bins = FIRST_Y_M + (torch.arange(LATERAL_BINS, device=y.device) + 0.5) * STATION_M
    apart = torch.where(known[:, :, None], (truth[:, :, None, :, 0] - bins[:, None]).abs(), 1e3)
    whole = ~batch.partial[:, None]

    ego, ego_known, ego_seen = network.control_points(dense.ego), known[..., 0], seen[..., 0].nan_to_num()
    weight = ego_known * (0.35 + 0.65 * ego_seen)
    ego_bin, ego_fit = _choose(
        dense.ego[..., 0], ego, apart[..., 0] / STATION_M, truth[:, :, 0], weight, whole
    )

    first = best_scored(dense.ego[..., 0], ego).detach()
    strip, lock_fit = lock_losses(network.lock, raster.strips, first, truth[:, :, 0], weight, whole)

    sight = functional.binary_cross_entropy_with_logits(dense.ego_seen, ego_seen, reduction="none")
    nearness = 1 + 4 * (ego[:, :, 0, 0] < 20)

    others = network.control_points(dense.others)
    distance, index = apart[..., 1:].min(3)
    nearest = truth[:, :, 1:].gather(2, index[..., None].expand(-1, -1, -1, 4))
    present = distance < 0.55 * STATION_M
    judged = (present | (distance > 0.75 * STATION_M)) & (whole[..., None] | (distance < 1.5 * STATION_M))
    presence = functional.binary_cross_entropy_with_logits(
        dense.others[..., 0], present.float(), reduction="none"
    )
    return {
        "bin": ego_bin,
        "ego": ego_fit,
        "strip": 0.5 * strip,
        "lock": 0.7 * lock_fit,
        "sight": 2 * weighted_mean(sight, (whole | ego_known) * nearness),
        "presence": (presence * judged).sum() / present.sum().clamp(min=64),
        "others": 0.6 * _fit(others, nearest, distance < 0.75 * STATION_M, whole),
        "chamfer": 0.1 * _chamfer(others, truth[:, :, 1:, 0], known[..., 1:], judged),
    }


def lock_losses(
    lock: RailLock, strips: Tensor, line: Tensor, truth: Tensor, weight: Tensor, whole: Tensor
) -> Tensor:
    """The losses (2,) of `_choose` over both looks at the first estimate `line` (B, S, 8)."""
    near, looks = lock.stations, []
    line, truth, weight = _disturbed(line)[:, :near], truth[:, :near], weight[:, :near]
    for _ in range(2):
        logits, choices = lock(strips, line)
        off = (truth[..., 0] - line[..., 1]) / STRIP_M
        apart = (off[..., None] - torch.arange(0.5 - lock.reach, lock.reach, device=off.device)).abs()
        looks.append(torch.stack(_choose(logits, choices, apart, truth, weight, whole)))
        line = refitted(line, best_scored(logits, choices).detach())
    return torch.stack(looks).mean(0)


def _choose(
    logits: Tensor, points: Tensor, apart: Tensor, truth: Tensor, weight: Tensor, whole: Tensor
) -> tuple[Tensor, Tensor]:
    """The losses of one choice per station (B, S, choices), each `apart` from the truth by so many choices.

    The best-scored choice is fitted even when it is wrong, so that its predicted error covers that mistake.
    """
    share, chosen = (1 - apart).clamp(min=0), logits == logits.amax(2, keepdim=True)
    choice = weighted_mean(-(share * logits.log_softmax(2)).sum(2), weight)
    return choice, _fit(points, truth[:, :, None], torch.maximum(share, chosen) * weight[..., None], whole)


def _disturbed(line: Tensor) -> Tensor:
    """A third of the lines (B, S, 8) bent at random: on real track the first estimate is worse than here."""
    frames, stations = line.shape[:2]
    size = torch.rand(frames, 1, 1, device=line.device)
    size = (size - 2 / 3).clamp(min=0) * 3
    knots = torch.randn(frames, 3, 10, device=line.device)
    y, z, roll = (functional.interpolate(knots, stations, mode="linear") * size).unbind(1)
    size, bent = size[:, 0], line.clone()
    bent[..., 1:4] += torch.stack([0.35 * y, 0.08 * z, 0.02 * roll], 2)
    bent[..., 5], bent[..., 6] = line[..., 5].hypot(0.2 * size), line[..., 6].hypot(0.05 * size)
    return bent


def _fit(points: Tensor, truth: Tensor, weight: Tensor, whole: Tensor) -> Tensor:
    """Laplace likelihood of y and z under the predicted deviations, and L1 on roll and slope.

    Partial labels are drawn flat, so only their y and slope are believed.
    """
    error = (points[..., 1:5] - truth).abs()
    scale = points[..., 5:7] / 2**0.5
    likelihood = error[..., :2] / scale + (scale / 0.005).log()
    # The likelihood alone gives up on the hard cases, switches above all.
    plain = 3 * error[..., 0].clamp(max=1) + 6 * error[..., 3]
    upright = (0.4 * likelihood[..., 1] + 10 * error[..., 2]) * whole[..., None]
    return 0.5 * weighted_mean(likelihood[..., 0] + plain + upright, weight)


def _chamfer(points: Tensor, y: Tensor, known: Tensor, judged: Tensor) -> Tensor:
    """The Chamfer distance between confident control points (B, S, LATERAL_BINS, 8) and true ones (B, S, T).

    Both sets lie on the same stations, so the nearest point is sought within each; 1 m bounds a miss.
    """
    confident = (points[..., 7] > 0.3) & judged
    squared = (points[..., 1, None] - y[:, :, None]).square().clamp(max=1)
    to_truth = torch.where(known[:, :, None], squared, 1.0).amin(3)
    to_points = torch.where(confident[..., None], squared, 1.0).amin(2)
    return weighted_mean(to_truth, confident) + weighted_mean(to_points, known)
