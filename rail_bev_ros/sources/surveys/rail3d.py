"""Rail3D (Kharroubi et al.): its tiles, classes and split."""

import re

from rail_bev_ros.dla.settings import RAIL_CLASSES
from rail_bev_ros.sources.surveys.class_tables import ClassTable

NAME = "Rail3D"
# The published benchmark has nine classes. Only a later part of the set uses the tenth.
TABLE = ClassTable(("classification", "class"), dict(RAIL_CLASSES[:9]))
_HELD_OUT: dict[str, dict[str, tuple[int, ...]]] = {
    "sncf": {"val": (9, 11, 13), "test": (4, 7, 8)},
    "hmls": {"val": (2, 5, 8, 18, 26, 27), "test": (4, 12, 20, 22, 24, 25)},
    "infrabel": {},  # Its split is not published.
}


def split_of(file_name: str) -> str | None:
    """train, val or test; None for a file that is not one of the set's tiles.

    A scene cut into tiles, such as `sncf_04_1.ply` and `sncf_04_2.ply`, stays together in its split.
    """
    match = re.fullmatch(r"(sncf|hmls|infrabel)[_-]?(\d+)(\D.*)?\.(ply|las|laz)", file_name.lower())
    if not match:
        return None
    return next((split for split, tiles in _HELD_OUT[match[1]].items() if int(match[2]) in tiles), "train")
