"""Points as rows of text: delimited files, and the bodies of ASCII PCD and PLY."""

import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.limits import check_limit

AXES = {"easting": "x", "east": "x", "northing": "y", "north": "y", "elevation": "z", "height": "z"}
MAX_TITLE_LINES = 100
MAX_ROW_BYTES = 200
ROUNDING_LIMIT = 1e-3


def name_columns(table: np.ndarray, names: list[str] | None = None) -> np.ndarray:
    """View a table (N, C) as fields. Unnamed columns are x, y, z, intensity, `column_5` and so on.

    Six unnamed columns are coordinates with colours or normals, so they have no intensity.
    """
    if table.ndim != 2 or not 3 <= table.shape[1] <= 256 or table.dtype.kind not in "fiu":
        raise InputError(
            f"expected one row of numbers per point (N, 3 or more), not {table.dtype} {table.shape}"
        )
    if names is None:
        names = ["x", "y", "z", *(f"column_{index + 1}" for index in range(3, table.shape[1]))]
        if len(names) not in (3, 6):
            names[3] = "intensity"
    return np.ascontiguousarray(table).view([(name, table.dtype) for name in names])[:, 0]


def read_declared_rows(lines: Iterable[bytes], declared: np.dtype, count: int) -> np.ndarray:
    """Read `count` rows of the type that a header declares.

    A field stays float64 where the declared type cannot hold what the text says, as with map coordinates
    or Unix times under a float32 header.
    """
    names = declared.names or ()
    wide = [
        (n, declared[n].base if declared[n].base.itemsize == 8 else "f8", declared[n].shape) for n in names
    ]
    if count == 0:
        return np.zeros(0, declared)
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of blank lines and of an empty body.
        rows = np.loadtxt(lines, np.dtype(wide), ndmin=1, encoding="latin-1")
        if len(rows) != count:
            raise InputError(f"{len(rows):,} rows of points where the header declares {count:,}")
        narrow = rows.astype(declared)
        lossy = [
            name
            for name in names
            # Packed colours are bit patterns, not quantities.
            if not name.startswith("rgb") and (np.abs(narrow[name] - rows[name]) > ROUNDING_LIMIT).any()
        ]
    return rows.astype([(n, (rows.dtype if n in lossy else declared)[n]) for n in names]) if lossy else narrow


def read_text(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields (all float64) of a file split by spaces, tabs, commas or semicolons. A header is optional."""
    check_limit(path.stat().st_size, max_points * MAX_ROW_BYTES, "bytes of text")
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        titles: list[str] = []
        for line in stream:
            delimiter = _delimiter(line)
            cells = _cells(line, delimiter)
            if sum(map(_is_number, cells)) >= 3 and not line.lstrip().startswith(("#", "//")):
                break
            titles.append(line)
            if len(titles) > MAX_TITLE_LINES:
                raise InputError(f"no row of x, y, z numbers in the first {MAX_TITLE_LINES} lines")
        else:
            raise InputError("no row of x, y, z numbers in UTF-8 text")
        names = _header(titles, delimiter, len(cells))
        # Beside a header, a column of words is a point's name or code; with none it could hide an axis.
        used = [index for index, cell in enumerate(cells) if names is None or _is_number(cell) or not cell]
        lines = chain([line], stream)
        try:
            table = _load(lines, delimiter, None if len(used) == len(cells) else used, max_points + 1)
        except ValueError:
            stream.seek(0)
            table = _load(
                _tidy_rows(stream, len(titles), delimiter, len(cells), used), None, None, max_points + 1
            )
    check_limit(len(table), max_points, "or more points")
    return name_columns(table, names and [names[index] for index in used]), {}


def _load(lines: Iterable[str], delimiter: str | None, used: list[int] | None, limit: int) -> np.ndarray:
    return np.loadtxt(islice(lines, limit), delimiter=delimiter, usecols=used, quotechar='"', ndmin=2)


def _tidy_rows(
    lines: Iterable[str], skip: int, delimiter: str | None, width: int, used: list[int]
) -> Iterator[str]:
    """The slow path, for decimal commas, empty rows and trailing delimiters. It names the line at fault."""
    for number, line in enumerate(lines, 1):
        cells = _cells(line.partition("#")[0], delimiter)
        if number <= skip or not cells:
            continue
        if len(cells) != width:
            raise InputError(f"line {number} has {len(cells)} values where the first row has {width}")
        for index in used:
            if not _is_number(cells[index]):
                raise InputError(f"line {number}: {cells[index][:40]!r} is not a number")
        yield " ".join(cells[index] for index in used).replace(",", ".")


def _delimiter(line: str) -> str | None:
    """Commas are decimal marks where something else already splits the line into numbers."""
    for mark in ";\t":
        if line.strip().count(mark) >= 2:
            return mark
    words = line.split()
    spaced = len(words) >= 3 and not any(word.startswith(",") or word.endswith(",") for word in words)
    return "," if "," in line and not (spaced and all(map(_is_number, words))) else None


def _cells(line: str, delimiter: str | None) -> list[str]:
    cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _header(titles: list[str], delimiter: str | None, width: int) -> list[str] | None:
    """Column names from the last line above the numbers that names x, y and z."""
    for line in reversed(titles):
        if re.search(r"[\[(]\s*(mm|cm|km|ft|feet)\s*[\])]", line, re.IGNORECASE):
            raise InputError(f"the header {line.strip()[:80]!r} is not in metres")
        cells = _cells(re.sub(r"\s*[\[(].*?[\])]", "", line).strip(" \n").lstrip("#/% "), delimiter)
        names = [re.sub(r"\W+", "_", cell.lower()) or f"column_{i + 1}" for i, cell in enumerate(cells)]
        names = [AXES[name] if AXES.get(name, name) not in names else name for name in names]
        if {"x", "y", "z"} <= set(names):
            if len(names) != width:
                raise InputError(f"the header names {len(names)} columns but the first row has {width}")
            return names
        if len(names) == width and delimiter and not line.lstrip().startswith(("#", "%")):
            raise InputError(f"the header {line.strip()[:80]!r} does not name the columns x, y and z")
    return None
