"""Between the network that is optimised and the `Policy` that runs."""

import numpy as np

from npml_ros.arrays import Array
from npml_ros.rl.box import Box
from npml_ros.rl.pilco.forms import Network
from npml_ros.rl.pilco.layout import Layout
from npml_ros.rl.policy import Policy

_IGNORED = 1e100
"""The scale of a feature that the network does not see."""


def fresh_network(
    features: Array, scale: Array, units: int, actions: int, rng: np.random.Generator
) -> Network:
    """A network with small random outputs, whose units lie about `features` (n, features)."""
    centres = features[rng.integers(len(features), size=units)]
    return Network(
        bias=np.zeros(actions),
        gains=0.02 * rng.normal(size=(len(scale), actions)) / scale[:, None],
        centres=centres + 0.5 * scale * rng.normal(size=centres.shape),
        log_widths=np.log(scale * np.sqrt(len(scale) / 3)),
        weights=0.1 * rng.normal(size=(units, actions)),
    )


def to_policy(
    network: Network, layout: Layout, observations: Box, actions: Box, squash: str
) -> Policy:
    """The same function of an observation."""
    width = layout.size + len(layout.wrapped)

    def placed(values: Array, elsewhere: float) -> Array:
        full = np.full((*values.shape[:-1], width), elsewhere)
        full[..., layout.places] = values
        return full

    return Policy(
        observations,
        actions,
        angles=layout.periodic,
        linear=placed(network.gains.T, 0.0),
        bias=network.bias,
        centres=placed(network.centres, 0.0),
        widths=placed(np.exp(network.log_widths), _IGNORED),
        weights=network.weights,
        squash=squash,
    )


def from_policy(policy: Policy, layout: Layout, units: int, squash: str) -> Network | None:
    """The inverse of `to_policy`, or None if the policy has another form."""
    form = (len(policy.centres), policy.squash, policy.angles.tolist())
    if form != (units, squash, layout.periodic.tolist()):
        return None
    places = layout.places
    widths = policy.widths[0, places] if units else np.ones(len(places))
    if (widths == _IGNORED).any():
        return None
    gains, centres = policy.linear[:, places].T, policy.centres[:, places]
    return Network(policy.bias, gains, centres, np.log(widths), policy.weights)
