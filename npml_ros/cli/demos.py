"""`npml demo` and `npml simulate`."""

import math
import time
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from npml_ros.cli.model_options import Energy
from npml_ros.errors import InputError, NpmlError

if TYPE_CHECKING:
    from npml_ros.sim.scenario import Scenario

app = typer.Typer()

MAX_DURATION = 86_400


class Demo(StrEnum):
    """The demos there are."""

    TRACKING = "tracking"
    POLICY = "policy"
    TRANSFER = "transfer"
    BALL = "ball"


Which = Annotated[Demo, typer.Argument(help="Which demo.")]
Robot = Annotated[str, typer.Option(help="wam, sarcos or a URDF file.")]
Duration = Annotated[
    float | None,
    typer.Option(
        help="Seconds of arm time from the first motion.", show_default="enough to show the result"
    ),
]
Out = Annotated[
    Path, typer.Option(help="Folder for report.html, model.npz, samples.csv and metrics.json.")
]
Seed = Annotated[int, typer.Option(help="Draws the arm's faults and the sensor's frame and noise.")]
Gui = Annotated[bool, typer.Option("--gui", help="Watch in a PyBullet window.")]
Method = Annotated[
    str | None,
    typer.Option(help="policy: gp-gradient or pilco.", show_default="gp-gradient"),
]
SavedPolicy = Annotated[
    str | None, typer.Option(help="policy: run this file, and do not practise.", show_default=False)
]
Sibling = Annotated[
    str | None,
    typer.Option(help="Start from this model of the same kind of arm.", show_default=False),
]
Lap = Annotated[
    float | None,
    typer.Option(help="Seconds for one lap of the path.", show_default="10, or 24 for the ball"),
]
_RESULTS = Path("npml_results")


def _prepared(which: Demo, duration: float | None, **settings: Any) -> tuple["Scenario", float]:
    """The scenario, with its own default for each setting that is None, and its arm time."""
    from npml_ros.demos import demo_of
    from npml_ros.sim.scenario import Scenario

    if duration is not None and not 0 < duration <= MAX_DURATION:
        raise InputError(
            f"--duration must be above 0 and at most {MAX_DURATION}, not {duration:g}."
        )
    if settings["energy"] != "model" and which is not Demo.TRACKING:
        raise InputError("--energy is only for the tracking demo.")
    given = {name: value for name, value in settings.items() if value is not None}
    if which is Demo.BALL:
        from npml_ros.demos.ball import LAP_SECONDS

        given.setdefault("lap_seconds", LAP_SECONDS)
    scenario = Scenario(demo=which.value, **given)
    return scenario, duration or demo_of(scenario).seconds


@app.command(rich_help_panel="Simulated arms")
def demo(
    which: Which = Demo.TRACKING,
    robot: Robot = "wam",
    duration: Duration = None,
    out: Out = _RESULTS,
    seed: Seed = 0,
    gui: Gui = False,
    method: Method = None,
    policy: SavedPolicy = None,
    sibling: Sibling = None,
    lap: Lap = None,
    energy: Energy = "model",
    rviz: Annotated[bool, typer.Option("--rviz", help="Watch in rviz2.")] = False,
) -> None:
    """Run the ROS 2 nodes against a simulated arm."""
    from npml_ros.nodes import supervisor
    from npml_ros.nodes.graph import demo_graph

    scenario, seconds = _prepared(
        which,
        duration,
        robot=robot,
        seed=seed,
        gui=gui,
        method=method,
        policy=policy,
        sibling=sibling,
        lap_seconds=lap,
        energy=energy.lower(),
    )
    graph = demo_graph(scenario, duration=seconds, out=str(out), rviz=rviz)
    raise typer.Exit(supervisor.run(graph))


@app.command(rich_help_panel="Simulated arms")
def simulate(
    which: Which = Demo.TRACKING,
    robot: Robot = "wam",
    duration: Duration = None,
    out: Out = _RESULTS,
    seed: Seed = 0,
    gui: Gui = False,
    method: Method = None,
    policy: SavedPolicy = None,
    sibling: Sibling = None,
    lap: Lap = None,
    energy: Energy = "model",
) -> None:
    """Run the same in lock-step: no ROS, repeatable, faster than real time."""
    from npml_ros.control.tracker import State
    from npml_ros.demos import demo_of
    from npml_ros.files import prepare_folder
    from npml_ros.reports.console import LiveLine
    from npml_ros.sim.window import Window

    scenario, seconds = _prepared(
        which,
        duration,
        robot=robot,
        seed=seed,
        gui=gui,
        method=method,
        policy=policy,
        sibling=sibling,
        lap_seconds=lap,
        energy=energy.lower(),
    )
    chosen, line = demo_of(scenario), LiveLine()
    chosen.arm_settings(model_file=str(out / "model.npz"))  # refuses to replace a sibling
    with chosen.lockstep() as loop:
        folder, tracker = prepare_folder(out), loop.tracker
        window, began = Window(loop.world) if gui else None, time.monotonic()
        line.show(0.0, tracker.state, math.nan, "the first run compiles for about a minute")

        def show() -> None:
            line.show(loop.arm_time, tracker.state, loop.recorder.recent_error(), loop.note)
            if window:
                window.draw()
                time.sleep(min(max(began + loop.now - time.monotonic(), 0), 0.1))

        try:
            loop.run(seconds, show)
        finally:
            line.close()
            if model := loop.learner.model_to_save():
                model.save(folder / "model.npz")
            chosen.finish(loop.recorder, "in lock-step", folder)
    if tracker.state not in (State.EXPLORING, State.TRACKING) and tracker.reason:
        raise NpmlError(f"The arm stopped: {tracker.reason}.")
