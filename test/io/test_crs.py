import re

import laspy
import pyproj
import pytest
from laspy.vlrs.known import WktCoordinateSystemVlr

from rail_bev_ros.errors import InputError
from rail_bev_ros.io.crs import las_georeference

US_FOOT_M = 1200 / 3937


def georeference(wkt):
    header = laspy.LasHeader(point_format=6)
    header.vlrs.append(WktCoordinateSystemVlr(wkt))
    return las_georeference("a.las", header)


@pytest.mark.parametrize("version", ["WKT1_GDAL", "WKT1_ESRI", "WKT2_2019"])
@pytest.mark.parametrize(
    ("code", "units"), [("2263", (US_FOOT_M, US_FOOT_M)), ("25832", (1, 1)), ("26918+6360", (1, US_FOOT_M))]
)
def test_a_stray_or_missing_bracket_anywhere_leaves_the_units(code, units, version):
    wkt = pyproj.CRS(f"EPSG:{code}").to_wkt(version)
    for at in (bracket.start() for bracket in re.finditer(r"[][]", wkt)):
        for damaged in (wkt[:at] + wkt[at] + wkt[at:], *[wkt[:at] + wkt[at + 1 :]] * (wkt[at] == "]")):
            found = georeference(damaged)
            assert (found.horizontal_m, found.vertical_m) == pytest.approx(units), damaged


@pytest.mark.parametrize("code", [25832, 4326])
def test_the_epsg_code_of_a_damaged_wkt_gives_its_crs(code):
    wkt = pyproj.CRS(code).to_wkt("WKT1_GDAL").replace("]],", "]]],", 1)
    assert georeference(wkt).crs.to_epsg() == code


@pytest.mark.parametrize(
    "wkt", ['PROJCS["a",GEOGCS["b",UNIT["degree",0.0174]]]]', 'GEOGCS["b"]]', "nonsense"]
)
def test_a_wkt_without_units_is_refused(wkt):
    with pytest.raises(InputError, match="units are unknown"):
        georeference(wkt)
