"""Bringing any sensor's intensity to 0..1."""

import numpy as np

# What the network is given for a cloud without intensity.
NO_INTENSITY = -1.0
_SAMPLE = 200_000


def robust_limits(sample: np.ndarray | None) -> tuple[float, float] | None:
    """The 1st and 99th percentile, or None where intensity is absent or constant.

    Take them once per input, never per tile. Unlike min and max, one reflector does not move them.
    """
    if sample is None:
        return None
    values = np.asarray(sample[:: len(sample) // _SAMPLE + 1], np.float64)
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.percentile(values, [1, 99])
    return (float(low), float(high)) if high > low else None


def normalise(values: np.ndarray | None, limits: tuple[float, float] | None) -> np.ndarray | None:
    """Intensity (N,) as float32 in 0..1; NaN counts as dark."""
    if values is None or limits is None:
        return None
    scaled = np.subtract(values, limits[0], dtype=np.float32)
    scaled /= limits[1] - limits[0]
    return np.fmin(np.fmax(scaled, 0, out=scaled), 1, out=scaled)
