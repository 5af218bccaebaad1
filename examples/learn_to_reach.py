"""Learn to bring the WAM's tool to a goal, with no kinematics given, and run the saved policy.

python examples/learn_to_reach.py [POLICY.npz]
"""

import sys

import gymnasium

import npml_ros.sim.envs  # noqa: F401  (registers npml/Reach-v0)
from npml_ros.rl import Policy, Training, mean_return

file = sys.argv[1] if len(sys.argv) > 1 else "reach.npz"
env = gymnasium.make("npml/Reach-v0")
training = Training(env, "gp-gradient", seed=0)
for steps in (0, 200, 600):
    policy = training.run(steps)
    print(f"After {steps} steps, the mean return is {mean_return(env, policy.act, 10):.2f}")
policy.save(file)

# From here on only the file is needed, and an environment or a robot to act on.
policy = Policy.load(file)
observation, _ = env.reset(seed=7)
distances = []
for _ in range(40):
    observation, _, _, _, info = env.step(policy.act(observation))
    distances.append(info["distance"])
print(f"The tool went from {distances[0]:.3f} m to {distances[-1]:.3f} m from a new goal.")
