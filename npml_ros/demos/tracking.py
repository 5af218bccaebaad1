"""An arm learns its own kinematics, and draws a figure eight."""

from pathlib import Path
from typing import TYPE_CHECKING

from npml_ros.demos.base import Demo
from npml_ros.sim.standard import DEMO_SECONDS

if TYPE_CHECKING:
    from npml_ros.sim.scoring import Recorder


class TrackingDemo(Demo):
    """The standard case."""

    seconds = DEMO_SECONDS

    def finish(self, recorder: "Recorder", how: str, out: Path | None) -> None:
        """See `Demo`."""
        from npml_ros.reports.results import finish_run

        finish_run(recorder.run(), self.scenario, how, out)
