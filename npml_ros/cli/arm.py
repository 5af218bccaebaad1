"""The commands for a real arm."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

_PANEL = "A real arm"


@app.command(rich_help_panel=_PANEL)
def run(
    config: Annotated[Path, typer.Argument(help="The arm's ROS parameter file.")],
    namespace: Annotated[
        str, typer.Option(help="Where the nodes live.", show_default="the file's, or /npml")
    ] = "",
) -> None:
    """Start the learner and the tracker for an arm. Nothing moves until it is enabled."""
    from npml_ros.nodes import supervisor
    from npml_ros.nodes.config import read_config
    from npml_ros.nodes.graph import real_arm

    raise typer.Exit(supervisor.run(real_arm(read_config(config, namespace))))
