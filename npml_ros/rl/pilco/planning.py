"""From a model and the present policy to the next policy.

A linear policy is preferred wherever it reaches the goal. Radial units can exploit a local error
of the model, and say nothing of states that have not been seen.
"""

from collections.abc import Iterator

from npml_ros.rl.pilco.forms import Network
from npml_ros.rl.pilco.search import Plan, Search

_ARRIVED = 0.3
"""A plan whose last steps cost more than this has not reached the goal."""
_LINEAR_STRAGGLERS, _MANY_STRAGGLERS = 0.08, 0.5
"""Shares of scattered starts that may miss the goal before another policy is tried."""
_LINEAR_DISCOUNT, _SLACK = 0.9, 1.02


def _linear(present: Network | None, fresh: Network) -> Network:
    return present if present and present.is_linear else fresh._replace(weights=0 * fresh.weights)


def plan_from_one_start(
    search: Search, present: Network | None, fresh: Network, evaluations: int
) -> Plan:
    """Improve the present policy and, unless that reaches the goal, new ones too."""

    def attempts() -> Iterator[Network]:
        yield present or search.generalise(_linear(None, fresh), evaluations)
        if len(fresh.centres):
            yield search.generalise(fresh, evaluations)
        yield search.generalise(search.scout(fresh), evaluations)

    plans = []
    for first in attempts():
        plans.append(search.improve(first, evaluations))
        if plans[-1].costs[0, 3 * plans[-1].costs.shape[1] // 4 :].mean() <= _ARRIVED:
            break
    return min(plans, key=lambda plan: plan.costs.mean())


def plan_from_many_starts(
    search: Search, present: Network | None, fresh: Network, evaluations: int
) -> Plan:
    """The same on sampled rollouts first, since a few Gaussians cannot stand for every start.

    Moment matching then refines the policy, unless that would spoil it for the other starts.
    """

    def attempts() -> Iterator[tuple[Network, float]]:
        yield _linear(present, fresh), _LINEAR_STRAGGLERS
        if present and not present.is_linear:
            yield present, -1.0  # Even one that always arrives may have settled on a slow way.
        if len(fresh.centres):
            yield fresh, _MANY_STRAGGLERS
        yield search.scout(fresh), 1.0

    networks = []
    for first, allowed in attempts():
        networks.append(search.generalise(first, 2 * evaluations))
        if min(map(search.stragglers, networks)) <= allowed:
            break
    network = min(networks, key=lambda n: search.test(n) * (_LINEAR_DISCOUNT if n.is_linear else 1))
    refined = search.improve(network, max(1, evaluations // 8))
    if search.test(refined.network) <= _SLACK * search.test(network):
        return refined
    return search.predict(network)[0]
