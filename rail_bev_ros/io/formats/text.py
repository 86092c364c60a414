"""Points as rows of text: delimited files, and the bodies of ASCII PCD and PLY."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import join_columns, name_columns
from rail_bev_ros.io.limits import check_limit

AXES = {"easting": "x", "east": "x", "northing": "y", "north": "y", "elevation": "z", "height": "z"}
MAX_TITLE_LINES = 100
MAX_ROW_BYTES = 200
ROUNDING_LIMIT = 1e-3
MAX_LINE_CHARACTERS = 10_000
# A spreadsheet's #N/A or #VALUE! is a bad value, not the start of a comment.
COMMENT = re.compile(r"(#(?!N/A|NV|[A-Z/0]+[!?])|^//|^%).*")
BOM = "\ufeff"
NUMERIC = re.compile(r"[-+\u2212]?([.,]?\d[\d.,']*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)


def read_declared_rows(stream: BinaryIO, declared: np.dtype, count: int) -> np.ndarray:
    """Read `count` rows of the type that a header declares, and leave the file just past them.

    A field stays float64 where the declared type cannot hold what the text says, as with map coordinates
    or Unix times under a float32 header.
    """
    if count == 0:
        return np.zeros(0, declared)
    kinds = {name: declared[name] for name in declared.names or ()}
    wide = np.dtype(
        [(n, kind.base if kind.base.itemsize == 8 else "f8", kind.shape) for n, kind in kinds.items()]
    )
    whole = any(wide[name].base.kind != "f" for name in kinds)  # 64-bit integers do not survive float64.
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of blank lines and of an empty body.
        if not whole and (fast := _parse_file(stream.name, stream.tell(), wide.itemsize // 8, None, count)):
            rows = fast[0].view(wide)[:, 0]
            stream.seek(fast[1], io.SEEK_CUR)
        else:
            rows = np.loadtxt(islice(filter(bytes.strip, stream), count), wide, ndmin=1, encoding="latin-1")
        if len(rows) != count:
            raise InputError(f"{len(rows):,} rows of points where the header declares {count:,}")
        columns = {}
        for name, kind in kinds.items():
            narrow = rows[name].astype(kind.base)
            # Packed colours are bit patterns, not quantities.
            lossy = not name.startswith("rgb") and (np.abs(narrow - rows[name]) > ROUNDING_LIMIT).any()
            columns[name] = rows[name] if lossy else narrow
    return join_columns(columns)


def read_text(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields (all float64) of a file split by spaces, tabs, commas or semicolons. A header is optional."""
    check_limit(path.stat().st_size, max_points * MAX_ROW_BYTES, "bytes of text")
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as stream:
        titles: list[str] = []
        for line in iter(lambda: stream.readline(MAX_LINE_CHARACTERS), ""):
            delimiter = _delimiter(line.lstrip(BOM))
            cells = _cells(line, delimiter)
            # A damaged first row must be reported as one, not passed over as a title.
            if _is_row(cells):
                break
            titles.append(line)
            if len(titles) > MAX_TITLE_LINES:
                raise InputError(f"no row of x, y, z numbers in the first {MAX_TITLE_LINES} lines")
        else:
            raise InputError("no row of x, y, z numbers in UTF-8 text")
        names = _header(titles, delimiter, len(cells))
        # Beside a header, a column that is words in this row may be a point's name or code.
        used = [
            index
            for index, cell in enumerate(cells)
            if names is None or names[index] in (*"xyz", "intensity") or NUMERIC.fullmatch(cell)
        ]
        start = len(("".join(titles) or BOM * line.startswith(BOM)).encode(errors="surrogateescape"))
        fast = _parse_file(path, start, len(cells), delimiter, max_points + 1)
        if fast is None:
            stream.seek(0)
            rows = _tidy_rows(stream, len(titles), delimiter, len(cells), used)
        table = fast[0] if fast else np.loadtxt(islice(rows, max_points + 1), ndmin=2)
    check_limit(len(table), max_points, "or more points")
    return name_columns(table, names and [names[index] for index in used]), {}


def _parse_file(
    path: Path | str, start: int, width: int, delimiter: str | None, limit: int
) -> tuple[np.ndarray, int] | None:
    from rail_bev_ros.io.formats.number_rows import parse_rows  # Only text needs Numba.

    return parse_rows(np.asarray(np.memmap(path, np.uint8, "r"))[start:], width, delimiter, limit)


def _is_row(cells: list[str]) -> bool:
    """Whether a line is data: a title is mostly words, a comment is marked, a point count stands alone."""
    numbers = sum(NUMERIC.fullmatch(cell) is not None for cell in cells)
    return (numbers >= 3 or numbers > max(len(cells) / 2, 1)) and not COMMENT.match(cells[0])


def _tidy_rows(
    lines: Iterable[str], skip: int, delimiter: str | None, width: int, used: list[int]
) -> Iterator[str]:
    """The slow path, for decimal commas, empty rows and trailing delimiters. It names the line at fault."""
    for number, line in enumerate(lines, 1):
        cells = _cells(COMMENT.sub("", line), delimiter)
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
    line = line.lstrip(BOM)
    parts = (
        next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True))
        if delimiter and '"' in line
        else line.split(delimiter)
    )
    cells = [cell.strip().strip('"') for cell in parts]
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
    other = ""
    for line in reversed(titles):
        if re.search(r"[\[(]\s*(mm|cm|km|ft|feet)\s*[\])]|\b(mm|cm|km|ft)(\W+\2\b){2}", line, re.IGNORECASE):
            raise InputError(f"the header {line.strip()[:80]!r} is not in metres")
        cells = _cells(re.sub(r"\s*[\[(].*?[\])]", "", line).lstrip(f"{BOM}#/% "), delimiter)
        names = [re.sub(r"\W+", "_", cell.lower()) or f"column_{i + 1}" for i, cell in enumerate(cells)]
        names = [AXES[name] if AXES.get(name, name) not in names else name for name in names]
        if {"x", "y", "z"} <= set(names):
            if len(names) != width:
                raise InputError(f"the header names {len(names)} columns but the first row has {width}")
            return names
        # A line of words with spaces between may be a title, but not if it names geographic coordinates.
        is_header = delimiter and len(names) == width and not line.lstrip(f"{BOM} ").startswith(("#", "%"))
        if is_header or {"lat", "latitude"} & set(names):
            other = line.strip()
    if other:
        raise InputError(f"the header {other[:80]!r} does not name the columns x, y and z")
    return None
