"""This process's memory, as Linux counts it."""

from pathlib import Path


def resident_bytes() -> int:
    return _status("VmRSS")


def peak_bytes() -> int:
    """The most that has been resident. `ru_maxrss` would carry over the parent's."""
    return _status("VmHWM")


def _status(name: str) -> int:
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(name)]
    return int(line.split()[1]) * 1024
