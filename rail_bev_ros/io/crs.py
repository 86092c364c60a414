"""A cloud's coordinate reference system, and the way from it to metres and back."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from rail_bev_ros.errors import InputError

if TYPE_CHECKING:
    import laspy
    import pyproj

# GeoTIFF keys, and the EPSG codes of the units that they may hold.
MODEL_TYPE, LINEAR_UNITS, VERTICAL_CRS, VERTICAL_UNITS = 1024, 3076, 4096, 4099
MODEL_PROJECTED = 1
WKT_RECORD = 2112
UNIT_M = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937}
# A grid that stretches lengths by more than this (Web Mercator) would misstate the gauge by 3 mm.
MAX_SCALE_ERROR = 0.002
_WKT_UNIT = re.compile(r'UNIT[][(\s]+"([^"]*)"[][,\s]+(\d*\.?\d+)')


@dataclass(frozen=True)
class Georeference:
    """What a file declares: its CRS, and the metres in one horizontal and one vertical unit."""

    crs: "pyproj.CRS | None" = None
    horizontal_m: float = 1.0
    vertical_m: float = 1.0

    @property
    def name(self) -> str:
        return self.crs.name if self.crs else "no CRS"

    def metric_frame(self, path: Path, point: np.ndarray) -> "MetricFrame":
        """A frame in true metres, z up, that holds around `point` (3,), given in the file's units."""
        if self.crs is None:
            return MetricFrame(self)
        import pyproj

        plan = _plan_crs(self.crs)
        if plan.geodetic_crs is None:  # a site grid
            return MetricFrame(self)
        try:
            geographic = pyproj.crs.GeographicCRS(datum=plan.datum)
            longitude, latitude, _ = pyproj.Transformer.from_crs(plan, geographic, always_xy=True).transform(
                *point
            )
        except pyproj.exceptions.ProjError:  # a projection that PROJ lacks is still a grid in known units
            longitude = latitude = np.inf
        if not (abs(longitude) <= 360 and abs(latitude) <= 90):
            if plan.is_projected:
                return MetricFrame(self)
            raise InputError(f"{path}: its coordinates do not fit its CRS, {self.name}; correct the CRS")
        conversion = pyproj.crs.coordinate_operation.TransverseMercatorConversion(latitude, longitude)
        local = pyproj.crs.ProjectedCRS(conversion, geodetic_crs=geographic)
        projection = pyproj.Transformer.from_crs(
            plan, local.to_3d() if plan.is_geocentric else local, always_xy=True
        )
        if plan.is_projected:
            steps = np.array(projection.transform(*(point[:2] + np.eye(2) / self.horizontal_m).T))
            if not np.abs(np.hypot(*steps) - 1).max() > MAX_SCALE_ERROR:
                return MetricFrame(self)
        return MetricFrame(self, projection)


@dataclass(frozen=True, eq=False)
class MetricFrame:
    """The file's own grid scaled to metres or, with `projection`, a local transverse Mercator."""

    source: Georeference
    projection: "pyproj.Transformer | None" = None

    @property
    def _scale(self) -> np.ndarray:
        horizontal = 1.0 if self.projection else self.source.horizontal_m
        return np.array([horizontal, horizontal, self.source.vertical_m])

    def to_metres(self, xyz: np.ndarray) -> np.ndarray:
        if self.projection:
            xyz = np.column_stack(self.projection.transform(*xyz.T))
        return xyz if (self._scale == 1).all() else xyz * self._scale

    def from_metres(self, xyz: np.ndarray) -> np.ndarray:
        xyz = xyz / self._scale
        if self.projection:
            x, y, z = xyz.T
            return np.column_stack(self.projection.transform(x, y, z, direction="INVERSE"))
        return xyz


def _plan_crs(crs: "pyproj.CRS") -> "pyproj.CRS":
    """The horizontal part, without its wrappers."""
    while crs.is_bound or crs.is_compound:
        crs = (crs.source_crs if crs.is_bound else None) or crs.sub_crs_list[0]
    return crs


