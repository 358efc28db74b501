"""The methods to compare ClusterNet with. They take the same graphs and give the same answers."""

from .communities import cnm, louvain, newman, spectral
from .learned import EndToEnd, end_to_end, predict_links
from .placement import gonzalez, greedy

__all__ = [
    "EndToEnd",
    "cnm",
    "end_to_end",
    "gonzalez",
    "greedy",
    "louvain",
    "newman",
    "predict_links",
    "spectral",
]
