"""A simulated arm learns its own kinematics and draws a figure eight, until stopped."""

from npml_ros.nodes.launching import description


def _graph(robot, seed, gui, **options):
    from npml_ros.nodes.graph import demo_graph
    from npml_ros.sim.scenario import Scenario

    return demo_graph(Scenario(robot=robot, seed=seed, gui=gui), **options)


def generate_launch_description():
    return description(
        _graph,
        robot=("wam", "wam, sarcos or a URDF file."),
        seed=(0, "Draws the arm's faults and the sensor's frame and noise."),
        duration=(0.0, "Seconds of arm time. 0 runs until stopped."),
        out=("", "A folder for the report."),
        gui=(False, "Open a PyBullet window."),
    )
