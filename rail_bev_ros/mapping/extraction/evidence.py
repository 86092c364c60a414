"""One pass over a survey that keeps the little that tracks, masts and wires are found from."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numba
import numpy as np
from scipy.spatial import cKDTree

from rail_bev_ros.geometry.classes import RailClass
from rail_bev_ros.mapping.extraction.grouping import voxel_means, voxels
from rail_bev_ros.mapping.tiling.jobs import in_background
from rail_bev_ros.mapping.tiling.survey import Survey

PIXEL_M = 0.1
RIDGE_WINDOW = np.ones((7, 7), np.uint8)  # wider than a rail, and holding some ground at 10 points per m²
BED_WINDOW = np.ones((11, 11), np.uint8)  # wider still, so that the ragged edge of a step is no ridge
UNLABELLED_REACH_M = 200.0  # tiles further than this from any with a rail label are passed over
RIDGE_HEIGHT_M = (0.09, 0.35)
LABELLED_RIDGE_M = 0.05  # enough where the label agrees: ballast and grass often lie high
_EMPTY = np.float32(1e9)
_GROUND, _RAIL, _WIRE = int(RailClass.GROUND), int(RailClass.RAIL), int(RailClass.WIRE)


@dataclass(frozen=True, eq=False)
class Evidence:
    """Thinned points (N, 3), in metres about the survey's origin.

    Each of `rails` is `labelled` as rail, or a `ridge` (narrow, and standing as high above the ground on
    both sides as a rail does), or both. Ridges carry a track through stretches that the network missed,
    and a kerb or a roof's edge that it took for a rail is a step, not a ridge.
    """

    rails: np.ndarray
    labelled: np.ndarray
    ridge: np.ndarray
    poles: np.ndarray
    wires: np.ndarray


def gather_evidence(survey: Survey, advance: Callable[[float], None]) -> Evidence:
    railed = [centre[:2] for centre, _, classes in survey.tiles(stride=7) if (classes == _RAIL).any()]
    tree = cKDTree(np.reshape(railed, (-1, 2)))

    def reduce(tile: tuple[np.ndarray, np.ndarray, np.ndarray]) -> tuple[int, list[np.ndarray]]:
        centre, xyz, classes = tile
        if not len(xyz) or tree.query(centre[:2])[0] > UNLABELLED_REACH_M:
            return len(xyz), nothing
        rails, labelled, ridge = _rail_candidates(xyz, classes)
        poles, wires = xyz[classes == RailClass.POLE], xyz[classes == RailClass.WIRE]
        poles, wires = voxel_means(poles, (0.15, 0.15, 0.25)), voxel_means(wires, (0.3, 0.3, 0.1))
        return len(xyz), [rails + centre, labelled, ridge, poles + centre, wires + centre]

    nothing = [np.empty((0, 3)), np.empty(0, bool), np.empty(0, bool), np.empty((0, 3)), np.empty((0, 3))]
    parts = [nothing]
    for count, part in in_background(reduce, survey.tiles()):
        parts.append(part)
        advance(count)
    return Evidence(*map(np.concatenate, zip(*parts, strict=True)))


def _rail_candidates(xyz: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The highest point of each pixel that is labelled rail or is a ridge, and which of the two it is."""
    rail = np.flatnonzero(classes == _RAIL)
    low, high = (np.array([extreme(xyz[:, 0]), extreme(xyz[:, 1])]) for extreme in (np.min, np.max))
    shape = tuple(((high - low) / PIXEL_M).astype(int) + 2)
    surface, highest = np.full(shape, -_EMPTY), np.zeros(shape, np.int32)
    beside = np.zeros(shape, np.uint8)
    _rasterise(xyz, classes, low.astype(np.float64), surface, highest, beside)
    eroded = cv2.erode(np.where(surface > -_EMPTY, surface, _EMPTY), RIDGE_WINDOW)
    bed = cv2.dilate(np.where(surface > -_EMPTY, eroded, -_EMPTY), BED_WINDOW)
    crest = cv2.dilate(surface, np.ones((3, 3), np.uint8))
    rise = surface - bed
    unlabelled = highest[(rise > RIDGE_HEIGHT_M[0]) & (rise < RIDGE_HEIGHT_M[1])]
    # Rails are thinned apart from the surface, which under a bridge is the deck.
    rail = rail[np.argsort(-xyz[rail, 2], kind="stable")]
    rail = rail[voxels(xyz[rail], (PIXEL_M, PIXEL_M, 2.0))[0]]
    chosen = np.concatenate([rail, unlabelled[classes[unlabelled] != _RAIL]])
    pixel = tuple(((xyz[chosen, :2] - low.astype(np.float64)) / PIXEL_M).astype(int).T)
    above, below = xyz[chosen, 2] - bed[pixel], crest[pixel] - xyz[chosen, 2]
    keep = (below < 0.06) | (below > 1.0)  # not a rail's foot beside its head
    ridge = (above > LABELLED_RIDGE_M) & (above < RIDGE_HEIGHT_M[1])
    # Seen at a grazing angle, a rail hides the ground around it, and nothing speaks against its label.
    ridge |= cv2.dilate(beside, RIDGE_WINDOW)[pixel] == 0
    return xyz[chosen[keep]].astype(np.float64), classes[chosen[keep]] == _RAIL, ridge[keep]


@numba.njit(cache=True, nogil=True)
def _rasterise(
    xyz: np.ndarray,
    classes: np.ndarray,
    low: np.ndarray,
    surface: np.ndarray,
    highest: np.ndarray,
    beside: np.ndarray,
) -> None:
    for i in range(len(xyz)):
        x, y = int((xyz[i, 0] - low[0]) / PIXEL_M), int((xyz[i, 1] - low[1]) / PIXEL_M)
        if classes[i] != _RAIL and classes[i] != _WIRE:
            beside[x, y] = 1
        if classes[i] in (_GROUND, _RAIL) and xyz[i, 2] > surface[x, y]:
            surface[x, y], highest[x, y] = xyz[i, 2], i
