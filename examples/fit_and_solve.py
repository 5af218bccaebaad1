"""Learn an arm from 150 measured poses, then put its tool on a circle.

The "real" arm here has three joints, a link that droops and backlash in its base. Nothing of
that, nor where the sensor stands, is given to the fit.
"""

import numpy as np

from npml_ros import ArmModel
from npml_ros.kinematics.path_solving import solve_path

SENSOR_OFFSET = np.array([1.5, -0.4, 0.2])
BACKLASH = np.array([0.002, 0.0, 0.0])


def real_arm(q):
    """Where the tool is, (n, 3) in m, after visiting the poses (n, 3) in order."""
    pan, lift, elbow = (q - BACKLASH * np.sign(np.diff(q, axis=0, prepend=q[:1]))).T
    lift = lift - 0.004 * np.cos(lift)
    radius = 0.5 * np.cos(lift) + 0.4 * np.cos(lift + elbow)
    height = 0.5 * np.sin(lift) + 0.4 * np.sin(lift + elbow)
    return np.column_stack((radius * np.cos(pan), radius * np.sin(pan), height)) + SENSOR_OFFSET


def main():
    rng = np.random.default_rng(0)
    q = rng.uniform([-1.0, -0.9, 0.5], [1.0, 0.5, 2.0], (150, 3))
    measured = real_arm(q) + rng.normal(0, 1e-4, q.shape)

    ArmModel.fit(q, measured, joint_names=["pan", "lift", "elbow"]).save("arm.npz")
    model = ArmModel.load("arm.npz")

    centre = SENSOR_OFFSET + np.array([0.65, 0.0, 0.25])
    solution = model.solve(centre, start=[0.0, 0.0, 1.0])
    print(f"Joints for the centre: {solution.q.round(4)}, reached: {solution.reached}")

    angle = np.linspace(0, 2 * np.pi, 200)
    circle = centre + 0.1 * np.column_stack((0 * angle, np.sin(angle), np.cos(angle)))
    path = solve_path(model, circle, start=solution.q)
    error = np.linalg.norm(real_arm(path.q) - circle, axis=1).mean()
    print(f"The real arm follows the circle to {1e3 * error:.3f} mm on average.")
    return error


if __name__ == "__main__":
    main()
