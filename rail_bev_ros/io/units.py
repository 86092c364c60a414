"""Refusing coordinates that cannot be metres, before hours are spent on them."""

from pathlib import Path

import numpy as np

from rail_bev_ros.errors import InputError

REACH_M = 1e8  # No grid on Earth reaches so far, but a driver's stand-in for "no return" may.
MAX_RELIEF_M = 3000.0  # More than a railway climbs in one file; as millimetres, less than a mast.
WIDE_M, SPARSE_M = 5000.0, 5.0  # So wide and so sparse a cloud shows no rail; as millimetres it would.
MIN_SPARSE_POINTS = 2000  # Fewer may be a sample of a wide area, and take no time.
MAX_NEAR_RANGE_M = 300.0  # A quarter of any LiDAR's returns are nearer than this.
SWEEP_SAMPLE = 1000


def within_reach(source: object, xyz: np.ndarray) -> np.ndarray:
    """The points of a sample (N, 3) that can be places. Stand-ins are few values, however often repeated."""
    near = (np.abs(xyz) < REACH_M).all(axis=1)
    far = xyz[~near & np.isfinite(xyz).all(axis=1)]
    if len(far) and len(np.unique(far, axis=0)) > max(len(np.unique(xyz[near], axis=0)), 1):
        raise InputError(
            f"{source}: its coordinates reach {np.abs(far).max():.3g}, further than any place on Earth in "
            "metres; if they are millimetres, scale them to metres first"
        )
    return xyz[near]


def check_survey_units(path: Path, xyz: np.ndarray) -> None:
    """Refuse degrees and millimetres in a sample (N, 3) of a survey with no CRS, all of it within reach."""
    width, height = np.ptp(xyz[:, :2], axis=0).max(), np.ptp(xyz[:, 2])
    if 0 < width < 0.2 and height > 100 * width and 1 < np.abs(xyz[:, :2]).max() <= 360:
        raise InputError(
            f"{path}: its coordinates look like degrees, and it declares no CRS; project it to metres first"
        )
    *plan, height = np.ptp(np.quantile(xyz, [0.01, 0.99], axis=0, method="nearest"), axis=0)
    if height > MAX_RELIEF_M or (max(plan) > WIDE_M and _is_sparse(xyz)):
        raise InputError(
            f"{path}: its coordinates look like millimetres or centimetres: as metres it would be "
            f"{max(plan):,.0f} m long and {height:,.0f} m high; scale it to metres, or give it a CRS"
        )


def _is_sparse(xyz: np.ndarray) -> bool:
    from scipy.spatial import cKDTree

    xyz = np.unique(xyz, axis=0)
    if len(xyz) < MIN_SPARSE_POINTS:
        return False
    gaps = cKDTree(xyz).query(xyz[:: len(xyz) // MIN_SPARSE_POINTS], k=2)[0][:, 1]
    return bool(np.median(gaps) > SPARSE_M)


def check_sweep_units(source: object, xyz: np.ndarray) -> None:
    """Refuse a sweep (N, 3) whose points do not lie around its sensor."""
    sample = within_reach(source, xyz[:: len(xyz) // SWEEP_SAMPLE + 1].astype(np.float64))
    ranges = np.linalg.norm(sample[sample.any(axis=1)], axis=1)
    if len(ranges) and (near := np.quantile(ranges, 0.25)) > MAX_NEAR_RANGE_M:
        raise InputError(
            f"{source}: most of its points lie over {near:,.0f} m from the sensor, so they are in "
            "millimetres, centimetres or map coordinates; a sweep must be in metres from the train"
        )
