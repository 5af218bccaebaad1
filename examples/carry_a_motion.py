"""Carry a figure eight from a Sarcos Master to a WAM, then sharpen it with a learned energy."""

import numpy as np

from npml_ros.kinematics.energies import FWGP
from npml_ros.sim.robots import load_robot
from npml_ros.transfer import PairedAlignment


def draw(robot, shape):
    """Records (n, joints + 3) of the nominal arm drawing `shape` (n, 3) about its start."""
    q = np.tile(robot.start, (len(shape), 1))
    goal = robot.chain.poses(q).position + shape
    for _ in range(6):
        poses = robot.chain.poses(q, derivatives=3)
        inverse = np.linalg.pinv(poses.derivatives[:, :, -q.shape[1] :])
        q += np.einsum("nij,nj->ni", inverse, goal - poses.position)
    return np.hstack((q, goal + rng.normal(0, 0.0005, goal.shape)))


def report(name, q):
    gaps = wam.chain.poses(np.array(q)).position - wanted
    print(f"{name}: {1000 * np.linalg.norm(gaps, axis=1).mean():.2f} mm from the eight")


rng, sarcos, wam = np.random.default_rng(0), load_robot("sarcos"), load_robot("wam")
a = np.linspace(0, 2 * np.pi, 600)
knot = -np.sin(3 * a), np.sin(a) + 2 * np.sin(2 * a), np.cos(a) - 2 * np.cos(2 * a)
trefoil = 0.05 * np.column_stack(knot)
eight = np.column_stack((0 * a, 0.15 * np.sin(a), 0.075 * np.sin(2 * a)))[::6]
wanted = wam.chain.poses(wam.start[None]).position + eight

alignment = PairedAlignment().fit(draw(sarcos, trefoil), draw(wam, trefoil))
carried = alignment.transform(draw(sarcos, eight))[:, :7]
report("Carried over", carried)

# The WAM tries the carried motion a few times, a little differently each time.
tried = np.tile(carried, (6, 1)) + rng.normal(0, 0.02, (6 * len(carried), 7))
measured = wam.chain.poses(tried).position + rng.normal(0, 0.0005, (len(tried), 3))
energy = FWGP.fit(tried, measured, limits=wam.ranges)
report(f"FWGP on {energy.points} points", [s.q for s in energy.follow(wanted, wam.start)])
