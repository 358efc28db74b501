"""Differentiable k-means on the unit sphere."""

from typing import NamedTuple

import torch
from torch.nn.functional import normalize

from ...arrays import whole_number
from ..engine.autograd import dead_end, first_order, is_tracked, uncompiled
from ..engine.tensors import float_tensor


class Clusters(NamedTuple):
    """A soft clustering of n points."""

    #: n x k. Each row holds a point's shares in the clusters, and sums to 1.
    assignments: torch.Tensor
    #: n x k. The cosine between each point and each centre.
    similarity: torch.Tensor
    #: k x dimensions, of unit length.
    centres: torch.Tensor


class SoftKMeans(torch.nn.Module):
    """Cluster points by direction: iterate without gradients, then unroll one update.

    Args:
        k: The number of clusters.
        sharpness: Multiplies the cosines before the softmax. The larger, the harder the clusters.
        iterations: Updates before the one that is differentiated.
    """

    def __init__(self, k: int, sharpness: float = 10.0, iterations: int = 20) -> None:
        super().__init__()
        if not 0 < sharpness < float("inf"):
            raise ValueError(f"sharpness must be positive and finite, not {sharpness!r}")
        self.k = whole_number("k", k, 1)
        self.sharpness = sharpness
        self.iterations = whole_number("iterations", iterations, 0)

    @uncompiled
    def forward(
        self,
        points: torch.Tensor,
        start: torch.Tensor | None = None,
        voters: torch.Tensor | None = None,
    ) -> Clusters:
        """Cluster the rows of `points`, from the centres `start` or else from far-apart points.

        `voters` lists the rows that place the centres, if not all do. The others only join one.
        """
        points = float_tensor("points", points)
        if points.ndim != 2 or not points.numel():
            raise ValueError(f"points must have one row per point, not shape {tuple(points.shape)}")
        if not points.detach().abs().max().isfinite():
            raise ValueError("points holds NaN or infinity")
        if start is not None and start.shape != (self.k, points.shape[1]):
            raise ValueError(
                f"start must have shape {(self.k, points.shape[1])}, not {tuple(start.shape)}"
            )
        if voters is not None and not len(voters):
            raise ValueError("voters must list at least one row")
        # One update comes close to the first derivative of them all, but to no higher one.
        points = normalize(first_order("SoftKMeans", points), dim=1)
        voting = points if voters is None else points.index_select(0, voters)
        with torch.no_grad():
            centres = self._far_apart(voting) if start is None else normalize(start, dim=1)
            for _ in range(self.iterations):
                centres = self._update(voting, centres)
        if start is not None and is_tracked(start):
            centres = dead_end("SoftKMeans has no gradient by start: detach it", centres, start)
        centres = self._update(voting, centres)
        similarity = centres @ points.T  # A softmax along a short last axis is slow.
        return Clusters((self.sharpness * similarity).softmax(0).T, similarity.T, centres)

    def _update(self, points: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
        return normalize((self.sharpness * centres @ points.T).softmax(0) @ points, dim=1)

    def _far_apart(self, points: torch.Tensor) -> torch.Tensor:
        """Pick each point as unlike those before it as can be. Zeros have no direction."""
        closest = torch.where(points.any(dim=1), -2.0, 2.0).to(points)
        chosen = []
        for _ in range(self.k):
            chosen.append(points[closest.argmin()])
            closest = torch.maximum(closest, points @ chosen[-1])
        return torch.stack(chosen)
