"""A simulated survey as a surveyor would receive it: georeferenced LAZ tiles, here with their truth."""

import json
from pathlib import Path

import laspy
import numpy as np
from pyproj import CRS

from rail_bev_ros.io.outputs import SURVEY, replacing
from rail_bev_ros.io.writing.las_header import new_header
from rail_bev_ros.sim.surveys.survey import Survey

FORMAT_VERSION = 1
# A made-up place in ETRS89 / UTM zone 32N, far enough from zero to catch any rounding to float32.
EPSG, ORIGIN = 25832, np.array([565_000.0, 5_935_000.0, 20.0])
TILE_POINTS = 2_000_000


def export_survey(survey: Survey, folder: Path) -> int:
    """Write `truth.json` and `tile_N.laz`, with the true class in `rail_class`. Returns the tile count."""
    count = len(survey.xyz) // TILE_POINTS + 1
    x = survey.xyz[:, 0]
    tile = np.searchsorted(np.quantile(x[::97], np.arange(1, count) / count), x)
    truth = {
        "version": FORMAT_VERSION,
        "crs": f"EPSG:{EPSG}",
        "tracks": [{"left": _placed(track.left), "right": _placed(track.right)} for track in survey.tracks],
        "masts": [{"foot": _placed(mast[:3]), "height_m": float(mast[3])} for mast in survey.masts],
        "contact_wires": [_placed(wire) for wire in survey.contact_wires],
    }
    with replacing(folder, SURVEY) as staged:
        for index in range(count):
            header = new_header(ORIGIN, CRS.from_epsg(EPSG))
            header.add_extra_dim(laspy.ExtraBytesParams("rail_class", np.uint8))
            las, rows = laspy.LasData(header), tile == index
            las.xyz = survey.xyz[rows] + ORIGIN
            las.return_number[:] = las.number_of_returns[:] = 1
            las["rail_class"] = survey.rail_class[rows]
            if survey.intensity is not None:
                las.intensity = (
                    (survey.intensity[rows] * (65535 / survey.intensity.max())).clip(0).astype(np.uint16)
                )
            las.write(staged / f"tile_{index}.laz")
        (staged / "truth.json").write_text(json.dumps(truth))
    return count


def _placed(xyz: np.ndarray) -> list:
    return (xyz + ORIGIN).round(4).tolist()
