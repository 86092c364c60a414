"""`rail-bev bench`, the group that every benchmark registers in."""

import typer

bench = typer.Typer(help="Measure speed, memory and accuracy.", no_args_is_help=True)
