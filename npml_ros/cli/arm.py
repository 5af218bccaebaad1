"""The commands for a real arm."""

import typer

app = typer.Typer()
