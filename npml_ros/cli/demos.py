"""`npml demo` and `npml simulate`."""

import math
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from npml_ros.errors import InputError, NpmlError

app = typer.Typer()

MAX_DURATION = 86_400


class Demo(StrEnum):
    """The demos there are."""

    TRACKING = "tracking"


Which = Annotated[Demo, typer.Argument(help="Which demo.")]
Robot = Annotated[str, typer.Option(help="wam, sarcos or a URDF file.")]
Duration = Annotated[
    float | None,
    typer.Option(help="Seconds of arm time from the first motion.", show_default="three laps"),
]
Out = Annotated[
    Path, typer.Option(help="Folder for report.html, model.npz, samples.csv and metrics.json.")
]
Seed = Annotated[int, typer.Option(help="Draws the arm's faults and the sensor's frame and noise.")]
Gui = Annotated[bool, typer.Option("--gui", help="Watch in a PyBullet window.")]
_RESULTS = Path("npml_results")


def _seconds(duration: float | None) -> float:
    from npml_ros.sim.standard import DEMO_SECONDS

    if duration is not None and not 0 < duration <= MAX_DURATION:
        raise InputError(
            f"--duration must be above 0 and at most {MAX_DURATION}, not {duration:g}."
        )
    return duration or DEMO_SECONDS


@app.command(rich_help_panel="Simulated arms")
def demo(
    which: Which = Demo.TRACKING,
    robot: Robot = "wam",
    duration: Duration = None,
    out: Out = _RESULTS,
    seed: Seed = 0,
    gui: Gui = False,
    rviz: Annotated[bool, typer.Option("--rviz", help="Watch in rviz2.")] = False,
) -> None:
    """Run the ROS 2 nodes against a simulated arm."""
    from npml_ros.nodes import supervisor
    from npml_ros.nodes.graph import tracking_demo
    from npml_ros.sim.scenario import Scenario

    scenario = Scenario(robot=robot, seed=seed, gui=gui)
    raise typer.Exit(
        supervisor.run(
            tracking_demo(scenario, duration=_seconds(duration), out=str(out), rviz=rviz)
        )
    )


@app.command(rich_help_panel="Simulated arms")
def simulate(
    which: Which = Demo.TRACKING,
    robot: Robot = "wam",
    duration: Duration = None,
    out: Out = _RESULTS,
    seed: Seed = 0,
    gui: Gui = False,
) -> None:
    """Run the same in lock-step: no ROS, repeatable, faster than real time."""
    from npml_ros.control.tracker import State
    from npml_ros.files import prepare_folder
    from npml_ros.reports.console import LiveLine
    from npml_ros.reports.results import finish_run
    from npml_ros.sim.lockstep import Lockstep
    from npml_ros.sim.scenario import Scenario
    from npml_ros.sim.window import Window

    scenario, seconds, line = (
        Scenario(robot=robot, seed=seed, gui=gui),
        _seconds(duration),
        LiveLine(),
    )
    with Lockstep(scenario) as loop:
        folder, tracker = prepare_folder(out), loop.tracker
        window, began = Window(loop.world) if gui else None, time.monotonic()
        line.show(0.0, tracker.state, math.nan, "the first run compiles for about a minute")

        def show() -> None:
            line.show(loop.arm_time, tracker.state, loop.recorder.recent_error(), tracker.reason)
            if window:
                window.draw()
                time.sleep(min(max(began + loop.now - time.monotonic(), 0), 0.1))

        try:
            loop.run(seconds, show)
        finally:
            line.close()
            if model := loop.learner.model_to_save():
                model.save(folder / "model.npz")
            finish_run(loop.recorder.run(), scenario, "in lock-step", folder)
    if tracker.state not in (State.EXPLORING, State.TRACKING):
        raise NpmlError(f"The arm stopped: {tracker.reason}.")
