"""Random choices of a scene."""

from collections.abc import Sequence
from typing import cast

import numpy as np


def pick[Option](
    rng: np.random.Generator, options: Sequence[Option], p: Sequence[float] | None = None
) -> Option:
    """`rng.choice` of one option, which NumPy's annotations take for an integer whatever the options are."""
    return cast(Option, rng.choice(np.array(options), p=p))


def decide(rng: np.random.Generator, wanted: bool | None, chance: float) -> bool:
    """What is `wanted`, or else true by `chance`. It always draws, so that later draws stay the same."""
    drawn = rng.random() < chance
    return drawn if wanted is None else wanted
