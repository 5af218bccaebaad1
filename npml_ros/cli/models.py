"""The commands that work on recordings and saved models."""

import typer

app = typer.Typer()
