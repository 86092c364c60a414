"""The classes that a point can take."""

from enum import IntEnum

import numpy as np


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


# RGB (256, 3), indexed by class value. A fine-tuned model's further classes repeat the ten colours.
_COLOURS = "9c8f7e 4f9d45 e8262b 1f6fe0 f2c200 e040e0 00b5b8 ff8a1f 8a6fc0 ff9db5"
CLASS_COLOURS = np.resize(np.frombuffer(bytes.fromhex(_COLOURS), np.uint8), (255, 3))
CLASS_COLOURS = np.vstack([np.zeros(3, np.uint8), CLASS_COLOURS])
