"""The plan picture: the thinned cloud from above, with the map drawn over it."""

import cv2
import numpy as np

from rail_bev_ros.geometry.classes import CLASS_COLOURS, RailClass
from rail_bev_ros.mapping.export.preview import Preview
from rail_bev_ros.mapping.features import LineMap

SIZE_PX = np.array([2000, 1300])
MARGIN_PX, LEGEND_PX = 40, 50
MAX_PX_PER_M = 40.0
BESIDE_TRACK_M = 30.0
INK, PAPER = (40, 40, 40), 250
RAIL, MAST, WIRE, ALERT = (
    tuple(CLASS_COLOURS[kind, ::-1].tolist())
    for kind in (RailClass.RAIL, RailClass.POLE, RailClass.WIRE, RailClass.SIGNALLING)
)


def draw_plan(preview: Preview, line: LineMap) -> np.ndarray:
    """A BGR picture, turned so that the line runs across it."""
    line = line.moved(-preview.origin)
    shown = np.concatenate([track.centre for track in line.tracks] or [preview.xyz, np.zeros((1, 3))])[:, :2]
    axis = np.linalg.eigh(np.cov(shown.T, ddof=0))[1][:, 1]
    axis = axis if axis[0] > 0 else -axis
    turn = np.array([[axis[0], axis[1]], [axis[1], -axis[0]]])  # rows count downwards
    low, high = np.quantile(shown @ turn, [0, 1] if line.tracks else [0.002, 0.998], axis=0)
    low, high = low - [10, BESIDE_TRACK_M], high + np.array([10, BESIDE_TRACK_M])
    scale = min(((SIZE_PX - 2 * MARGIN_PX) / (high - low)).min(), MAX_PX_PER_M)
    size = np.array([SIZE_PX[0], (high - low)[1] * scale + 2 * MARGIN_PX]).astype(int)

    def pixels(xyz: np.ndarray) -> np.ndarray:
        return ((xyz[..., :2] @ turn - (low + high) / 2) * scale + size / 2).clip(-1e6, 1e6).astype(np.int32)

    picture = np.full((size[1] + LEGEND_PX, size[0], 3), PAPER, np.uint8)
    order = np.argsort(preview.xyz[:, 2])
    places, colours = pixels(preview.xyz[order]), preview.colours[order, ::-1] // 2 + PAPER // 2
    inside = ((places >= 0) & (places < size)).all(axis=1)
    picture[places[inside, 1], places[inside, 0]] = colours[inside]
    picture = cv2.erode(picture, np.ones((2, 2), np.uint8))
    for wire in line.wires:
        cv2.polylines(picture, [pixels(wire.line)], False, WIRE, 1 + wire.contact, cv2.LINE_AA)
    for number, track in enumerate(line.tracks, 1):
        cv2.polylines(picture, [pixels(track.left), pixels(track.right)], False, RAIL, 2, cv2.LINE_AA)
        _write(picture, str(number), pixels(track.centre[0]) + np.array([-24, 6]))
    for mast in line.masts:
        cv2.circle(picture, pixels(mast.foot).tolist(), 6, MAST, cv2.FILLED, cv2.LINE_AA)
    for found in line.encroachments:
        cv2.circle(picture, pixels(found.place).tolist(), 10, ALERT, 2, cv2.LINE_AA)
    _draw_legend(picture, scale, turn[1])
    return picture


def _draw_legend(picture: np.ndarray, px_per_m: float, north: np.ndarray) -> None:
    row = len(picture) - LEGEND_PX // 2
    picture[-LEGEND_PX:] = PAPER
    names = {"rail": RAIL, "wire": WIRE, "mast": MAST, "encroachment": ALERT}
    for index, (name, colour) in enumerate(names.items()):
        cv2.circle(picture, (MARGIN_PX + 110 * index, row), 7, colour, cv2.FILLED, cv2.LINE_AA)
        _write(picture, name, np.array([MARGIN_PX + 110 * index + 14, row + 6]))
    length_m = 10 ** np.floor(np.log10(500 / px_per_m))
    cv2.line(picture, (750, row), (750 + int(length_m * px_per_m), row), INK, 3)
    _write(picture, f"{length_m:g} m", np.array([760 + length_m * px_per_m, row + 6]))
    centre = np.array([picture.shape[1] - 2 * MARGIN_PX, row])
    tail, tip = ((centre + way * north).astype(int).tolist() for way in (-18, 18))
    cv2.arrowedLine(picture, tail, tip, INK, 2, cv2.LINE_AA, tipLength=0.3)
    _write(picture, "+y", centre + np.array([26, 6]))


def _write(picture: np.ndarray, text: str, place: np.ndarray) -> None:
    cv2.putText(picture, text, place.astype(int).tolist(), cv2.FONT_HERSHEY_SIMPLEX, 0.6, INK, 1, cv2.LINE_AA)
