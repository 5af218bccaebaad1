"""What every node does alike: read its settings, spin, and end cleanly."""

import gc
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from threadpoolctl import threadpool_limits

from npml_ros.errors import NpmlError
from npml_ros.nodes.spinner import Spinner
from npml_ros.settings import Settings

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_ENDING_SIGNALS = signal.SIGINT, signal.SIGTERM

AnySettings = TypeVar("AnySettings", bound=Settings)


def sensor_qos(depth: int) -> QoSProfile:
    """Best effort and volatile, which every publisher matches."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


class NpmlNode(Node):  # type: ignore[misc]
    """A node with read-only settings.

    Attributes:
        exit_status: Set it to end the process.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self.exit_status: int | None = None

    def read_settings(self, kind: type[AnySettings]) -> AnySettings:
        """Check the parameters given, and declare the rest so that `ros2 param` shows them."""
        given = {name: p.value for name, p in self.get_parameters_by_prefix("").items()}
        built_in = ("use_sim_time", "start_type_description_service", "qos_overrides.")
        settings = kind.from_mapping({k: v for k, v in given.items() if not k.startswith(built_in)})
        for field in fields(settings):
            if field.name in given:
                self.undeclare_parameter(field.name)
            value = getattr(settings, field.name)
            about = ParameterDescriptor(
                description=field.metadata["doc"], read_only=True, dynamic_typing=True
            )
            self.declare_parameter(
                field.name, (list(value) or None) if isinstance(value, tuple) else value, about
            )
        return settings

    def now(self) -> float:
        """s, on the node's clock."""
        return float(self.get_clock().now().nanoseconds) * 1e-9

    def wind_down(self, spin_once: Callable[[], None]) -> None:
        """Finish up before the process ends. Messages still flow while `spin_once` is called."""


def run_node(make: Callable[[], NpmlNode], *, fast: bool = False) -> None:
    """A node's `main`. Once the node is up, a signal makes it wind down and exit cleanly.

    A `fast` node is spun by a `Spinner`.
    """
    status = 1
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # rclpy's own handlers shut the context down at once, when we may still have an arm to brake.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        threadpool_limits(1)
        node = make()
        for number in _ENDING_SIGNALS:
            signal.signal(number, lambda *_: setattr(node, "exit_status", node.exit_status or 0))
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        spinner = Spinner(node, executor) if fast else executor
        gc.freeze()  # a full collection over Numba's objects would pause the control loop
        try:
            while node.exit_status is None:
                spinner.spin_once(timeout_sec=0.1)
        finally:
            node.wind_down(lambda: spinner.spin_once(timeout_sec=0.01))
        status = node.exit_status
        node.destroy_node()
    except NpmlError as error:
        print(f"Error: {error}", file=sys.stderr)
    finally:
        for number in _ENDING_SIGNALS:  # a second one must not spoil a clean exit
            signal.signal(number, signal.SIG_IGN)
        rclpy.try_shutdown()
    sys.exit(status)
