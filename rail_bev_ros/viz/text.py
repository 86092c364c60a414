"""Words in a picture, and tags that cover neither each other nor what they name."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from rail_bev_ros.viz import palette
from rail_bev_ros.viz.palette import Colour

FONT = cv2.FONT_HERSHEY_SIMPLEX
MAX_TAGS = 6
TAG_SIZE, TAG_PX, TAG_GAP_PX = 0.45, 18, 3


class Area(NamedTuple):
    """An upright rectangle, with y growing downwards."""

    left: float
    top: float
    right: float
    bottom: float

    def overlaps(self, other: "Area", gap: float = 0.0) -> bool:
        return (
            self.left - gap < other.right
            and other.left - gap < self.right
            and self.top - gap < other.bottom
            and other.top - gap < self.bottom
        )


class Tag(NamedTuple):
    """`target` is the part of the picture that it names."""

    text: str
    colour: Colour
    target: Area


def write(
    picture: np.ndarray, text: str, at: tuple[int, int], size: float = 0.5, colour: Colour = palette.TEXT
) -> None:
    """Write from the left end of the baseline."""
    cv2.putText(picture, text, at, FONT, size, colour, 2 if size > 0.8 else 1, cv2.LINE_AA)


def text_width(text: str, size: float = 0.5) -> int:
    return cv2.getTextSize(text, FONT, size, 2 if size > 0.8 else 1)[0][0]


def shortened(text: str, width: int, size: float) -> str:
    """The text, with its middle cut out if it is wider than `width` pixels."""
    text = text[:1000].encode(errors="replace").decode()  # A file's name need not be valid Unicode.
    keep = int(len(text) * width / max(text_width(text, size), 1) / 2.1)
    return text if text_width(text, size) <= width else f"{text[:keep]}...{text[len(text) - keep :]}"


def place_tags(tags: Sequence[Tag], bounds: Area) -> list[tuple[Tag, Area]]:
    """A place within `bounds` for each of the first tags. One that finds no room is left out."""
    tags = tags[: 3 * MAX_TAGS]
    placed: list[tuple[Tag, Area]] = []
    for rank, tag in enumerate(tags):
        free = [
            area
            for area in _places(tag, bounds)
            if not any(area.overlaps(other, TAG_GAP_PX) for _, other in placed)
        ]
        # In a crowd, a tag may cover what is less urgent than its own target.
        choices = (
            area
            for spared in (tags, tags[: rank + 1])
            for area in free
            if not any(area.overlaps(other.target) for other in spared)
        )
        if chosen := next(choices, None):
            placed.append((tag, chosen))
        if len(placed) == MAX_TAGS:
            break
    return placed


def _places(tag: Tag, bounds: Area) -> Iterator[Area]:
    """Nearest first, and away from the middle, where the track is."""
    length, target = text_width(tag.text, TAG_SIZE) + 8, tag.target
    sides = [target.right + 6, target.left - 6 - length]
    if target.right < 0.48 * (bounds.left + bounds.right):
        sides.reverse()
    for row in (1, 2, 0, 3, 4, -1, 5):
        top = target.top - row * (TAG_PX + TAG_GAP_PX)
        for side in sides:
            left = max(min(side, bounds.right - length), bounds.left)
            if left + length <= bounds.right and bounds.top <= top <= bounds.bottom - TAG_PX:
                yield Area(left, top, left + length, top + TAG_PX)


def draw_tags(picture: np.ndarray, tags: Sequence[Tag], bounds: Area) -> None:
    """Each is joined to its target by a line. Give the most urgent first."""
    placed = place_tags(tags, bounds)
    for (_, colour, target), area in placed:
        x, y = (target.left + target.right) / 2, (target.top + target.bottom) / 2
        start = np.clip((x, y), area[:2], area[2:])
        end = np.clip(start, target[:2], target[2:])
        cv2.line(picture, start.astype(int).tolist(), end.astype(int).tolist(), colour, 1, cv2.LINE_AA)
    for tag, area in placed:
        left, top, right, bottom = map(int, area)
        cv2.rectangle(picture, (left, top), (right, bottom), palette.BACKGROUND, cv2.FILLED)
        write(picture, tag.text, (left + 4, bottom - 5), TAG_SIZE, tag.colour)
