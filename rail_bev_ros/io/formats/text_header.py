"""The top of a text cloud: where its rows start, what splits them, and what its columns are called."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from rail_bev_ros.errors import InputError

MAX_TITLE_LINES = 100
COMMENT_MARKS = ("#", "//", "%")
SPREADSHEET_ERROR = r"#(N/A|NV|[A-Z/0]+[!?])"  # A bad value, not the start of a comment.
NUMERIC = re.compile(r"[-+\u2212]?([.,]?\d[\d.,'\s]*(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)

_PLACE = "(p|pos|position|pt|point|points|coord|coordinate|world|map|utm|local|global)"
_HEIGHT = r"(ortho(metric)?_|ellips(oid|oidal)?_)?height|elev(ation)?|alt(itude)?|level|rl|up|h(ö|oe)he"
# Ways to name x, y and z, in order of preference.
AXIS_NAMES = (
    ("x", "y", "z"),
    ("(utm_)?east(ing)?|rechtswert|ost", "(utm_)?north(ing)?|hochwert|nord", _HEIGHT),
    ("e", "n", "h|u"),
    tuple(f"{_PLACE}_?{axis}|{axis}_?{_PLACE}" for axis in "xyz"),
)
_METRES = "m|met(re|er)s?"
_OTHER_UNITS = r"[mcdk]m|(milli|centi|deci|kilo)met(re|er)s?|(us)?_?ft(us)?|feet|foot|inch(es)?|deg(rees?)?"
_UNIT = re.compile(rf"(?<![a-z])({_OTHER_UNITS})(?![a-z])", re.IGNORECASE)
_STATED_UNIT = re.compile(rf"(\bunits?\W+|\bin\s+|[\[(]\s*)({_OTHER_UNITS})\b", re.IGNORECASE)
_GEOGRAPHIC = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])", re.IGNORECASE)
# A number, a date, a label or a little word: what titles have and lists of columns do not.
_PROSE = re.compile(r"v?\d[\d.:/-]*,?|.*:|of|the|by|from|for|with|and|in|on|at", re.IGNORECASE)
_NOTE = "\u2063"  # Joins a name to what stood in brackets after it.


@dataclass(frozen=True)
class TextHeader:
    """`titles` are the lines above the `first_row`. `names` is None if none of them, `line`, names columns.

    A `delimiter` of " " is any run of white space. `spare` counts the header's blank cells after its names.
    """

    titles: list[str]
    first_row: list[str]
    delimiter: str
    names: list[str] | None = None
    line: str = ""
    spare: int = 0


def read_header(lines: Iterable[str]) -> TextHeader:
    """Refuses a header that it does not understand, since the first three columns may then be anything."""
    titles: list[str] = []
    for line in islice(lines, MAX_TITLE_LINES):
        delimiter = _delimiter(line)
        row = _split(line, delimiter)
        # A damaged first row must be reported as one, not passed over as a title.
        numbers = sum(NUMERIC.fullmatch(cell) is not None for cell in row)
        if (numbers >= 3 or numbers > max(len(row) / 2, 1)) and not _is_comment(line):
            break
        titles.append(line)
    else:
        raise InputError(f"no row of x, y, z numbers in its first {MAX_TITLE_LINES} lines of UTF-8 text")
    header = TextHeader(titles, row, delimiter)
    worded = [title for title in titles if re.search(r"[^\W\d]", title)]
    for title in reversed(worded):
        cells = _header_cells(title, delimiter)
        if len(cells) >= 3 and sum(bool(_UNIT.fullmatch(cell.strip(_NOTE))) for cell in cells) >= 2:
            _refuse_unit(title)
        if names := _column_names(title, cells):
            spare = len(title.rstrip("\r\n")) - len(title.rstrip(f"\r\n{delimiter}"))
            header = TextHeader(
                titles, row, delimiter, names, title.rstrip("\r\n"), spare * (delimiter != " ")
            )
            break
    for title in worded:
        if title.rstrip("\r\n") != header.line and _STATED_UNIT.search(title):
            _refuse_unit(title)
        if header.names is None and _may_name_columns(title, header, title is worded[-1]):
            raise InputError(
                f"the header {title.strip()[:80]!r} does not name the columns x, y and z; "
                "call them so, or delete the line if it is a title"
            )
    return header


def _is_comment(line: str) -> bool:
    return line.lstrip("\ufeff \t").startswith(COMMENT_MARKS) and not re.match(SPREADSHEET_ERROR, line)


def _delimiter(line: str) -> str:
    """Commas are decimal marks where something else already splits the line into numbers."""
    for mark in ";\t|":
        if line.strip().count(mark) >= 2:
            return mark
    words = line.split()
    spaced = sum(bool(NUMERIC.fullmatch(word)) and word.strip(",") == word for word in words) >= 3
    return "," if "," in line and not spaced else " "


def _split(line: str, delimiter: str) -> list[str]:
    """The cells, without the blank ones at the end."""
    line = line.lstrip("\ufeff")
    line = " ".join(line.split()) if delimiter == " " else line.rstrip()
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header_cells(line: str, delimiter: str) -> list[str]:
    """A header in a comment often has another delimiter than the rows."""
    line = re.sub(r" *[\[(](.*?)[\])]", lambda note: _NOTE + re.sub(r"\W+", "_", note[1]), line)
    line = line.lstrip("\ufeff#/% ")
    cells = _split(line, delimiter)
    return cells if len(cells) > 1 else _split(line, _delimiter(line))


def _column_names(line: str, cells: list[str]) -> list[str] | None:
    """Distinct names in lower case, with the axes as x, y and z. None if the cells do not name all three."""
    names = [re.sub(r"\W+", "_", cell.partition(_NOTE)[0].lower()).strip("_") for cell in cells]

    def find(pattern: str) -> list[int]:
        whole = re.compile(f"({pattern})(_?({_METRES}|{_OTHER_UNITS}))?")
        return [index for index, name in enumerate(names) if whole.fullmatch(name)]

    any_height = "|".join(z for _, _, z in AXIS_NAMES)
    choices = ((find(x), find(y), find(z) or find(any_height)) for x, y, z in AXIS_NAMES)
    if (found := next(filter(all, choices), None)) is None:
        return None
    axes = {}
    for axis, (index, *others) in zip("xyz", found, strict=True):
        if others:
            raise InputError(
                f"the header has both {names[index]} and {names[others[0]]}; call only one {axis}"
            )
        if re.search(f"({_OTHER_UNITS})$", names[index]) or _UNIT.search(cells[index]):
            _refuse_unit(line)
        axes[index] = axis
    distinct: list[str] = []
    for index, name in enumerate(names):
        if not name or name in (*"xyz", *distinct):
            name = f"{name or 'column'}_{index + 1}"
        distinct.append(axes.get(index, name))
    return distinct


def _may_name_columns(line: str, header: TextHeader, is_last: bool) -> bool:
    """Whether a line could be a header. Names with spaces in them make it wider than the rows."""
    cells, width = _header_cells(line, header.delimiter), len(header.first_row)
    if _GEOGRAPHIC.search(line) and (len(cells) >= width or is_last) and not re.search(r"\d\.\d", line):
        return True
    if len(cells) < 3 or any(map(_PROSE.fullmatch, cells)):
        return False
    if _is_comment(line):
        return len(cells) == width or (is_last and len(cells) > width > 3)
    return len(cells) == width or (width > 3 and len(cells) >= width - 1)


def _refuse_unit(line: str) -> None:
    raise InputError(f"the header {line.strip()[:80]!r} is not in metres; convert the coordinates first")
