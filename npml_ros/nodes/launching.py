"""A graph as `launch` actions."""

from typing import Any

from launch.actions import EmitEvent, OpaqueFunction
from launch.events import Shutdown
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from npml_ros.errors import NpmlError
from npml_ros.nodes.graph import Graph


def _end_everything(event: Any, context: Any) -> list[Any]:
    if context.is_shutdown:
        return []
    if event.returncode == 0:
        return [EmitEvent(event=Shutdown(reason=f"{event.process_name} has finished"))]

    def fail(_: Any) -> None:
        # Raising is the only way to make `ros2 launch` itself exit with a failure.
        raise NpmlError(f"{event.process_name} ended with status {event.returncode}")

    return [OpaqueFunction(function=fail)]


def actions(graph: Graph) -> list[Any]:
    """One `Node` each. When any of them ends, so do the rest."""
    return [
        Node(
            package="npml_ros",
            executable=node.name,
            name=node.name,
            namespace=graph.namespace,
            parameters=[
                {
                    name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
                    for name, value in node.parameters.items()
                }
            ],
            additional_env=graph.environment,
            output="screen",
            sigterm_timeout="20",
            on_exit=_end_everything,
        )
        for node in graph.nodes
    ]
