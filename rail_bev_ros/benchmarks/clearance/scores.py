"""Scores the outcomes of the clearance benchmark's trials against its targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from rail_bev_ros.benchmarks.clearance.figures import Figure, median, share, what_ends_clear
from rail_bev_ros.benchmarks.clearance.trials import SIZES_M, Trial
from rail_bev_ros.onboard.results import Status

PLACE_TOLERANCE_M = 2.0  # From the object's centre, which is up to a metre behind the face that blocks.
RANGE_BANDS_M = ((0, 20), (20, 40), (40, 60), (60, 80), (80, 120), (120, 160))


class Outcome(NamedTuple):
    """A trial, the pipeline's answer, and how many returns the placed object gave."""

    trial: Trial
    status: Status
    returns: int

    @property
    def along_m(self) -> float:
        return self.trial.placed.along_m if self.trial.placed else float("inf")

    @property
    def side_m(self) -> float:
        """The shortest side of a shape of set size, else 0."""
        return min(self.trial.placed.size) if self.trial.placed and self.trial.placed.size else 0.0

    @property
    def found(self) -> bool:
        """`blocked`, and by something at the object's place."""
        tolerance = PLACE_TOLERANCE_M * (
            2.5 if self.trial.role == "other" else 1
        )  # A fallen tree is 8 m long.
        return self.status.blocked_m is not None and abs(self.status.blocked_m - self.along_m) < tolerance

    @property
    def passed(self) -> bool:
        return self.status.clear_m > self.along_m + self.side_m / 2


def figures(outcomes: Sequence[Outcome]) -> list[Figure]:
    """An object that a curve or a crest hides from the sensors counts as missed."""

    def of(role: str) -> list[Outcome]:
        return [outcome for outcome in outcomes if outcome.trial.role == role]

    standing, empty = of("standing"), of("empty")
    straight = [o for o in standing if o.trial.line == "straight"]
    clear = [o.status.clear_m for o in empty if o.trial.line == "straight"]
    return [
        share("standing person blocked, to 80 m", [o.found for o in standing if o.along_m <= 80], 0.99),
        share("standing person blocked, to 150 m, straight", [o.found for o in straight], 0.9),
        share(
            "standing person blocked, 80 to 150 m, straight", [o.found for o in straight if o.along_m > 80]
        ),
        share("lying person blocked, to 40 m", [o.found for o in of("lying")], 0.9),
        share("clear past a lying person", [o.passed for o in of("lying")]),
        share("unseen shape of 0.7 to 1.2 m blocked, to 60 m", [o.found for o in of("unseen")], 0.95),
        share("tree, cable, rock or pallets blocked, to 60 m", [o.found for o in of("other")]),
        share(
            "clear past a shape of 0.7 m or more",
            [o.passed for o in outcomes if o.side_m >= 0.7],
            0.005,
            True,
        ),
        share("empty line blocked", [o.status.state == "blocked" for o in empty], 0.005, True),
        share("empty line unknown", [o.status.state == "unknown" for o in empty]),
        median("median clear_m, empty straight line", clear, 100),
    ]


def range_by_size(outcomes: Sequence[Outcome]) -> dict[float, list[Figure]]:
    """For each side of an unseen shape, the share that blocks in each band of range."""
    sized = [outcome for outcome in outcomes if outcome.trial.role == "sized"]
    return {
        side: [
            share(f"{near}-{far} m", [o.found for o in sized if o.side_m == side and near < o.along_m <= far])
            for near, far in RANGE_BANDS_M
        ]
        for side in SIZES_M
    }


def report(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Everything that the benchmark stores, with each failed trial's seed so that it can be run again."""
    return {
        "version": 1,
        "frames": len(outcomes),
        "figures": [figure.stored() for figure in figures(outcomes)],
        "range_by_size": {side: [f._asdict() for f in row] for side, row in range_by_size(outcomes).items()},
        "what_ends_clear_on_empty_line": what_ends_clear(o.status for o in outcomes if not o.trial.placed),
        "failures": [
            {
                "seed": o.trial.seed,
                "line": o.trial.line,
                "placed": o.trial.placed and vars(o.trial.placed),
                "returns": o.returns,
                "status": o.status._asdict(),
            }
            for o in outcomes
            if (not o.found if o.trial.placed else o.status.state != "clear")
        ],
    }
