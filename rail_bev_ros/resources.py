"""Where the shipped weights and configuration lie."""

from pathlib import Path

from rail_bev_ros.errors import InputError


def shipped(relative: str) -> Path:
    """Find a file such as `models/rail_bev.pt` in a checkout or under an install prefix's `share`."""
    package = Path(__file__).resolve().parent
    for root in (package.parent, *(prefix / "share" / package.name for prefix in package.parents)):
        if (root / relative).exists():
            return root / relative
    raise InputError(f"{relative}: not installed with rail_bev_ros")
