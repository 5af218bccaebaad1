"""Finding, improving and judging networks on sampled rollouts."""

import math

import numpy as np

from npml_ros.arrays import Array
from npml_ros.rl.pilco.forms import Network, Problem, Starts
from npml_ros.rl.pilco.networks import Coordinates, imitation
from npml_ros.rl.pilco.routes import Router
from npml_ros.rl.pilco.sampling import Batch, Outcome, Sampler

HOPEFUL = 0.3
"""Share of the model's doubt in a hopeful rollout. Under all of it, an early model makes every way
to the goal look as bad as none, and the trials would never go there."""
_TESTS, _SHOWINGS = 64, 32
_SHAKE = 0.1
"""Noise on a route's drives while it is shown, so that a network learns to correct it."""


class Search:
    """Works on one problem, from its starts."""

    def __init__(
        self,
        problem: Problem,
        starts: Starts,
        coordinates: Coordinates,
        horizon: int,
        squash: str,
        rng: np.random.Generator,
    ) -> None:
        self._sampler, self._starts = Sampler(problem, squash), starts
        self._coordinates, self._horizon, self._rng = coordinates, horizon, rng
        self._width = starts.pool.shape[1] + len(coordinates.scale)
        self._noise = rng.normal(size=2 * _TESTS * horizon * self._width)
        self._tests = {doubt: self._draw(starts.pool, _TESTS, doubt) for doubt in (1.0, HOPEFUL)}

    def _draw(self, pool: Array, count: int, doubt: float) -> Batch:
        rng, shape, states = self._rng, (self._horizon, count, self._width), pool.shape[1]
        draws = self._noise[rng.integers(len(self._noise) // 2) :][: math.prod(shape)]
        # The model's doubt is most of the work, so it comes at every other step, twice as strong.
        turns = np.arange(self._horizon)[:, None] + rng.integers(2, size=states)
        sizes = np.ones((self._horizon, 1, self._width))
        sizes[:, 0, :states] = doubt * math.sqrt(2) * (turns % 2)
        return Batch(pool[rng.integers(len(pool), size=count)], sizes * draws.reshape(shape))

    def test(self, network: Network, doubt: float = 1.0) -> Outcome:
        """On rollouts that are the same for every network. `doubt` is 1 or `HOPEFUL`."""
        return self._sampler.outcome(network, self._tests[doubt])

    def guided(self, units: int, count: int) -> list[Network]:
        """Networks that imitate the best routes to the goal, from the start that is farthest off.

        From small or random weights, gradients often end at a policy that rests or spins.
        """
        rng, (means, covariances, _) = self._rng, self._starts
        router = Router(self._sampler, self._horizon, self._coordinates.scale)
        at = router.farthest(means)
        pool = rng.multivariate_normal(means[at], covariances[at], _SHOWINGS)
        routes, trial = router.routes(means[at], rng), self._draw(pool, _SHOWINGS // 4, HOPEFUL)
        routes.sort(key=lambda route: route.cost + router.show(route, trial)[2].mean())
        networks = []
        for route in routes[:count]:
            shake = _SHAKE * rng.normal(size=(self._horizon, _SHOWINGS, self._sampler.actions))
            features, drives, costs = router.show(
                route, self._draw(pool, _SHOWINGS, HOPEFUL), shake
            )
            # The last steps have nothing left to gain, and the worst rollouts have lost the route.
            kept = np.s_[: 7 * self._horizon // 8, np.argsort(costs)[: _SHOWINGS // 2]]
            networks.append(imitation(features[kept], drives[kept], self._coordinates, units, rng))
        return networks

    def descend(
        self, network: Network, steps: int, rollouts: int, rate: float, doubt: float = 1.0
    ) -> Network:
        """Adam, with new rollouts at each step."""
        moved, step = self._coordinates.moved, np.zeros(sum(part.size for part in network))
        momentum, energy = 0 * step, 0 * step
        for count in range(1, steps + 1):
            batch = self._draw(self._starts.pool, rollouts, doubt)
            by_network = self._sampler.gradient(moved(network, step), batch)
            gradient = self._coordinates.slope(network, by_network)
            # A rollout that only just tips over has a huge gradient, and says little.
            if 0 < (length := np.linalg.norm(gradient)) < np.inf:
                momentum += 0.1 * (gradient / length - momentum)
                energy += max(0.01, 1 / count) * ((gradient / length) ** 2 - energy)
                step -= rate * (1.05 - count / steps) * momentum / (np.sqrt(energy) + 1e-3)
        return moved(network, step)
