"""The classes that a point can take."""

from enum import IntEnum


class RailClass(IntEnum):
    """The values of `rail_class`; 1 to 9 are Rail3D's."""

    NONE = 0
    GROUND = 1
    VEGETATION = 2
    RAIL = 3
    POLE = 4
    WIRE = 5
    SIGNALLING = 6
    FENCE = 7
    INSTALLATION = 8
    BUILDING = 9
    PASSING = 10
