"""Learn a function of an angle and a length one sample at a time, on a budget of 40 points."""

import numpy as np

from npml_ros.gp import Kernel, OnlineGP, condition, fit_hyperparameters


def tip(x):
    """Where a telescopic arm at angle x[:, 0] and length x[:, 1] puts its tip."""
    return x[:, 1:] * np.column_stack((np.cos(x[:, 0]), np.sin(x[:, 0])))


def main():
    rng = np.random.default_rng(0)
    x, unseen = rng.uniform([-np.pi, 0.5], [np.pi, 1.0], (2, 1000, 2))
    y = tip(x) + rng.normal(0, 0.01, (1000, 2))

    first_guess = Kernel(amplitude=1.0, lengthscales=[1.0, 1.0], periodic=[True, False])
    kernel, noise = fit_hyperparameters(first_guess, 0.1, x[:150], y[:150], restarts=2)
    gp = OnlineGP(kernel, noise, outputs=2, budget=40)
    for row, value in zip(x, y, strict=True):
        gp.update(row, value)

    errors = {}
    for name, posterior in (("exact", condition(kernel, noise, x, y)), ("online", gp.posterior())):
        errors[name] = np.sqrt(np.mean((posterior.mean(unseen) - tip(unseen)) ** 2))
        print(f"{name}: {len(posterior.basis)} points, RMS error {errors[name]:.4f}")
    return errors


if __name__ == "__main__":
    main()
