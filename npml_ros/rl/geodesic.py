"""A kernel whose distances follow the visited states (Jakab and Csató 2012), so walls count.

The published kernel, a Gaussian of shortest-path lengths, is indefinite. Here classical scaling
first turns those lengths into coordinates, on which the ordinary Gaussian kernel is positive
definite for any set of points, old or new (de Silva and Tenenbaum 2004).
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from scipy.spatial import KDTree

from npml_ros.arrays import Array, checked
from npml_ros.errors import InputError
from npml_ros.gp import Kernel

MAX_BUDGET = 5000
_SOFT_NODES = 8
_APART = 50.0
"""Length scales between parts of the graph that no path joins: their covariance is exactly 0."""


class GeodesicGraph:
    """Visited states and the shortest paths between them, grown one state at a time.

    Args:
        spacing: A state nearer than this to a node is taken for that node. Keep it below the
            thickness of any wall.
        radius: Nodes nearer than this are linked too, which crosses any wall that is thinner.
            At 0 the only links are the moves that were seen.
        budget: Most nodes. After that, every state is taken for its nearest node.

    Attributes:
        nodes: (m, inputs).
        paths: (m, m), the lengths of the shortest paths, infinite where there is none.
    """

    def __init__(self, spacing: float, *, radius: float = 0.0, budget: int = 1000) -> None:
        if not (0 < spacing < math.inf and 0 <= radius < math.inf and 0 < budget <= MAX_BUDGET):
            raise InputError(
                f"spacing must be positive, radius not negative and budget from 1 to {MAX_BUDGET}, "
                f"but they are {spacing}, {radius} and {budget}."
            )
        self.spacing, self.radius, self.budget = spacing, radius, budget
        self.nodes: Array = np.empty((0, 0))
        self.paths: Array = np.empty((0, 0))

    def add(self, state: ArrayLike, previous: int | None = None) -> int:
        """Visit a state (inputs,), coming from the node `previous`. Returns its node. O(m²)."""
        point = checked(state, "state", self.nodes.shape[1] or None)
        if previous is not None and not 0 <= previous < len(self.nodes):
            raise InputError(f"previous must be a node that `add` returned, not {previous}.")
        nodes = self.nodes.reshape(-1, len(point))
        gaps = np.linalg.norm(nodes - point, axis=1)
        if len(nodes) < self.budget and not (gaps < self.spacing).any():
            node, near = len(nodes), gaps < self.radius
            reach = (gaps[near, None] + self.paths[near]).min(axis=0, initial=np.inf)
            self.nodes, self.paths = np.vstack((nodes, point)), np.pad(self.paths, (0, 1))
            self.paths[node, :node] = self.paths[:node, node] = reach
            if near.any():
                self._shorten(self.paths[node, :, None] + self.paths[node])
        else:
            node = int(gaps.argmin())
        if previous is not None:
            length = math.dist(self.nodes[previous], self.nodes[node])
            if length < self.paths[previous, node]:
                through = self.paths[previous, :, None] + (length + self.paths[node])
                self._shorten(np.minimum(through, through.T))
        return node

    def add_path(self, states: ArrayLike) -> None:
        """Visit states (n, inputs) in turn, as in one episode."""
        node = None
        for state in checked(states, "states", None, None):
            node = self.add(state, node)

    def _shorten(self, lengths: Array) -> None:
        np.minimum(self.paths, lengths, out=self.paths)


class GeodesicKernel:
    """k(x, z) = amplitude² exp(-½ |e(x) - e(z)|² / lengthscale²), on a snapshot of a graph.

    Args:
        reach: How a new point's path lengths are found. "nearest" goes through the nearest node.
            "soft" averages over the nodes about it, which is smoother.
        dimensions: Most coordinates in e.

    Attributes:
        kernel: The `gp.Kernel` on `embed`'s coordinates, for use in any of the GPs.
    """

    def __init__(
        self,
        graph: GeodesicGraph,
        lengthscale: float,
        *,
        amplitude: float = 1.0,
        reach: str = "soft",
        dimensions: int = 8,
    ) -> None:
        if reach not in ("nearest", "soft"):
            raise InputError(f"reach must be nearest or soft, not {reach!r}.")
        if len(graph.nodes) == 0 or dimensions < 1:
            raise InputError("The graph needs a state, and dimensions must be at least 1.")
        self.kernel = Kernel(amplitude, np.full(dimensions + 1, lengthscale))
        self._soft, self._spacing = reach == "soft", graph.spacing
        self._tree, self._paths = KDTree(graph.nodes), graph.paths.copy()
        # A part is named by its first node.
        self._parts = np.isfinite(self._paths).argmax(axis=1)
        self._mean_squares = np.zeros(len(self._paths))
        self._axes = np.zeros((len(self._paths), dimensions))
        for part in np.unique(self._parts):
            members = np.flatnonzero(self._parts == part)
            squares, n = self._paths[np.ix_(members, members)] ** 2, len(members)
            self._mean_squares[members] = means = squares.mean(axis=0)
            products = (means + means[:, None] - squares - means.mean()) / 2
            sizes, axes = eigh(products, subset_by_index=(max(n - dimensions, 0), n - 1))
            real = sizes > 1e-6 * max(sizes[-1], graph.spacing**2)
            self._axes[members, : real.sum()] = axes[:, real] / np.sqrt(sizes[real])

    def path_lengths(self, x: ArrayLike) -> Array:
        """(n, inputs) -> (n, nodes): the shortest path from each point to each node."""
        rows = checked(x, "x", None, self._tree.m)
        count = min(_SOFT_NODES, self._tree.n) if self._soft else 1
        gaps, nodes = self._tree.query(rows, range(1, count + 1))
        if not self._soft:
            return np.asarray(gaps + self._paths[nodes[:, 0]])
        # Nodes that are near in a straight line but far by any path lie behind a wall.
        beside = self._paths[nodes[:, :1], nodes] <= 2 * (gaps[:, :1] + gaps) + 2 * self._spacing
        weights = beside * np.exp((gaps[:, :1] ** 2 - gaps**2) / self._spacing**2)
        nodes = np.where(weights > 0, nodes, nodes[:, :1])
        shares = np.maximum(weights / weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)
        return np.asarray(
            sum(s[:, None] * self._paths[n] for s, n in zip(shares.T, nodes.T, strict=True))
        )

    def embed(self, x: ArrayLike) -> Array:
        """e: (n, inputs) -> (n, dimensions + 1). The last coordinate tells the parts apart."""
        lengths = self.path_lengths(x)
        joined = np.isfinite(lengths)
        coordinates = np.where(joined, self._mean_squares - lengths**2, 0.0) @ self._axes / 2
        apart = _APART * self.kernel.lengthscales[0] * joined.argmax(axis=1)
        return np.column_stack((coordinates, apart))

    def __call__(self, x: ArrayLike, z: ArrayLike) -> Array:
        """The covariance matrix: (n, inputs) and (m, inputs) -> (n, m)."""
        return self.kernel(self.embed(x), self.embed(z))
