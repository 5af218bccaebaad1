"""Rollouts drawn from the model, as in MC-PILCO (Amadio and others 2022).

One costs a hundredth of a moment-matched one, so they serve where many are needed: to find a first
policy, and to cover scattered starts.
"""

from typing import Any

import jax
import jax.numpy as jnp

from npml_ros.rl.pilco.forms import Network, Problem, Tensor

_MEMORY = 0.92
"""Share of a gradient that passes back through a step. Undamped, it is chaotic."""
_SQUASHES = {"erf": jax.lax.erf, "sine": lambda z: (9 * jnp.sin(z) + jnp.sin(3 * z)) / 8}


def _bumps(x: Tensor, centres: Tensor, precisions: Tensor) -> Tensor:
    """(n, d), (..., m, d) and (..., 1, d) -> (..., n, m)."""
    weighted = centres * precisions
    own = (weighted * centres).sum(axis=-1)[..., None, :] + x**2 @ precisions.mT
    return jnp.exp(x @ weighted.mT - 0.5 * own)


def sampled_cost(
    network: Network, problem: Problem, starts: Tensor, draws: Tensor, squash: str
) -> tuple[Tensor, Tensor]:
    """The mean cost of a step, and the share of rollouts that end far from the goal.

    Args:
        starts: (n, states).
        draws: (horizon, n, states + features), standard normal: the model's and the sensor's.
    """
    model, cost, size = problem.dynamics, problem.cost, starts.shape[1]
    plain, origin = 2 * size - len(cost.goal), model.origin[: len(cost.goal)]
    sharpness = jnp.exp(-2 * network.log_widths)[None]

    def step(states: Tensor, draw: Tensor) -> Any:
        states = _MEMORY * states + (1 - _MEMORY) * jax.lax.stop_gradient(states)
        angles = states[:, plain:]
        features = jnp.hstack((states[:, :plain], jnp.sin(angles), jnp.cos(angles)))
        sensed = features + jnp.sqrt(problem.sensing) * draw[:, size:]
        units = _bumps(sensed - origin, network.centres - origin, sharpness)
        action = _SQUASHES[squash](network.bias + sensed @ network.gains + units @ network.weights)
        inputs = jnp.hstack((features, action)) - model.origin
        k = _bumps(inputs, model.points, model.precisions[:, None])
        change = (k @ model.weights[:, :, None])[:, :, 0]
        # The doubt's own slope is left out: it is small beside the mean's, and doubles the work.
        fixed = jax.lax.stop_gradient(k)
        doubt = model.prior[:, None] - ((fixed @ model.explained) * fixed).sum(axis=-1)
        return states + change.T + jnp.sqrt(jnp.abs(doubt)).T * draw[:, :size], features

    features = jax.lax.scan(step, starts, draws)[1]
    costs = 1 - jnp.exp(-0.5 * (features - cost.goal) ** 2 @ cost.precisions.T)
    return costs.mean(), (costs[3 * len(costs) // 4 :, :, 0].mean(axis=0) > 0.25).mean()


sampled_cost_and_gradient = jax.jit(
    jax.value_and_grad(sampled_cost, has_aux=True), static_argnums=4
)
sampled_costs = jax.jit(jax.vmap(sampled_cost, (0, None, None, None, None)), static_argnums=4)
"""Of networks stacked along a first axis."""
