"""The track bed as the points show it: a second opinion on the height of the rails."""

import numpy as np
from numba import njit

BED_HALF_WIDTH_M = 1.2
USUAL_BED_M = -0.22


@njit(cache=True, fastmath=True)
def lowest_returns(coordinates: np.ndarray, count: int) -> np.ndarray:
    """The height of the lowest return on the sleepers in each of `count` metres; 99 where there is none."""
    lowest = np.full(count, 99.0, np.float32)
    for m in range(len(coordinates)):
        j = np.uintp(np.int32(coordinates[m, 0]))
        if abs(coordinates[m, 1]) < np.float32(BED_HALF_WIDTH_M) and coordinates[m, 2] < lowest[j]:
            lowest[j] = coordinates[m, 2]
    return lowest


@njit(cache=True)
def bed_level(lowest: np.ndarray, start: int, stop: int) -> float:
    """The bed's median height over a stretch; NaN where too little of it returns."""
    seen, count = np.empty(stop - start), 0
    for height in lowest[start:stop]:
        if height < 50:
            k = count
            while k and seen[k - 1] > height:
                seen[k], k = seen[k - 1], k - 1
            seen[k], count = height, count + 1
    return seen[count // 2] if count >= 5 else np.nan


@njit(cache=True)
def rail_top(lowest: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Per station (S, 2): how far the rail top lies above its estimate, and the deviation that remains.

    Far away the network knows the rails' height less well than the foot of whatever stands there shows it.
    """
    usual = bed_level(lowest, 25, 60)
    if not -0.45 < usual < 0.05:
        usual = USUAL_BED_M
    result = np.zeros((len(sigma), 2))
    for j in range(len(sigma)):
        prior, foot = sigma[j, 1], 99.0
        for i in range(max(j - 1, 0), min(j + 2, len(lowest))):
            foot = min(foot, lowest[i])
        noise = 0.04 + 0.0004 * j
        result[j, 1] = prior
        if abs(foot - usual) < 3 * np.hypot(prior, noise):
            weight = prior**2 / (prior**2 + noise**2)
            result[j, 0], result[j, 1] = weight * (foot - usual), prior * np.sqrt(1 - weight)
    return result
