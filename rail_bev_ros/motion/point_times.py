"""When each point of a sweep was measured."""

import numpy as np

MAX_SWEEP_S = 0.5  # Point times spread wider than this are not the seconds of one sweep.


def point_delays(times: np.ndarray | None, stamp: float) -> np.ndarray | None:
    """Each point's float32 seconds after `stamp`; None where there are no times, or not those of one sweep.

    Drivers leave zeros and wild values among the times, so the sweep is judged by the bulk of them.
    """
    if times is None:
        return None
    sample = times[:: len(times) // 251 + 1]
    sample = sample[np.isfinite(sample) & (sample != 0)]
    if not len(sample):
        return np.zeros(len(times), np.float32)
    middle = float(np.median(sample))
    bulk = sample[abs(sample - middle) < MAX_SWEEP_S / 2]
    if len(bulk) < 0.8 * len(sample):
        return None
    zero = min(0.0, stamp, key=lambda start: abs(middle - start))
    if abs(middle - zero) > MAX_SWEEP_S:  # The sensor's own clock: take the stamp as the sweep's start.
        zero = float(bulk.min())
    with np.errstate(over="ignore", invalid="ignore"):
        delays = np.asarray(times - zero, np.float32)
        return np.where(abs(delays - np.float32(middle - zero)) < MAX_SWEEP_S, delays, np.float32(0))
