"""`rail-bev simulate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from rail_bev_ros.cli import options
from rail_bev_ros.cli.options import given, option_for
from rail_bev_ros.cli.terminal import counted, progress_bar
from rail_bev_ros.io.outputs import SURVEY, claim_folder
from rail_bev_ros.sources.simulated.settings import RunSettings

simulate = typer.Typer(help="Write simulated data with ground truth.", no_args_is_help=True)

Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="Chooses the scene.")]


@simulate.command()
def run(
    out: Annotated[Path, Option(help="The bag's folder.")],
    frames: Annotated[int | None, option_for(RunSettings, "frames")] = None,
    seed: Annotated[int | None, option_for(RunSettings, "seed")] = None,
    speed: Annotated[float | None, option_for(RunSettings, "speed_mps")] = None,
    person: Annotated[float | None, option_for(RunSettings, "person_m")] = None,
    radius: Annotated[float | None, option_for(RunSettings, "radius_m")] = None,
    image_scale: Annotated[float | None, option_for(RunSettings, "image_scale")] = None,
    storage: options.Storage = "mcap",
    jpeg: options.Jpeg = False,
) -> None:
    """A bag of a moving train: cloud, image, calibration, odometry and ground truth."""
    from rail_bev_ros.sources.bags.export import export_bag
    from rail_bev_ros.sources.simulated.runs import simulate_run

    settings = RunSettings(
        **given(
            frames=frames,
            seed=seed,
            speed_mps=speed,
            person_m=person,
            radius_m=radius,
            image_scale=image_scale,
        )
    )
    readings = counted(simulate_run(settings), settings.frames, "Simulating")
    typer.echo(f"Wrote {export_bag(readings, out, storage, jpeg):,} frames to {out}")


@simulate.command()
def survey(
    out: Annotated[Path, Option(help="Folder for the clouds.")],
    seed: Seed = 0,
    length: Annotated[float | None, Option(help="Metres of line; 100 by default.")] = None,
    scanner: Annotated[
        str | None, Option(help="profile (the default), accumulated, airborne or frame.")
    ] = None,
    density: Annotated[
        float | None, Option(help="Points per square metre of track bed; 1000 by default.")
    ] = None,
    noise: Annotated[float | None, Option(help="Range noise in metres; 0.005 by default.")] = None,
) -> None:
    """Georeferenced LAZ tiles with a true class per point, and the true tracks, masts and wires."""
    claim_folder(out, SURVEY)
    from rail_bev_ros.sim.surveys.survey import SurveySpec, simulate_survey
    from rail_bev_ros.sources.simulated.survey_export import export_survey

    spec = SurveySpec(**given(scanner=scanner, length_m=length, density=density, noise_m=noise))
    with progress_bar() as progress:
        progress("Scanning", 0)
        scanned = simulate_survey(seed, spec)
        progress("Writing", 0)
        tiles = export_survey(scanned, out)
    typer.echo(f"Wrote {len(scanned.xyz):,} points to {out}, in {tiles} LAZ file{'s' * (tiles > 1)}")
