"""A LiDAR's mount from scans of straight track, by fitting two rail heads. It needs no network."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.frames import make_pose, transform
from rail_bev_ros.geometry.tracks import RAIL_HEAD_WIDTH_M, STANDARD_GAUGE_M
from rail_bev_ros.onboard.track.rail_search import REACH_M, rough_mounts

TOLERANCE_M, TOLERANCE_DEG = 0.03, 0.2
MIN_RADIUS_M = 1500.0
_HEAD_DEPTH_M = 0.05
_FREE, _STRAIGHT = 0.01, 0.2  # How firmly the fit holds the curvature at zero.
_CURVE_UNIT = 1e-3  # Curvature is fitted in 1/km, to be about as large as the other unknowns.


@dataclass(frozen=True, eq=False)
class Calibration:
    """The mount (4, 4), from `used` scans out of `scans`, and its standard error in metres and degrees."""

    pose: np.ndarray
    used: int
    scans: int
    error_m: float
    error_deg: float

    @property
    def precise(self) -> bool:
        return 2 * self.error_m <= TOLERANCE_M and 2 * self.error_deg <= TOLERANCE_DEG


@dataclass(frozen=True, eq=False)
class _Fit:
    """One scan's mount, with the deviations (5,) of its y, z, roll, pitch and yaw."""

    pose: np.ndarray
    sigma: np.ndarray
    straight: bool


def calibrate(
    scans: Iterable[np.ndarray], guess: np.ndarray | None = None, gauge_m: float = STANDARD_GAUGE_M
) -> Calibration:
    """Find y, z, roll, pitch and yaw from scans (N, 3) in the sensor's frame; x stays as in the guess.

    Without a guess the sensor is taken to face more forward than backward, on the track nearest to it.
    """
    guess, spacing_m = np.eye(4) if guess is None else guess, gauge_m + RAIL_HEAD_WIDTH_M
    found = [_fit_scan(np.asarray(scan, np.float64), guess, spacing_m) for scan in scans]
    fits = [fit for fit in found if fit and fit.straight]
    if not fits:
        if any(found):
            raise InputError(f"the track is curved (radius under {MIN_RADIUS_M:.0f} m): use straight track")
        raise InputError(f"no straight pair of rails {gauge_m:g} m apart stands out within {REACH_M:.0f} m")
    # A scan at a switch or a platform may have settled on the wrong pair: follow the largest group.
    departures = np.array([[_departure(other.pose, fit.pose) for other in fits] for fit in fits])
    agree = (np.abs(departures) < (0.1, 0.1, 0.02, 0.01, 0.01)).all(axis=2)
    leader = int(agree.sum(axis=1).argmax())
    group = departures[leader, agree[leader]]
    if 2 * len(group) <= len(fits) or len(group) < min(2, len(found) - 1):
        raise InputError(
            f"only {len(group)} of {len(found)} scans agree on the rails: use plain, straight track"
        )
    weights = np.array([fit.sigma for fit in fits])[agree[leader]] ** -2
    step = np.average(group, axis=0, weights=weights)
    scatter = np.average((group - step) ** 2, axis=0, weights=weights) / max(len(group) - 1, 1)
    error = np.sqrt(np.maximum(1 / weights.sum(axis=0), scatter))
    error_m, error_deg = float(error[:2].max()), float(np.degrees(error[2:].max()))
    if error_m > TOLERANCE_M or error_deg > TOLERANCE_DEG:
        raise InputError(
            f"the rails fix the mount only to {error_m:.2f} m and {error_deg:.1f} degrees: "
            "use more scans of plain track, without weeds or switches"
        )
    return Calibration(_moved(fits[leader].pose, step), len(group), len(found), error_m, error_deg)


