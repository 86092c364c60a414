"""The largest inputs that are accepted. Each is checked against a header, before the data is read."""

from rail_bev_ros.errors import InputError

MAX_SWEEP_POINTS = 10_000_000
MAX_FILE_POINTS = 200_000_000
MAX_IMAGE_PIXELS = 64_000_000
MAX_CALIBRATION_BYTES = 1_000_000
MAX_LABEL_BYTES = 500_000_000


def check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"{count:,} {unit}, over the limit of {limit:,}")
