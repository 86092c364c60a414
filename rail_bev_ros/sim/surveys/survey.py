"""A simulated survey: a classified cloud of a stretch of line, with the true tracks, masts and wires."""

from dataclasses import dataclass, field, replace

import numpy as np

from rail_bev_ros.errors import InputError
from rail_bev_ros.geometry.tracks import Track
from rail_bev_ros.sim.scene import Scene, build_scene
from rail_bev_ros.sim.spec import SceneSpec
from rail_bev_ros.sim.surveys.clutter import cluttered
from rail_bev_ros.sim.surveys.scanners import SCANNERS, Pass

# Length times density; a profile scanner returns about 15 points for each.
_MOST_WORK = 3e6


@dataclass(frozen=True)
class SurveySpec:
    """`scanner` is profile, accumulated, frame or airborne; it travels from chainage 0 to `length_m`.

    `density` is points per square metre of the bed of its track: exact for a profile or airborne scanner, a
    guide for accumulated sweeps, and unused for one frame. `clutter` adds look-alikes, which have classes
    but are in no other truth: gantries, power lines, thickets, gardens.
    """

    scanner: str = "profile"
    length_m: float = 100.0
    density: float = 1000.0
    noise_m: float = 0.005
    intensity: bool = True
    clutter: bool = False
    scene: SceneSpec = field(default_factory=lambda: SceneSpec(empty_gauge=True))

    def __post_init__(self) -> None:
        if self.scanner not in SCANNERS:
            raise InputError(f"scanner {self.scanner!r}: expected one of {', '.join(SCANNERS)}")
        if not (5 <= self.length_m <= 5000 and 1 <= self.density <= 10_000 and 0 <= self.noise_m <= 0.2):
            raise InputError(
                "survey: expected a length of 5 to 5000 m, a density of 1 to 10000, noise to 0.2 m"
            )
        if self.length_m * self.density > _MOST_WORK:
            raise InputError(f"survey: length times density is over the limit of {_MOST_WORK:,.0f}")


@dataclass(frozen=True, eq=False)
class Survey:
    """In the scene's world frame: `xyz` (N, 3) float32, `intensity` (N,) or None, `rail_class` (N,) uint8.

    An outlier has class 0. The scene, and so the truth, reaches past both ends of the cloud.
    """

    xyz: np.ndarray
    intensity: np.ndarray | None
    rail_class: np.ndarray
    scene: Scene

    @property
    def tracks(self) -> list[Track]:
        return self.scene.tracks

    @property
    def masts(self) -> list[np.ndarray]:
        """Each as x, y, z of the foot, and height."""
        return self.scene.catenary.masts

    @property
    def contact_wires(self) -> list[np.ndarray]:
        return self.scene.catenary.contact_wires


def simulate_survey(seed: int, spec: SurveySpec | None = None) -> Survey:
    """The same seed and spec give the same survey."""
    spec, rng = spec or SurveySpec(), np.random.default_rng([seed, 1])
    scene = build_scene(seed, replace(spec.scene, run_m=spec.length_m))
    solids = cluttered(rng, scene, spec.length_m) if spec.clutter else scene.solids()
    points, classes = SCANNERS[spec.scanner](
        Pass(scene, solids, spec.length_m, spec.density, spec.noise_m, rng)
    )
    return Survey(points[:, :3].copy(), points[:, 3].copy() if spec.intensity else None, classes, scene)
