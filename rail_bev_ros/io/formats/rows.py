"""Rows of text as columns, parsed by pyarrow: delimited files, and the bodies of ASCII PCD and PLY."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
from pyarrow import csv

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.formats.columns import MAX_COLUMNS, join_columns
from rail_bev_ros.io.formats.text_header import COMMENT_MARKS, SPREADSHEET_ERROR
from rail_bev_ros.io.limits import check_limit

ROUNDING_LIMIT = 1e-3
_FLOAT = r"^(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf(inity)?)$"


def read_tidy_rows(
    data: memoryview, delimiter: str, kinds: Sequence[np.dtype], decimal: str = "."
) -> list[np.ndarray] | None:
    """The columns of rows that hold one number of each kind and nothing else. None for any other text."""
    head = bytes(data[:10_000])
    if delimiter == " " and re.search(rb"(?m)^ |  |\t", head):
        data = _single_spaced(data)
        head = bytes(data[:10_000])
    first = re.split(rb"[\r\n]", head)[0]
    # Many writers end every row with a delimiter.
    types = [*map(pa.from_numpy_dtype, kinds), *[pa.null()] * first.endswith(delimiter.encode())]
    try:
        columns = _parse(data, types, csv.ParseOptions(delimiter=delimiter), decimal)[: len(kinds)]
    except pa.ArrowInvalid:
        return None
    return None if any(column.null_count for column in columns) else [c.to_numpy() for c in columns]


def _single_spaced(data: memoryview) -> memoryview:
    """Aligned columns without their padding: to pyarrow each space is another cell."""
    text = np.frombuffer(data, np.uint8)
    padding = (text == ord(" ")) | (text == ord("\t"))
    padding[1:] &= text[:-1] <= ord(" ")
    text = text[~padding]
    text[text == ord("\t")] = ord(" ")
    return text.data


def _parse(
    data: bytes | memoryview, types: list[pa.DataType], options: csv.ParseOptions, decimal: str = "."
) -> list[pa.ChunkedArray]:
    named = {str(index): kind for index, kind in enumerate(types)}
    return csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=list(named)),
        options,
        csv.ConvertOptions(column_types=named, null_values=[""], decimal_point=decimal),
    ).columns


@dataclass(frozen=True)
class Cells:
    """Rows as columns of strings, in which a missing cell is blank.

    For each row, `lines` has its line number, `given` its number of cells, and `filled` that number without
    the blank cells at its end.
    """

    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    given: np.ndarray
    filled: np.ndarray

    def select(self, rows: np.ndarray) -> "Cells":
        columns = [column.filter(rows) for column in self.columns]
        return Cells(columns, self.lines[rows], self.given[rows], self.filled[rows])

    def matches(self, index: int, pattern: str) -> np.ndarray:
        """Which rows (N,) have `pattern` in a column."""
        from pyarrow import compute

        return compute.match_substring_regex(self.columns[index], pattern).to_numpy()

    def numbers(self, index: int, kind: str = "f8", decimal: str = ".") -> np.ndarray:
        """A column (N,), with NaN for a blank. InputError names the first cell that is no number."""
        from pyarrow import compute

        cells = self.columns[index]
        if decimal == ",":  # The marks change places, so that a point is no longer part of a number.
            cells = compute.replace_substring(compute.replace_substring(cells, ".", "'"), ",", ".")
        cells = compute.if_else(compute.equal(cells, ""), "nan", cells)
        try:
            return cells.cast(pa.from_numpy_dtype(np.dtype(kind))).to_numpy()
        except pa.ArrowInvalid:
            good = compute.match_substring_regex(cells, _FLOAT if "f" in kind else r"^-?\d+$").to_numpy()
            row = int(good.argmin())
            mark = " with a decimal comma" * (decimal == ",")
            self.refuse(row, f": {self.columns[index][row].as_py()[:40]!r} is not a number{mark}")

    def words(self, index: int) -> np.ndarray:
        """A column (N,) as it was written."""
        coded = self.columns[index].combine_chunks().dictionary_encode()
        return np.array(coded.dictionary.to_pylist(), str)[coded.indices.to_numpy()]

    def refuse(self, row: int, fault: str) -> NoReturn:
        raise InputError(f"line {self.lines[row]:,}{fault}")


def split_cells(data: memoryview, delimiter: str, first_line: int, width: int = 1, skip: str = "") -> Cells:
    """Split any rows into `width` columns or more. A `delimiter` of " " is any run of white space.

    Comments, empty rows and lines equal to `skip` are left out.
    """
    from pyarrow import compute  # It takes as long to import as a tidy sweep takes to read.

    text = str(data, "utf-8", "backslashreplace").replace("\u2212", "-").replace("\ufeff", "").encode()
    whole_lines = csv.ParseOptions(delimiter="\x1f", quote_char=False, ignore_empty_lines=False)
    [lines] = _parse(text or b"\n", [pa.string()], whole_lines)
    bare = compute.utf8_trim(lines, f' \t"{delimiter}')
    wanted = compute.not_equal(bare, "").to_numpy() & compute.not_equal(lines, skip).to_numpy()
    if any(mark.encode() in text for mark in COMMENT_MARKS):
        comment = compute.match_substring_regex(lines, rf"^ *({'|'.join(COMMENT_MARKS)})").to_numpy()
        wanted &= ~comment | compute.match_substring_regex(lines, f"^{SPREADSHEET_ERROR}").to_numpy()
        lines = compute.replace_substring_regex(lines, r"(\d)\s+#\s.*", r"\1")
    numbers, lines = first_line + np.flatnonzero(wanted), lines.filter(wanted)
    if delimiter == " ":
        lines = compute.binary_join(compute.ascii_split_whitespace(compute.ascii_trim_whitespace(lines)), " ")
    unquoted = lines
    if b'"' in text:
        start = f"(^|[{delimiter}])"
        lines = compute.replace_substring_regex(lines, f'{start} +"', r'\1"')
        unquoted = compute.replace_substring_regex(lines, f'{start}"([^"]|"")*"', r"\1_")
        for line in numbers[compute.match_substring_regex(unquoted, f'{start}"').to_numpy()][:1]:
            raise InputError(f"line {line:,} opens a quotation mark and does not close it in that line")
    given, filled = (
        compute.count_substring(part, delimiter).to_numpy() + 1
        for part in (unquoted, compute.utf8_rtrim(unquoted, f" \t{delimiter}"))
    )
    widest = int(given.max(initial=width))
    check_limit(widest, MAX_COLUMNS, "values in a line")
    padded = compute.binary_join_element_wise(
        lines, compute.binary_repeat(delimiter, widest - given), "\n", ""
    )
    if not len(padded):
        return Cells([lines] * width, numbers, given, filled)
    text = b"".join(_characters(chunk) for chunk in padded.chunks if len(chunk))
    columns = _parse(text, [pa.string()] * widest, csv.ParseOptions(delimiter=delimiter))[
        : filled.max(initial=width)
    ]
    return Cells([compute.utf8_trim_whitespace(column) for column in columns], numbers, given, filled)


def _characters(strings: pa.StringArray) -> pa.Buffer:
    """The strings end to end, as Arrow stores them."""
    _, offsets, characters = strings.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return characters[ends[strings.offset] : ends[strings.offset + len(strings)]]


def read_declared_rows(data: memoryview, first_line: int, declared: np.dtype, count: int) -> np.ndarray:
    """The `count` rows of the type that a header declares. `first_line` is where `data` starts in its file.

    A field stays float64 where the declared type cannot hold what the text says, as with map coordinates
    or Unix times under a float32 header.
    """
    types = {name: declared[name] for name in declared.names or ()}
    sizes = [kind.itemsize // kind.base.itemsize for kind in types.values()]
    check_limit(sum(sizes), len(data) if count else sum(sizes), "values in a point")
    # 64-bit integers do not survive float64.
    wide = [f"{kind.base.kind}8" if kind.base.itemsize == 8 else "f8" for kind in types.values()]
    kinds = np.repeat(wide, sizes).tolist()
    values = read_tidy_rows(data, " ", list(map(np.dtype, kinds)))
    if values is None:
        cells = split_cells(data, " ", first_line, len(kinds))
        for row in np.flatnonzero(cells.given != len(kinds))[:1]:
            cells.refuse(row, f" has {cells.given[row]} values where the header declares {len(kinds)}")
        values = [cells.numbers(index, kind) for index, kind in enumerate(kinds)]
    if len(values[0]) != count:
        raise InputError(f"{len(values[0]):,} rows of points where the header declares {count:,}")
    columns = {}
    for (name, kind), size, end in zip(types.items(), sizes, np.cumsum(sizes), strict=True):
        exact = np.stack(values[end - size : end], axis=1) if kind.shape else values[end - 1]
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = exact.astype(kind.base)
            # Packed colours are bit patterns, not quantities.
            lossy = not name.startswith("rgb") and (np.abs(narrow - exact) > ROUNDING_LIMIT).any()
        columns[name] = exact if lossy else narrow
    return join_columns(columns)
