"""What LAS 1.4 asks of a new file's header and times."""

from datetime import UTC, datetime

import laspy
import numpy as np
import pyproj
from laspy.header import GpsTimeType
from laspy.vlrs.known import WktCoordinateSystemVlr

GPS_EPOCH_S = datetime(1980, 1, 6, tzinfo=UTC).timestamp()
WEEK_S = 7 * 24 * 3600
EARLIEST_DATE_S = 1e9  # September 2001. A smaller stamp counts from a boot or a simulation's start.
# GPS time was 13 s ahead of UTC on that date, and one more from each of these.
LEAP_SECONDS_BEFORE = 13
LEAP_SECOND_DATES = [
    datetime(year, month, 1, tzinfo=UTC).timestamp()
    for year, month in ((2006, 1), (2009, 1), (2012, 7), (2015, 7), (2017, 1))
]


def new_header(origin: np.ndarray, crs: pyproj.CRS | None = None, stamp: float = 0.0) -> laspy.LasHeader:
    """Point format 6, in millimetres about `origin` (3,). `stamp` is the first point's time, if any."""
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales, header.offsets = np.full(3, 0.001), origin
    dated = stamp >= EARLIEST_DATE_S
    header.global_encoding.gps_time_type = GpsTimeType.STANDARD if dated else GpsTimeType.WEEK_TIME
    declare_crs(header, crs)
    return header


def declare_crs(header: laspy.LasHeader, crs: pyproj.CRS | None) -> None:
    """Point formats from 6 up must have the WKT bit set, with or without a CRS. Other records stay."""
    header.global_encoding.wkt = True
    records = [*header.vlrs, *(header.evlrs or ())]
    if crs is not None and not any(isinstance(vlr, WktCoordinateSystemVlr) for vlr in records):
        header.vlrs.append(WktCoordinateSystemVlr(_wkt(crs)))


def _wkt(crs: pyproj.CRS) -> str:
    """The specification names the first version of WKT, which cannot express every CRS."""
    try:
        return crs.to_wkt("WKT1_GDAL") or crs.to_wkt()
    except pyproj.exceptions.CRSError:
        return crs.to_wkt()


def gps_times(header: laspy.LasHeader, stamps: np.ndarray) -> np.ndarray:
    """Unix times (N,) as adjusted standard GPS time; stamps with no date as seconds of a week."""
    if header.global_encoding.gps_time_type == GpsTimeType.WEEK_TIME:
        return stamps % WEEK_S
    leaps = LEAP_SECONDS_BEFORE + np.searchsorted(LEAP_SECOND_DATES, stamps, side="right")
    return stamps - (GPS_EPOCH_S + 1e9) + leaps