def _moved(pose: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A pose shifted in y and z and turned about the sensor, by a step (5,)."""
    turned = Rotation.from_rotvec(step[2:5]) * Rotation.from_matrix(pose[:3, :3])
    return make_pose(pose[:3, 3] + (0, *step[:2]), turned)


def _departure(pose: np.ndarray, reference: np.ndarray) -> np.ndarray:
    turn = Rotation.from_matrix(pose[:3, :3] @ reference[:3, :3].T).as_rotvec()
    return np.concatenate([pose[1:3, 3] - reference[1:3, 3], turn])


def _fit_scan(xyz: np.ndarray, guess: np.ndarray, spacing_m: float) -> _Fit | None:
    with np.errstate(invalid="ignore", over="ignore"):
        distance = np.linalg.norm(xyz, axis=1)
        xyz = xyz[(distance > 0.5) & (distance < REACH_M)]
    nearest_m = np.inf
    for pose in rough_mounts(xyz, guess, spacing_m):
        # If our own track is too overgrown to fit, a cleaner one beside it must not take its place.
        away_m = abs(pose[1, 3] - guess[1, 3])
        nearest_m = min(nearest_m, away_m)
        if away_m < nearest_m + 1.5 and (fit := _fit_rails(xyz, pose, spacing_m)):
            return fit
    return None


def _fit_rails(xyz: np.ndarray, rough: np.ndarray, spacing_m: float) -> _Fit | None:
    """Refine a rough pose, with spacing and curvature free. None unless the ridges are rails."""
    x, y, _ = transform(rough, xyz).T
    xyz = xyz[
        (x > rough[0, 3] - 2) & (np.abs(y) < spacing_m / 2 + 1)
    ]  # It is the track ahead that is straight.
    pose = _level_on_rails(xyz, rough, spacing_m)
    if pose is None:
        return None

    def about_heads(unknowns: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        x, y, z = transform(_moved(pose, unknowns), points).T
        y = y - unknowns[6] * _CURVE_UNIT * (x - pose[0, 3]) ** 2 / 2
        return x, y, np.abs(y) - (spacing_m + unknowns[5]) / 2, z

    def misfit(unknowns: np.ndarray, points: np.ndarray, stiffness: float) -> np.ndarray:
        _, _, outward, z = about_heads(unknowns, points)
        surface = np.maximum(np.abs(outward) - RAIL_HEAD_WIDTH_M / 2, z)
        # Polished tops return little, and a head's side does not say how high it is: press down gently.
        return np.concatenate([surface, 0.1 * z, unknowns[5:] * (0.5, stiffness)])

    unknowns, stiffness = np.zeros(7), _FREE
    for reach in (0.14, 0.1, 0.07, 0.06, 0.06, 0.06):
        x, y, outward, z = about_heads(unknowns, xyz)
        on = (np.abs(outward) < reach) & (z > -_HEAD_DEPTH_M) & (z < reach / 2)
        if min(_stretches(x[on & (y > 0)]), _stretches(x[on & (y < 0)])) < 4:
            return None
        points = xyz[on][_evenly(x[on], y[on])]
        result = least_squares(
            misfit, unknowns, args=(points, stiffness), loss="cauchy", f_scale=reach / 6, max_nfev=15
        )
        unknowns, covariance = result.x, np.linalg.pinv(result.jac.T @ result.jac) * 0.01**2
        if reach < 0.07 and abs(unknowns[6]) < 2 * np.sqrt(covariance[6, 6]):
            stiffness = _STRAIGHT  # A bend that the points do not show would only blur the yaw.
    # A head stands alone: ballast, weeds or a kerb's top would go on beside it at the same height.
    beside = (np.abs(outward) > 0.12) & (np.abs(outward) < 0.24) & (z > -_HEAD_DEPTH_M) & (z < 0.03)
    if abs(unknowns[5]) > 0.05 or beside.sum() > 0.6 * on.sum():
        return None
    # No track is laid more truly than this, however many points lie on it.
    sigma = np.hypot(np.sqrt(np.diag(covariance)[:5]), (0.004, 0.004, 0.001, 0.0004, 0.0004))
    bend = (abs(unknowns[6]) - np.sqrt(covariance[6, 6])) * _CURVE_UNIT
    return _Fit(_moved(pose, unknowns), sigma, bend < 1 / MIN_RADIUS_M)


def _level_on_rails(xyz: np.ndarray, pose: np.ndarray, spacing_m: float) -> np.ndarray | None:
    """Tilt a pose from the ground's plane into that of the highest point on each metre of each rail."""
    x, y, z = transform(pose, xyz).T
    rail = np.flatnonzero((np.abs(np.abs(y) - spacing_m / 2) < 0.1) & (np.abs(z) < 0.7))
    rail = rail[np.argsort(-z[rail])]
    tops = rail[np.unique(np.floor(x[rail] / 1.5) * 2 + (y[rail] > 0), return_index=True)[1]]
    if len(tops) < 8:
        return None
    design = np.column_stack([np.ones(len(tops)), y[tops], x[tops] - pose[0, 3]])
    # Where no beam met the rail the highest point is on the bed, so choose the plane with least above it.
    triples = np.random.default_rng(0).integers(len(tops), size=(400, 3))
    planes = (np.linalg.pinv(design[triples]) @ z[tops][triples][..., None])[..., 0]
    above = z[tops] - planes @ design.T
    on = np.abs(above) < 0.025
    chosen = on[(on.sum(axis=1) - 1.5 * ((above > 0.05) & (above < 0.25)).sum(axis=1)).argmax()]
    height, roll, slope = np.linalg.lstsq(design[chosen], z[tops][chosen], rcond=None)[0]
    turn = make_pose((0, 0, 0), Rotation.from_rotvec([-np.arctan(roll), np.arctan(slope), 0]))
    origin = np.array([pose[0, 3], 0, 0])
    levelled = turn @ make_pose(-origin - (0, 0, height), Rotation.identity()) @ pose
    levelled[0, 3] = pose[0, 3]
    return levelled


def _evenly(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A few points from each metre of each rail, so that the dense first metres do not set the angles."""
    order = np.random.default_rng(0).permutation(len(x))
    slots = (np.floor(x[order]) * 2 + (y[order] > 0)) * 16 + np.arange(len(x)) % 16
    return order[np.unique(slots, return_index=True)[1]]


def _stretches(x: np.ndarray) -> int:
    return len(np.unique(np.floor(x)))
