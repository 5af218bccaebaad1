"""The longest pause in the demo tracker's commands while it takes in a path of 4,000 poses.

python benchmarks/long_path.py
"""

import os
import subprocess
import sys
import tempfile
import time

os.environ |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}

import numpy as np
import rclpy
from common import print_table
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Path
from rclpy.serialization import serialize_message
from scipy.interpolate import CubicSpline
from trajectory_msgs.msg import JointTrajectory

from npml_ros.control.paths import ToolPath
from npml_ros.nodes.messages import path_message, tool_path_of, values_of
from npml_ros.nodes.runtime import LATCHED


def measure(node):
    routines, statuses, arrivals = [], [], []
    node.create_subscription(Path, "routine", routines.append, LATCHED)
    node.create_subscription(DiagnosticStatus, "status", statuses.append, 1)
    paths = node.create_publisher(Path, "path", 1)

    def spin_until(done):
        deadline = time.monotonic() + 120
        while not done():
            rclpy.spin_once(node, timeout_sec=0.1)
            assert time.monotonic() < deadline

    spin_until(lambda: routines and statuses and statuses[-1].message == "tracking")
    lap, times = tool_path_of(routines[0].poses), np.linspace(0, 10, 4000)
    dense = ToolPath(times, CubicSpline(lap.times, lap.positions)(times), None, lap.frame)
    message = serialize_message(path_message(dense))

    def arrived(_, info):
        arrivals.append(1e-6 * info["source_timestamp"])

    node.create_subscription(JointTrajectory, "joint_trajectory", arrived, 1000, raw=True)
    spin_until(lambda: len(arrivals) > 400)
    motions, sent = values_of(statuses[-1])["motions"], len(arrivals)
    paths.publish(message)
    spin_until(lambda: values_of(statuses[-1])["motions"] != motions)
    pauses = np.diff(arrivals)
    return [
        ("longest pause before it", pauses[: sent - 1].max()),
        ("longest pause while it is taken in", pauses[sent - 1 :].max()),
        ("until it is under way", arrivals[-1] - arrivals[sent - 1]),
    ]


if __name__ == "__main__":
    rclpy.init()
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "npml_ros.cli", "demo", "--out", out]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as demo:
            try:
                rows = measure(rclpy.create_node("long_path", namespace="/npml_demo"))
            finally:
                demo.terminate()
    print_table("Commands are due every 5 ms", ("Figure", "ms"), rows)
