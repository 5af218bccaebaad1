"""Swing a pendulum up with PILCO, then use that run to learn a heavier pendulum sooner.

Needs the `rl` extra. The first run compiles for about 10 s. One seed shows little: the gain
varies with how good a policy the source has found.
"""

import npml_ros.sim.envs  # noqa: F401  (registers the environments)
from npml_ros.rl import Policy, Training, make_environment, mean_return
from npml_ros.transfer.metrics import transfer_metrics

PENDULUM, TRIAL = "npml/PendulumSwingUp-v0", 40


def learn(mass: float, trials: int, sources: list[Policy], seed: int = 0) -> tuple[Policy, list]:
    """The last policy, and the test return against the seconds of experience."""
    env = make_environment(PENDULUM, mass=mass)
    training = Training(env, "pilco", seed, sources=sources)
    curve = [(0.0, mean_return(env, training.policy.act, 5))]
    for _ in training.episodes(trials * TRIAL):
        curve.append((0.1 * training.steps, mean_return(env, training.policy.act, 5)))
    return training.policy, curve


def main() -> None:
    light, _ = learn(0.8, 3, [], seed=100)
    _, alone = learn(1.0, 2, [])
    _, helped = learn(1.0, 2, [light])
    print("Seconds of experience, and the return out of 40 without and with transfer:")
    for (seconds, without), (_, with_transfer) in zip(alone, helped, strict=True):
        print(f"{seconds:4.0f} {without:6.1f} {with_transfer:6.1f}")
    metrics = transfer_metrics(helped, alone, threshold=22)
    print(f"Jumpstart: {metrics.jumpstart:.1f}")
    print(f"Transfer ratio: {metrics.transfer_ratio:.2f}")
    print(f"Seconds to a return of 22, with and without: {metrics.time_to_threshold}")


if __name__ == "__main__":
    main()
