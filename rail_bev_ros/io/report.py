"""`metrics.json`, and the reports: each is one HTML page that needs no other file."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment

from rail_bev_ros.io.atomic import atomic_file
from rail_bev_ros.io.images import compress_pixels

FORMAT_VERSION = 1

Cell = str | int | float | None


@dataclass(frozen=True)
class Table:
    """Floats are shown to three decimals, and None as n/a."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True, eq=False)
class Picture:
    """`image` is (H, W, 3) uint8 BGR, or the bytes of a JPEG file."""

    caption: str
    image: np.ndarray | bytes


@dataclass(frozen=True)
class Chart:
    """`lines` holds x and y values by name. A line breaks where a value is not finite.

    Both axes start at zero. `bands` holds a colour and the ranges of x to shade with it, by name.
    """

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Any, Any]]
    bands: Mapping[str, tuple[str, Sequence[tuple[float, float]]]] = field(default_factory=dict)
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    tables: Sequence[Table] = ()
    pictures: Sequence[Picture] = ()
    charts: Sequence[Chart] = ()


def write_metrics(path: Path, metrics: Mapping[str, Any]) -> None:
    """Write strict JSON: a figure that is not finite becomes null."""
    loose = json.dumps({"format_version": FORMAT_VERSION, **metrics}, default=_plain)
    with atomic_file(path) as staged:
        staged.write_text(json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=1) + "\n")


def write_report(path: Path, title: str, summary: str, sections: Sequence[Section]) -> None:
    """Every string is escaped, so names from the user's data stay text."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=format_cell, jpeg=_jpeg, plot=_plot)
    template = environment.from_string(Path(__file__).with_name("report.html.j2").read_text("utf-8"))
    with atomic_file(path) as staged:
        staged.write_text(
            template.render(title=title, summary=summary, sections=sections), "utf-8", "replace"
        )


def format_cell(value: Cell) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.3f}" if math.isfinite(value) else "n/a"
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    return "n/a" if value is None else value


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _jpeg(image: np.ndarray | bytes) -> str:
    return base64.b64encode(image if isinstance(image, bytes) else compress_pixels(image).data).decode()


def _plot(chart: Chart) -> dict[str, Any]:
    """The axes' ends, and each line's unbroken pieces and each band's ranges as shares of them."""
    lines = {name: np.array(values, np.float64).T.reshape(-1, 2) for name, values in chart.lines.items()}
    points = np.vstack([*lines.values(), [1e-3, 1e-3]])
    largest = points[np.isfinite(points).all(1)].max(0)
    ends = [
        next(
            step * power for step in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10) if step * power >= value * (1 - 1e-9)
        )
        for value, power in zip(largest, 10 ** np.floor(np.log10(largest)), strict=True)
    ]
    return {
        "ends": ends,
        "lines": {name: _pieces(points / ends) for name, points in lines.items()},
        "bands": {
            name: (colour, np.minimum(np.divide(ranges, ends[0]), 1).tolist())
            for name, (colour, ranges) in chart.bands.items()
        },
    }


def _pieces(points: np.ndarray) -> list[list[list[float]]]:
    """A point that stands alone is doubled, so that it is drawn as a dot."""
    edges = np.flatnonzero(np.diff(np.isfinite(points).all(1), prepend=False, append=False)).reshape(-1, 2)
    return [points[first:last].round(4).tolist() * (1 + (last - first == 1)) for first, last in edges]
