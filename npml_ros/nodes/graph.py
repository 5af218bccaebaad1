"""Which nodes make up each application, as data. Launch files and `npml` start the same graph."""

from dataclasses import dataclass, field
from typing import Any

from npml_ros.files import prepare_folder
from npml_ros.nodes.config import Config
from npml_ros.sim.robots import load_robot
from npml_ros.sim.scenario import Scenario
from npml_ros.sim.standard import demo_settings

DEMO_NAMESPACE = "/npml_demo"
_DEMO_TIMEOUTS = {"joint_timeout": 1.0, "tool_timeout": 1.0, "learner_timeout": 5.0}
"""A simulator on a busy laptop stalls in a way that no driver does, and harms nobody."""


@dataclass(frozen=True)
class NodeSpec:
    """One process: the module `npml_ros.nodes.<name>`, installed as the executable `<name>`."""

    name: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Graph:
    """Nodes that live and die together."""

    namespace: str
    nodes: list[NodeSpec]
    environment: dict[str, str] = field(default_factory=dict)


def real_arm(config: Config) -> Graph:
    """The learner and the tracker for one arm."""
    arm = config.settings.changed() | {"use_sim_time": config.use_sim_time}
    return Graph(config.namespace, [NodeSpec("learner", arm), NodeSpec("tracker", arm)])


def tracking_demo(scenario: Scenario, *, duration: float = 0.0, out: str = "") -> Graph:
    """The simulator, the learner and the tracker, out of reach of any real arm.

    Args:
        duration: s of arm time after which it ends. Zero runs until stopped.
        out: A folder for the results.
    """
    folder = str(prepare_folder(out).resolve()) if out else ""
    saving = {"model_file": f"{folder}/model.npz", "load_model": False} if out else {}
    arm = demo_settings(load_robot(scenario.robot), **_DEMO_TIMEOUTS, **saving).changed()
    world = scenario.changed() | {"duration": float(duration), "out": folder}
    nodes = [NodeSpec("simulator", world), NodeSpec("learner", arm), NodeSpec("tracker", arm)]
    return Graph(
        DEMO_NAMESPACE,
        nodes,
        {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""},
    )
