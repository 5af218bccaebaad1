"""Improving a policy on the model."""

import os
from importlib import import_module
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.optimize import minimize

from npml_ros.arrays import Array
from npml_ros.compiled import cache_root
from npml_ros.rl.pilco.forms import Network, Problem, Starts
from npml_ros.rl.pilco.rollout import cost_and_gradient
from npml_ros.rl.pilco.sampling import sampled_cost_and_gradient, sampled_costs

_PATIENCE, _LEAST_GAIN = 10, 0.005
"""A search ends when this many iterations have lowered the cost by less than this share."""
_POPULATION, _ELITE, _GENERATIONS, _SCOUTS = 48, 8, 20, 4
_BATCH, _TEST_BATCHES, _RATE = 16, 16, 0.08
_FAILED = 2.0
"""Above any true cost."""

# The matrices are too small to share out: more threads only wait for one another.
os.environ.setdefault("PJRT_NPROC", "1")
if not jax.config.jax_compilation_cache_dir and (_root := cache_root()):  # type: ignore[attr-defined]
    jax.config.update("jax_compilation_cache_dir", str(_root / "jax"))


def double_precision() -> Any:
    """A context in which JAX uses float64, so that the caller's own JAX code stays as it is."""
    # The last JAX that takes NumPy 1.26 has it only among the experiments.
    return (jax if hasattr(jax, "enable_x64") else import_module("jax.experimental")).enable_x64(
        True
    )


class Plan(NamedTuple):
    """A network, and its predicted cost at each step from each start (starts, horizon)."""

    network: Network
    costs: Array


class Search:
    """Improves networks on one problem.

    Args:
        scale: (features,), the size of each. Steps are taken in these units, about the goal.
    """

    def __init__(
        self,
        problem: Problem,
        starts: Starts,
        scale: Array,
        horizon: int,
        squash: str,
        rng: np.random.Generator,
    ) -> None:
        with double_precision():
            self._problem = jax.device_put(problem)
            self._starts = jax.device_put(list(zip(starts.means, starts.covariances, strict=True)))
        self._horizon, self._squash, self._rng = horizon, squash, rng
        self._centre, self._pool = problem.centre, starts.pool
        self._units = Network(1.0, 1 / scale[:, None], scale, 1.0, 1.0)
        self._tests = [self._draw(_BATCH) for _ in range(_TEST_BATCHES)]

    def moved(self, network: Network, step: Array) -> Network:
        """The network after a step, which holds all its parameters in the search's units."""
        ends = np.cumsum([part.size for part in network])[:-1]
        parts = zip(np.split(step, ends), network, self._units, strict=True)
        move = Network(*(part.reshape(old.shape) * unit for part, old, unit in parts))
        move = move._replace(bias=move.bias - self._centre @ move.gains)
        return Network(*(old + part for old, part in zip(network, move, strict=True)))

    def _by_step(self, network: Network, gradient: Network) -> Array:
        """A gradient by the network -> the gradient by `moved`'s step."""
        slope = Network(*map(np.asarray, gradient))
        if network.is_linear:
            slope = slope._replace(weights=0 * slope.weights)
        slope = slope._replace(gains=slope.gains - np.outer(self._centre, slope.bias))
        return np.concatenate([a * b for a, b in zip(slope, self._units, strict=True)], axis=None)

    def _draw(self, count: int) -> tuple[Array, Array]:
        width = self._pool.shape[1] + len(self._centre)
        draws = self._rng.normal(size=(self._horizon, count, width))
        return self._pool[self._rng.integers(len(self._pool), size=count)], draws

    def _sample(self, network: Network, batch: tuple[Array, Array]) -> Any:
        with double_precision():
            return sampled_cost_and_gradient(network, self._problem, *batch, self._squash)

    def test(self, network: Network) -> float:
        """The mean cost of sampled rollouts, which are the same for every network."""
        return float(np.mean([self._sample(network, batch)[0][0] for batch in self._tests]))

    def stragglers(self, network: Network) -> float:
        """The share of those rollouts that end far from the goal."""
        return float(np.mean([self._sample(network, batch)[0][1] for batch in self._tests]))

    def predict(self, network: Network) -> tuple[Plan, Array]:
        """The moment-matched costs, and the gradient of their mean."""
        with double_precision():
            results = [
                cost_and_gradient(network, self._problem, start, self._horizon, self._squash)
                for start in self._starts
            ]
        costs = np.array([value[1] for value, _ in results])
        gradient = np.mean([self._by_step(network, gradient) for _, gradient in results], axis=0)
        if not (np.isfinite(gradient).all() and (np.abs(costs - 0.5) <= 0.501).all()):
            return Plan(network, np.full_like(costs, _FAILED)), np.zeros_like(gradient)
        return Plan(network, costs), gradient

    def improve(self, network: Network, evaluations: int) -> Plan:
        """PILCO's own search: L-BFGS on the moment-matched cost."""
        plans: list[Plan] = []
        history: list[float] = []

        def loss(step: Array) -> tuple[float, Array]:
            plan, gradient = self.predict(self.moved(network, step))
            plans.append(plan)
            return float(plan.costs.mean()), gradient

        def watch(intermediate_result: Any) -> None:
            history.append(intermediate_result.fun)
            if len(history) > _PATIENCE and history[-1] > (1 - _LEAST_GAIN) * history[-_PATIENCE]:
                raise StopIteration

        options = {"maxfun": evaluations, "maxcor": 30, "maxls": 10, "ftol": 0, "gtol": 1e-9}
        still = np.zeros(sum(part.size for part in network))
        minimize(loss, still, jac=True, method="L-BFGS-B", callback=watch, options=options)
        return min(plans, key=lambda plan: plan.costs.mean())

    def scout(self, network: Network) -> Network:
        """Other weights for the same units, by the cross-entropy method on sampled rollouts.

        From small weights, gradients alone often end at a policy that rests or spins.
        """
        free = np.repeat((1.0, 1.0, 0.0, 0.0, 1.0), [part.size for part in network])
        middle, best, spread = 0 * free, 0 * free, free
        for _ in range(_GENERATIONS):
            steps = middle + spread * self._rng.normal(size=(_POPULATION, len(free)))
            steps[:3] = middle, best, 0 * free
            tried = [self.moved(network, step) for step in steps]
            stacked = Network(*map(np.array, zip(*tried, strict=True)))
            with double_precision():
                costs = sampled_costs(stacked, self._problem, *self._draw(_SCOUTS), self._squash)[0]
            elite = steps[np.argsort(np.asarray(costs))[:_ELITE]]
            best, middle = elite[0], elite.mean(axis=0)
            spread = 0.7 * spread + 0.3 * elite.std(axis=0)
        options = network, self.moved(network, middle), self.moved(network, best)
        return min(options, key=self.test)

    def generalise(self, network: Network, steps: int) -> Network:
        """Adam on sampled rollouts, from ever new starts. The result is no worse in `test`."""
        step = np.zeros(sum(part.size for part in network))
        momentum, energy = 0 * step, 0 * step
        for count in range(1, steps + 1):
            gradient = self._by_step(
                network, self._sample(self.moved(network, step), self._draw(_BATCH))[1]
            )
            # A rollout that only just tips over has a huge gradient, and says little.
            if 0 < (length := np.linalg.norm(gradient)) < np.inf:
                momentum += 0.1 * (gradient / length - momentum)
                energy += max(0.01, 1 / count) * ((gradient / length) ** 2 - energy)
                step -= _RATE * (1.05 - count / steps) * momentum / (np.sqrt(energy) + 1e-3)
        return min((network, self.moved(network, step)), key=self.test)
