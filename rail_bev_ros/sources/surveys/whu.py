"""WHU-Railway3D (Qiu et al.): its tiles, classes and official split."""

import re

from rail_bev_ros.sources.surveys.class_tables import ClassTable

NAME = "WHU-Railway3D"
_CLASSES = {
    "rails": "rail",
    "track bed": "ground",
    "masts": "pole",
    "support devices": "pole",
    "overhead lines": "wire",
    "fences": "fence",
    "poles": "pole",
    "vegetation": "vegetation",
    "buildings": "building",
    "ground": "ground",
    "others": None,
}
TABLE = ClassTable(
    ("class", "classification"),
    dict(enumerate(_CLASSES)),
    {name: ours for name, ours in _CLASSES.items() if ours},
)
_TILE = re.compile(r"(Tibet-\d+|section\d{3}|L\d+-1-M01-\d{3})\.ply")


def _tiles(plateau: tuple[int, ...], rural: tuple[int, ...], urban: tuple[tuple[int, int], ...]) -> set[str]:
    return {
        *(f"Tibet-{number}.ply" for number in plateau),
        *(f"section{number:03}.ply" for number in rural),
        *(f"L{line}-1-M01-{part:03}.ply" for line, part in urban),
    }


_HELD_OUT = {
    "val": _tiles(
        (4, 6, 9, 16),
        (2, 6, 20, 22, 26, 30, 34, 38, 42, 46, 48, 56),
        ((6, 1), (11, 1), (12, 1), (14, 3), (15, 2), (17, 2), (17, 3), (19, 3)),
    ),
    "test": _tiles(
        (2, 7, 11, 19),
        (8, 14, 24, 28, 32, 36, 40, 44, 50, 52, 58, 60),
        ((5, 2), (7, 1), (10, 3), (12, 2), (13, 1), (16, 1), (18, 1), (19, 2)),
    ),
}


def split_of(file_name: str) -> str | None:
    """train, val or test; None for a file that is not one of the set's tiles."""
    if not _TILE.fullmatch(file_name):
        return None
    return next((split for split, tiles in _HELD_OUT.items() if file_name in tiles), "train")
