"""Reading delimited text clouds: `.txt`, `.xyz`, `.csv`, `.tsv`, `.pts` and `.asc`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import INTENSITY_NAMES, default_names, join_columns
from rail_bev_ros.io.formats.text_header import TextHeader, read_header
from rail_bev_ros.io.limits import check_limit

if TYPE_CHECKING:
    from rail_bev_ros.io.formats.rows import Cells

MAX_ROW_BYTES = 200
MAX_LINE_CHARACTERS = 10_000
SUMMARY = r"(?i)^((grand |sub)?totals?|sum|mean|average):?$"
ADD_HEADER = "add a header line that names the columns, such as `id x y z` or `id northing easting height`"


def read_text(path: Path, max_points: int) -> tuple[np.ndarray, dict[str, Any]]:
    """Fields of float64, with NaN for a blank. A column that holds any word is kept as strings."""
    from rail_bev_ros.io.formats.rows import read_tidy_rows, split_cells  # Only text needs pyarrow.

    check_limit(path.stat().st_size, max_points * MAX_ROW_BYTES, "bytes of text")
    with path.open(encoding="utf-8", errors="surrogateescape", newline="") as stream:
        header = read_header(iter(lambda: stream.readline(MAX_LINE_CHARACTERS), ""))
    data = np.memmap(path, np.uint8, "r").data[len("".join(header.titles).encode(errors="surrogateescape")) :]
    # A .pts file has the number of a scan's points on a line of its own above them.
    above = [title.strip("\ufeff \t\r\n") for title in header.titles if title.strip()]
    count = int(above[-1]) if above and above[-1].isdecimal() and path.suffix.lower() == ".pts" else None

    names = header.names or default_names(len(header.first_row))
    decimal = "," if header.delimiter != "," and "," in "".join(header.first_row) else "."
    if values := read_tidy_rows(data, header.delimiter, [np.dtype("f8")] * len(names), decimal):
        _check_scan(count, len(values[0]), len(header.titles))
        columns = dict(zip(names, values, strict=True))
    else:
        width = len(header.names or "xyz")
        cells = split_cells(data, header.delimiter, len(header.titles) + 1, width, header.line)
        columns = _untidy_columns(*_without_counts(cells, count, len(header.titles)), header)
    check_limit(len(columns["x"]), max_points, "points")
    if header.names is None:
        _refuse_numbering(list(columns.values()), header)
    return join_columns(columns), {}


def _check_scan(declared: int | None, found: int, line: int) -> None:
    if declared not in (None, found):
        raise InputError(f"line {line:,} declares {declared:,} points but {found:,} follow")


def _without_counts(cells: "Cells", count: int | None, line: int) -> tuple["Cells", np.ndarray]:
    """Drop the lines that count a scan's points. Also gives the width (N,) of each row's scan, or 0."""
    is_count = cells.filled == 1
    if is_count.any():
        is_count &= cells.matches(0, r"^\d+$")
    starts = np.flatnonzero(is_count)
    sizes = np.diff([-1, *starts, len(is_count)]) - 1
    _check_scan(count, sizes[0], line)
    if not len(starts):
        return cells, np.zeros(len(is_count), int)
    for row, size in zip(starts, sizes[1:], strict=True):
        _check_scan(int(cells.columns[0][row].as_py()), size, cells.lines[row])
    points = cells.select(~is_count)
    return points, points.given[np.repeat(np.cumsum(sizes) - sizes, sizes)]


def _untidy_columns(cells: "Cells", scan_widths: np.ndarray, header: TextHeader) -> dict[str, np.ndarray]:
    width, named = len(cells.columns), header.names or []
    if named and width > len(named) + header.spare:
        row = int(np.argmax(cells.filled > len(named) + header.spare))
        cells.refuse(row, f" has {cells.filled[row]} values where the header names {len(named)} columns")
    names = (
        [*named, *(f"column_{i + 1}" for i in range(len(named), width))] if named else default_names(width)
    )
    strict = [name for name in names if name in (*"xyz",) or name.removeprefix("scalar_") in INTENSITY_NAMES]
    axes = [names.index(axis) for axis in "xyz"]
    decimal = "," if any(cells.matches(index, ",").any() for index in axes) else "."

    columns = {}
    for index, name in enumerate(names):
        try:
            columns[name] = cells.numbers(index, decimal=decimal)
        except InputError as error:
            if index == 0 and not named and not cells.matches(0, r"^[-+]?[\d.,]+$").any():
                raise InputError(f"{error}; {ADD_HEADER}") from None
            # An unnamed fourth column may hold codes, but without a letter it is miswritten intensity.
            if name in strict and (named or index < 3 or not cells.matches(index, r"\pL").any()):
                raise
            columns[name if named else f"column_{index + 1}"] = cells.words(index)

    if (first := columns[next(iter(columns))]).dtype.kind == "U":
        for row in np.flatnonzero(cells.matches(0, SUMMARY))[:1]:
            cells.refuse(row, f" is a spreadsheet's {str(first[row])!r}, not a point; delete it")

    # A row may stop before its codes, but a missing number more likely means a damaged row.
    needed = max(
        index + 1
        for index, (name, values) in enumerate(columns.items())
        if (name in strict if named else values.dtype.kind == "f")
    )
    # Scans of one file may differ in having intensity and colours. Six values are colours without intensity.
    short = (cells.given < needed) & ((cells.given != scan_widths) | (scan_widths == 6))
    for row in np.flatnonzero(short)[:1]:
        other = "the header names" if named else f"line {cells.lines[cells.filled.argmax()]:,} has"
        cells.refuse(row, f" has {cells.given[row]} values where {other} {width}")
    for axis, index in zip("xyz", axes, strict=True):
        for row in np.flatnonzero(cells.matches(index, "^$") if np.isnan(columns[axis]).any() else [])[:1]:
            cells.refuse(row, f": {axis} is blank" + ("" if named or row else f"; {ADD_HEADER}"))
    # Rows that are all short could lack any of the header's columns.
    if named and cells.given.max() < len(named):
        raise InputError(f"the header names {len(named)} columns but the rows have {cells.given.max()}")
    return columns


def _refuse_numbering(columns: list[np.ndarray], header: TextHeader) -> None:
    """Without a header, numbers that count the rows or the columns would pass for coordinates."""
    first, second = columns[0][:1000], columns[1][:1000]
    if not (second % 1 > 0).any():
        return
    if header.first_row == [str(index) for index in range(len(columns))]:
        raise InputError(f"its first row only numbers the columns; replace it, and {ADD_HEADER}")
    steps = np.diff(first)
    counts_up = len(steps) > 1 and not (first % 1).any() and (steps != 0).all() and np.median(steps) == 1
    if counts_up and len(columns) > 3 and columns[3].dtype.kind == "f":
        raise InputError(f"its first column looks like point numbers; {ADD_HEADER}")