def las_georeference(path: Path, header: "laspy.LasHeader") -> Georeference:
    """Read a LAS header's WKT or GeoTIFF keys. Heights share the plan's unit unless they declare one."""
    import pyproj

    keys = {k.id: k.value_offset for vlr in header.vlrs.get("GeoKeyDirectoryVlr") for k in vlr.geo_keys}
    records = [*header.vlrs, *(header.evlrs or ())]
    wkt = next((vlr.string for vlr in records if vlr.record_id == WKT_RECORD and hasattr(vlr, "string")), "")
    # PROJ stops at a bracket that closes too early, and takes the units after it to be metres.
    unquoted = re.sub(r'"[^"]*"', "", wkt)
    sound, crs = unquoted.count("[") == unquoted.count("]"), None
    try:
        crs = header.parse_crs() if sound else None
    except pyproj.exceptions.CRSError:
        sound = False
    if not sound:
        if salvaged := _from_damaged_wkt(wkt):
            return salvaged
        if LINEAR_UNITS not in keys:
            raise InputError(f"{path}: its CRS record cannot be read, so its units are unknown")
    # For a user-defined projection laspy answers with the geographic CRS that it is based on.
    if crs is None or (crs.is_geographic and keys.get(MODEL_TYPE) == MODEL_PROJECTED):
        horizontal = UNIT_M.get(keys.get(LINEAR_UNITS, 0), 1.0)
        return Georeference(None, horizontal, UNIT_M.get(keys.get(VERTICAL_UNITS, 0), horizontal))
    plan = _plan_crs(crs)
    horizontal = 1.0 if plan.is_geographic else plan.axis_info[0].unit_conversion_factor
    if len(crs.axis_info) == 3:
        return Georeference(crs, horizontal, crs.axis_info[2].unit_conversion_factor)
    vertical = UNIT_M.get(keys.get(VERTICAL_UNITS, 0))
    if str(keys.get(VERTICAL_CRS)) in (
        pyproj.get_codes("EPSG", "VERTICAL_CRS") if VERTICAL_CRS in keys else ()
    ):
        heights = pyproj.CRS.from_epsg(keys[VERTICAL_CRS])
        unit = heights.axis_info[0].unit_conversion_factor
        # Files often name a metric height system and then override its unit.
        if vertical is None or np.isclose(vertical, unit):
            both = pyproj.crs.CompoundCRS(f"{crs.name} + {heights.name}", [crs, heights])
            return Georeference(pyproj.CRS(both), horizontal, unit)
    return Georeference(crs, horizontal, vertical or horizontal)


def _from_damaged_wkt(text: str) -> Georeference | None:
    """What a damaged WKT, such as one with a stray bracket, still says: its units, and often an EPSG code.

    The brackets are not mended, since a wrong guess would move parameters and give another CRS.
    """
    import pyproj

    plan, *heights = re.split(r"\bVERT_?CR?S\b", text)
    horizontal, vertical = (_WKT_UNIT.findall(part) for part in (plan, "".join(heights)))
    codes = re.findall(r'"EPSG"[],\s"]+(\d+)', plan)
    crs = None
    if codes and codes[-1] in pyproj.get_codes("EPSG", "CRS"):  # The last is the CRS's own, if it has one.
        crs = pyproj.CRS.from_epsg(codes[-1])
    if not re.search(r"\b(PROJCR?S|LOCAL_CS|ENGCRS)\b", plan):
        if crs is None or not (crs.is_geographic or crs.is_geocentric):
            return None
        return Georeference(crs, 1.0, float(vertical[-1][1]) if vertical else 1.0)
    # A projected CRS states its unit of length after its unit of angle.
    if not horizontal or re.search("degree|grad|radian", horizontal[-1][0], re.IGNORECASE):
        return None
    unit = float(horizontal[-1][1])
    if crs and not (crs.is_projected and np.isclose(crs.axis_info[0].unit_conversion_factor, unit, 1e-7)):
        crs = None
    return Georeference(crs, unit, float(vertical[-1][1]) if vertical else unit)
