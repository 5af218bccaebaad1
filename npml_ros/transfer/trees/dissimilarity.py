"""How differently two decision trees treat the same examples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

from npml_ros.arrays import Array, Indices
from npml_ros.errors import InputError

Path = tuple[tuple[int, bool], ...]


def tree_dissimilarity(
    first: DecisionTreeClassifier, second: DecisionTreeClassifier, X: ArrayLike
) -> float:
    """The dissimilarity of Miglio and Soffritti (2004), from 0 to 1, on the examples X.

    With m_hk examples in leaf h of one tree and leaf k of the other, and margins m_h and m_k,
    s_h = max_k m_hk / √(m_h m_k) over the leaves k of h's class, and

        d = Σ α_h (1 - s_h) m_h / Σ p_h m_h,   summed over the leaves of both trees.

    p_h is the leaf's depth, and α_h = max(1, p_h - q_h + 1), where q_h is the level at which its
    path leaves that of its best match. This α is ours: the printed one gives negative distances.
    """
    for tree in (first, second):
        if not isinstance(tree, DecisionTreeClassifier):
            raise InputError(f"Expected a DecisionTreeClassifier, not {type(tree).__name__}.")
    try:
        routes = [np.unique(tree.apply(X), return_inverse=True) for tree in (first, second)]
    except (NotFittedError, ValueError) as error:
        raise InputError(f"Both trees must be fitted to the columns of X. {error}") from None
    (ours, our_rows), (theirs, their_rows) = routes
    overlap = np.zeros((len(ours), len(theirs)))
    np.add.at(overlap, (our_rows, their_rows), 1)
    agree = _classes(first, ours)[:, None] == _classes(second, theirs)
    scores = overlap * agree / np.sqrt(np.outer(overlap.sum(axis=1), overlap.sum(axis=0)))
    our_paths, their_paths = _paths(first, ours), _paths(second, theirs)
    distance, most = np.add(
        _one_side(our_paths, their_paths, scores, overlap),
        _one_side(their_paths, our_paths, scores.T, overlap.T),
    )
    return float(distance / most)


def _one_side(
    paths: list[Path], others: list[Path], scores: Array, overlap: Array
) -> tuple[float, float]:
    distance = most = 0.0
    matches = np.lexsort((-overlap, -scores))[:, 0]
    for leaf, (path, match, size) in enumerate(zip(paths, matches, overlap.sum(1), strict=True)):
        other, shared = others[match], 0
        while shared < min(len(path), len(other)) and path[shared] == other[shared]:
            shared += 1
        distance += max(1, len(path) - shared) * (1 - scores[leaf, match]) * size
        most += max(1, len(path)) * size
    return distance, most


def _classes(tree: DecisionTreeClassifier, leaves: Indices) -> NDArray[Any]:
    return tree.classes_[tree.tree_.value[leaves, 0].argmax(axis=1)].astype(object)


def _paths(tree: DecisionTreeClassifier, leaves: Indices) -> list[Path]:
    """The feature tested and the direction taken at each level on the way to each leaf."""
    nodes = tree.tree_
    splits = zip(nodes.feature.tolist(), nodes.children_left, nodes.children_right, strict=True)
    paths: dict[int, Path] = {0: ()}
    for node, (feature, left, right) in enumerate(splits):  # A parent precedes its children.
        if left != right:
            paths[left] = (*paths[node], (feature, False))
            paths[right] = (*paths[node], (feature, True))
    return [paths[leaf] for leaf in leaves]
