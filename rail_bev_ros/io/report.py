"""What every evaluation leaves: `metrics.json`, and one HTML page that needs no other file."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
    """`image` is (H, W, 3) uint8 BGR."""

    caption: str
    image: np.ndarray


@dataclass(frozen=True)
class Chart:
    """`lines` holds x and y values by name. Both axes start at zero."""

    title: str
    x_label: str
    y_label: str
    lines: Mapping[str, tuple[Any, Any]]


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


def _jpeg(image: np.ndarray) -> str:
    return base64.b64encode(compress_pixels(image).data).decode()


def _plot(chart: Chart) -> dict[str, Any]:
    """The axes' ends, and each line's finite points as shares of them."""
    lines = {name: np.array(values, np.float64).T.reshape(-1, 2) for name, values in chart.lines.items()}
    lines = {name: points[np.isfinite(points).all(1)] for name, points in lines.items()}
    largest = np.vstack([*lines.values(), [1e-3, 1e-3]]).max(0)
    ends = [
        next(step * power for step in (1, 1.5, 2, 2.5, 5, 10) if step * power >= value * (1 - 1e-9))
        for value, power in zip(largest, 10 ** np.floor(np.log10(largest)), strict=True)
    ]
    return {
        "ends": ends,
        "lines": {name: (points / ends).round(4).tolist() for name, points in lines.items()},
    }
