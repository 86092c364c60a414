"""How sure the pipeline must be. Every test of significance starts from these two rates."""

from statistics import NormalDist

# The chance that a harmless thing is taken to block the line, in one frame.
FALSE_ALARM_RATE = 1e-3
# The chance that it is doubted, which ends `clear_m` but raises no alarm.
FALSE_DOUBT_RATE = 2e-2

# Against simulated truth, the network's errors are at most this share of the deviations that it gives.
_ERROR_PER_DEVIATION = 0.75
# So many of the track's deviations count in an object's favour before it blocks, and against it for `clear`.
SURE_SIGMAS = _ERROR_PER_DEVIATION * NormalDist().inv_cdf(1 - FALSE_ALARM_RATE)
DOUBT_SIGMAS = _ERROR_PER_DEVIATION * NormalDist().inv_cdf(1 - FALSE_DOUBT_RATE)
# Sideways an error costs only a sliver at the profile's edge, where every mast and platform stands.
EDGE_SIGMAS = _ERROR_PER_DEVIATION * NormalDist().inv_cdf(1 - 5 * FALSE_DOUBT_RATE)
