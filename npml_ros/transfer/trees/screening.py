"""Which sources can be trusted, judged by what their trees guess for the target's rows."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binom

from npml_ros.arrays import Indices, Mask
from npml_ros.transfer.trees.rows import Labels

_LUCK_LEVEL = 0.1
_WORSE_LEVEL = 0.01


def screen(guesses: Sequence[Labels], truth: Labels) -> list[int]:
    """The sources that beat chance and are not far behind the best.

    Some beat chance by luck, so none passes unless the best, or their majority, is convincing.
    """
    if not guesses:
        return []
    classes, codes = np.unique([truth, *guesses], return_inverse=True)
    y, votes = np.split(codes.reshape(-1, len(truth)), [1])
    y, hits = y[0], votes == y
    shares = np.bincount(y, minlength=len(classes)) / len(y)
    skill = hits.mean(axis=1) - shares[votes].mean(axis=1)
    best = skill.argmax()
    majority = np.array([np.bincount(row).argmax() for row in votes.T])
    if not (
        _convincing(votes[best], y, len(classes), _LUCK_LEVEL / len(votes))
        or _convincing(majority, y, len(classes), _LUCK_LEVEL)
    ):
        return []
    return [
        index
        for index, own in enumerate(skill)
        if own >= skill[best] / 2
        or (own > 0 and not clearly_worse(hits[index], hits[best], _WORSE_LEVEL))
    ]


def clearly_worse(hits: Mask, others: Mask, level: float) -> bool:
    """The one-sided sign test, over the rows that only one of two models got right."""
    return bool(binom.cdf((hits & ~others).sum(), (hits != others).sum(), 0.5) < level)


def _convincing(guesses: Indices, truth: Indices, classes: int, level: float) -> bool:
    """Whether the hits are beyond luck, and the classes mean what the target's do.

    Rows of one recording are right or wrong together, so their number can mislead the first test.
    """
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, (guesses, truth), 1)
    chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / len(truth) ** 2
    hits = guesses == truth
    luck = binom.sf([hits.sum() - 1, hits.sum()], len(truth), chance).mean()  # The mid p-value.
    renamed = linear_sum_assignment(confusion, maximize=True)[1][guesses] == truth
    other_meaning = hits.sum() < 0.8 * renamed.sum() and clearly_worse(hits, renamed, _WORSE_LEVEL)
    return bool(luck <= level) and not other_meaning
