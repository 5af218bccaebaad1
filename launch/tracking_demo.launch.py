"""A simulated arm learns its own kinematics and draws a figure eight, until stopped."""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch.conditions import evaluate_condition_expression
from launch.substitutions import LaunchConfiguration

from npml_ros.nodes.graph import tracking_demo
from npml_ros.nodes.launching import actions
from npml_ros.sim.scenario import Scenario


def _nodes(context):
    given = context.launch_configurations
    gui = evaluate_condition_expression(context, [LaunchConfiguration("gui")])
    scenario = Scenario(robot=given["robot"], seed=int(given["seed"]), gui=gui)
    return actions(tracking_demo(scenario, duration=float(given["duration"]), out=given["out"]))


def generate_launch_description():
    return LaunchDescription(
        [
            DeclareLaunchArgument(
                "robot", default_value="wam", description="wam, sarcos or a URDF file"
            ),
            DeclareLaunchArgument("seed", default_value="0", description="Draws the arm's faults"),
            DeclareLaunchArgument(
                "duration", default_value="0", description="Seconds; 0 runs until stopped"
            ),
            DeclareLaunchArgument("out", default_value="", description="A folder for the report"),
            DeclareLaunchArgument(
                "gui", default_value="false", description="Open a PyBullet window"
            ),
            OpaqueFunction(function=_nodes),
        ]
    )
