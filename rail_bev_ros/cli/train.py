"""`rail-bev train` and `rail-bev export`."""

import typer

train = typer.Typer(help="Train or fine-tune a network.", no_args_is_help=True)
