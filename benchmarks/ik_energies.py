"""The figure eight on a simulated WAM, learned offline by each energy.

python benchmarks/ik_energies.py [SEEDS]
"""

import sys

import numpy as np
from common import print_table
from motions import LAP_SECONDS, Arm, eight, rms_mm, seconds, wander

from npml_ros.kinematics.energies import ENERGIES

TRAINING = {
    "Tool ±20 mm": lambda arm, t: arm.joints_for(eight(t) + 0.02 * wander(t, 3, arm.rng)),
    "Joints ±0.05 rad": lambda arm, t: arm.joints_for(eight(t)) + 0.05 * wander(t, 7, arm.rng),
}


def figures(motion, seed):
    with Arm("wam", seed) as arm:
        q, x = np.hsplit(arm.record(motion(arm, seconds(60))), [7])
        goals = arm.truth(arm.joints_for(eight(seconds(LAP_SECONDS)[::5])))
        for kind in ENERGIES.values():
            energy = kind.fit(q, x, limits=arm.robot.ranges)
            poses, _, reached = map(np.array, zip(*energy.follow(goals, arm.start), strict=True))
            gaps = arm.truth(poses) - goals
            worst = 1000 * np.linalg.norm(gaps[reached], axis=1).max(initial=0)
            yield rms_mm(gaps), energy.points, 100 * reached.mean(), worst


if __name__ == "__main__":
    seeds, rows = int(sys.argv[1]) if len(sys.argv) > 1 else 10, []
    for name, motion in TRAINING.items():
        runs = np.array([list(figures(motion, seed)) for seed in range(seeds)]).swapaxes(0, 1)
        for energy, run in zip(ENERGIES, runs, strict=True):
            rows.append((name, energy.upper(), *np.median(run[:, :3], axis=0), run[:, 3].max()))
    header = ["Training", "Energy", "RMS, mm", "Points", "Reached, %", "Worst reached, mm"]
    print_table(f"Median of {seeds} seeds; the last column is over all of them", header, rows)
