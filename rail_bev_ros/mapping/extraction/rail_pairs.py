"""Fitting a short arc of track, two rails at the known spacing, to the evidence around one place."""

from dataclasses import dataclass, replace
from itertools import product

import numba
import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.mapping.extraction.evidence import Evidence

AHEAD_M, BEHIND_M, SEED_M = 15.0, 12.0, 9.0
BIN_M = 1.5  # a rail scores once per bin, so that dense clutter cannot outvote sparse track
ON_RAIL_M = 0.08
STRIPS_M = (0.0, -0.46, -0.27, 0.27, 0.46)  # a rail, and lines beside it that show what chance would score
WEIGHT_LABELLED, WEIGHT_RIDGE = 0.55, 0.45
# How far the arc may move in one fit, as one sigma: offset, heading, curvature; height, grade, roll.
FOLLOWING = np.array([0.03, 0.006, 0.002, 0.05, 0.006, 0.02])
SEEDING = np.array([0.1, 0.03, 0.01, 0.3, 0.05, 0.1])
NOISE_M = 0.035


def _bends(turns: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Departures (H, 2) from an arc, as heading and curvature, the smallest first so that it wins ties."""
    bends = np.array(list(product(turns, curves)))
    return bends[np.argsort(np.abs(bends) @ [1.0, 5.0], kind="stable")]


_FOLLOW_BENDS = _bends(np.linspace(-0.012, 0.012, 7), np.linspace(-0.008, 0.008, 21))
_SEED_BENDS = _bends(np.linspace(-0.024, 0.024, 9), np.linspace(-0.014, 0.014, 19))


@dataclass(frozen=True)
class Arc:
    """The track at one place: a point (3,) of its centre line, and radians, 1/m and slopes from there."""

    point: np.ndarray
    heading: float
    curvature: float = 0.0
    grade: float = 0.0
    roll: float = 0.0

    def advanced(self, distance: float) -> "Arc":
        chord = self.heading + self.curvature * distance / 2
        step = distance * np.array([np.cos(chord), np.sin(chord), self.grade])
        return replace(self, point=self.point + step, heading=self.heading + self.curvature * distance)

    def reversed(self) -> "Arc":
        return Arc(self.point, self.heading + np.pi, -self.curvature, -self.grade, -self.roll)

    def locate(self, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Along, lateral and height of points (N, 3)."""
        x, y, z = (xyz - self.point).T
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        along, across = x * cos + y * sin, y * cos - x * sin
        bend = 2 * across - self.curvature * (along**2 + across**2)
        lateral = bend / (1 + np.sqrt(np.abs(1 - self.curvature * bend)))
        return along, lateral, z - self.grade * along - self.roll * lateral


@dataclass(frozen=True, eq=False)
class Fit:
    """The first two arrays (2,) are of the left and right rail; the others describe the inliers.

    `clarity` is the share of a rail's evidence that chance does not explain, and `support` that share of the
    bins that hold any.
    """

    arc: Arc
    support: np.ndarray
    clarity: np.ndarray
    indices: np.ndarray
    along: np.ndarray
    on_left: np.ndarray


class RailPairs:
    """Finds pairs of rails whose heads' middles are `spacing_m` apart."""

    def __init__(self, evidence: Evidence, spacing_m: float) -> None:
        self.xyz = evidence.rails
        self.weight = WEIGHT_LABELLED * evidence.labelled + WEIGHT_RIDGE * evidence.ridge
        self.half_m = spacing_m / 2
        self._tree = cKDTree(self.xyz[:, :2], balanced_tree=False)

    def around(self, point: np.ndarray, radius_m: float) -> np.ndarray:
        return np.array(self._tree.query_ball_point(point[:2], radius_m, return_sorted=True), np.int64)

    def on_rails(self, arcs: list[Arc], radius_m: float) -> np.ndarray:
        """The evidence within `radius_m`, in plan, of either rail at any of the arcs' points."""
        centres = np.array([arc.point[:2] for arc in arcs])
        half = self.half_m * np.array([(-np.sin(arc.heading), np.cos(arc.heading)) for arc in arcs])
        near = self._tree.query_ball_point(np.vstack([centres + half, centres - half]), radius_m)
        return np.concatenate(near).astype(np.int64)

    def seed(self, index: int) -> Fit | None:
        """The best track that has a rail through one point of evidence."""
        near = self.around(self.xyz[index], SEED_M)
        offsets = self.xyz[near] - self.xyz[index]
        heading, side, score = _best_straight_pair(offsets, self.weight[near], 2 * self.half_m)
        if score < 1.2:
            return None
        leftward = np.array([-np.sin(heading), np.cos(heading), 0.0])
        fit = self._fit(Arc(self.xyz[index] + side * self.half_m * leftward, heading), near, seeding=True)
        return self._fit(fit.arc, near, seeding=True)

    def follow(self, arc: Arc) -> Fit:
        """Correct an arc from what lies around it; the support is that of the stretch ahead."""
        middle = arc.advanced((AHEAD_M - BEHIND_M) / 2).point
        return self._fit(arc, self.around(middle, (AHEAD_M + BEHIND_M) / 2), seeding=False)

    def _fit(self, arc: Arc, near: np.ndarray, seeding: bool) -> Fit:
        along, lateral, height = arc.locate(self.xyz[near])
        slack = 0.25 + 0.04 * np.abs(along) if seeding else 0.15 + 0.008 * np.abs(along)
        keep = (np.abs(height) < slack) & (np.abs(lateral) < self.half_m + 1.5)
        near, along, lateral, height = near[keep], along[keep], lateral[keep], height[keep]
        weight = self.weight[near]
        bends, first = (_SEED_BENDS, -SEED_M) if seeding else (_FOLLOW_BENDS, 0.0)
        bent = np.where(along > first, along**2 / 2, 0.0)
        scores = _occupancy(along, lateral, bent, weight, bends, self.half_m, -BEHIND_M).sum(axis=1)
        # At a switch both ways score alike, and the way that bends least is the through line.
        best = bends[np.argmax(scores - np.abs(bends) @ [30.0, 250.0 - 200.0 * seeding])][None]
        residual = lateral - best[0, 0] * along - best[0, 1] * bent
        clarity = _clarity(residual, weight * (along > first), self.half_m)
        support = clarity * _occupancy(along, lateral, bent, weight, best, self.half_m, first)[0]
        on = np.abs(np.abs(residual) - self.half_m) < ON_RAIL_M
        side, along, weight = np.sign(residual[on]), along[on], weight[on]
        # However dense the points, a window is worth about forty of them against the prior.
        weight = weight * min(1.0, 40 / max(weight.sum(), 1.0)) / NOISE_M**2
        prior, ones = SEEDING if seeding else FOLLOWING, np.ones(len(along))
        offset, turn, curve = _solve(
            [ones, along, along**2 / 2], lateral[on] - side * self.half_m, weight, prior[:3]
        )
        rise, grade, roll = _solve([ones, along, side * self.half_m], height[on], weight, prior[3:])
        shift = np.array([-np.sin(arc.heading) * offset, np.cos(arc.heading) * offset, rise])
        arc = Arc(
            arc.point + shift, arc.heading + turn, arc.curvature + curve, arc.grade + grade, arc.roll + roll
        )
        return Fit(arc, support, clarity, near[on], along, side > 0)


def _solve(
    columns: list[np.ndarray], values: np.ndarray, weight: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Least squares with a zero-mean Gaussian prior, then once more with outliers weighted down."""
    design, trust = np.array(columns), weight
    for _ in range(2):
        solution = np.linalg.solve(
            (design * trust) @ design.T + np.diag(prior**-2), (design * trust) @ values
        )
        trust = weight / (1 + ((values - solution @ design) / NOISE_M) ** 2)
    return solution


def _clarity(lateral: np.ndarray, weight: np.ndarray, half_m: float) -> np.ndarray:
    """A line that crosses rails or rough ground at random finds as much beside it as on it."""
    strips = np.outer([1, -1], half_m + np.array(STRIPS_M))
    mass = (np.abs(lateral - strips[:, :, None]) < ON_RAIL_M) @ weight
    chance = np.sort(mass[:, 1:])[:, 1:3].mean(axis=1)  # the median: one strip may hold a check rail
    return (1 - chance / np.maximum(mass[:, 0], 1e-9)).clip(0, 1)


@numba.njit(cache=True)
def _occupancy(
    along: np.ndarray,
    lateral: np.ndarray,
    bent: np.ndarray,
    weight: np.ndarray,
    bends: np.ndarray,
    half_m: float,
    first_m: float,
) -> np.ndarray:
    """(H, 2): for each bend and each rail, the sum over bins past `first_m` of the best point in the bin."""
    scores = np.zeros((len(bends), 2))
    best = np.zeros((2, int((AHEAD_M + BEHIND_M) / BIN_M) + 4))
    for h in range(len(bends)):
        best[:] = 0.0
        for i in range(len(along)):
            residual = lateral[i] - bends[h, 0] * along[i] - bends[h, 1] * bent[i]
            miss = (abs(residual) - half_m) / ON_RAIL_M
            if abs(miss) < 1 and along[i] > first_m:
                rail, slot = int(residual < 0), min(int((along[i] - first_m) / BIN_M), best.shape[1] - 1)
                best[rail, slot] = max(best[rail, slot], weight[i] * (1 - miss**4))
        scores[h, 0], scores[h, 1] = best[0].sum(), best[1].sum()
    return scores


@numba.njit(cache=True)
def _best_straight_pair(
    offsets: np.ndarray, weight: np.ndarray, spacing_m: float
) -> tuple[float, int, float]:
    """The heading of a rail through the origin, the side of its partner, and the weaker rail's score."""
    bins = int(2 * SEED_M / BIN_M) + 1
    votes = np.zeros((3, 180, bins))  # the partner on the right, the rail itself, the partner on the left
    for i in range(len(offsets)):
        x, y = offsets[i, 0], offsets[i, 1]
        distance, bearing = np.hypot(x, y), np.arctan2(y, x)
        if distance < 1.0 or abs(offsets[i, 2]) > 0.25 + 0.04 * distance:
            continue
        width = 0.08 / distance + 0.012
        for lateral in (0.0, -spacing_m, spacing_m):
            if abs(lateral) >= distance:
                continue
            # Headings run over half a turn, so a point behind votes as its mirror image ahead does.
            heading, along = bearing - np.arcsin(lateral / distance), np.sqrt(distance**2 - lateral**2)
            for degree in range(
                int(np.ceil(np.degrees(heading - width))), int(np.floor(np.degrees(heading + width))) + 1
            ):
                sign = 1 if degree % 360 < 180 else -1
                row, slot = 1 + sign * int(np.sign(lateral)), int((sign * along + SEED_M) / BIN_M)
                votes[row, degree % 180, slot] = max(votes[row, degree % 180, slot], weight[i])
    totals = votes.sum(axis=2)
    heading, side, score, best = 0.0, 1, 0.0, 0.0
    for degree in range(180):
        for row in (0, 2):
            if totals[1, degree] * totals[row, degree] > best:
                best = totals[1, degree] * totals[row, degree]
                heading, side = np.radians(degree), row - 1
                score = min(totals[1, degree], totals[row, degree])
    return heading, side, score
