"""ClusterNet: a graph network trained through soft k-means for the decision that it makes."""

from . import baselines
from .facilities import FacilityLocation
from .graph import Graph, read_graph
from .kmeans import Clusters, SoftKMeans
from .model import ClusterNet, detect_communities, locate_facilities
from .objectives import MaxCut, Modularity, Objective

__all__ = [
    "ClusterNet",
    "Clusters",
    "FacilityLocation",
    "Graph",
    "MaxCut",
    "Modularity",
    "Objective",
    "SoftKMeans",
    "baselines",
    "detect_communities",
    "locate_facilities",
    "read_graph",
]
