"""Shortest-path problems from networkx graphs and from GraphML, DIMACS and TNTP files."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import secateur as sc
from secateur.loading import file_format
from secateur.messages import choices

from .graphml import read_graphml
from .network import Network
from .roads import read_dimacs, read_tntp


def read(origin: Any, options: Mapping[str, Any]) -> sc.ShortestPath | None:
    """Return the problem, or None if `origin` is neither a graph nor a graph file."""
    # Whoever holds a graph has imported networkx already.
    is_graph = "networkx" in sys.modules and isinstance(origin, sys.modules["networkx"].Graph)
    reader = _from_graph if is_graph else _FILE_READERS.get(file_format(origin))
    if reader is None:
        return None
    known = ("source", "target", "weight")
    for name in options.keys() - known:
        raise ValueError(f"a graph takes no {name!r}: {choices(name, known)}")
    if missing := [name for name in known[:2] if options.get(name) is None]:
        raise ValueError(f"a route needs a {' and a '.join(missing)}")
    network = reader(origin)
    ends = [options["source"], options["target"]]
    if not is_graph:  # A file does not say whether 7 is a number or a name.
        label = {str(node): node for node in network.nodes}
        ends = [label.get(str(end), end) for end in ends]
    return sc.ShortestPath(
        [(tail, head) for tail, head, _ in network.edges],
        _weights(network, options.get("weight", network.default_weight)),
        *ends,
        directed=network.directed,
        nodes=network.nodes,
        zones=network.zones,
    )


def _weights(network: Network, weight: Any) -> list[float]:
    """Read each edge's cost: an attribute, a function of (tail, head, attributes), or 1."""
    costs = []
    for tail, head, attributes in network.edges:
        if weight is None:
            value = 1.0
        elif callable(weight):
            value = weight(tail, head, attributes)
        elif weight in attributes:
            value = attributes[weight]
        else:
            advice = choices(weight, attributes) if attributes else "weight=None counts edges"
            raise ValueError(f"edge {tail!r} to {head!r} has no weight {weight!r}: {advice}")
        try:
            costs.append(float(value))
        except (TypeError, ValueError):
            raise ValueError(
                f"the weight of edge {tail!r} to {head!r} is {value!r}, not a number"
            ) from None
    return costs


def _from_graph(graph: Any) -> Network:
    return Network(list(graph), list(graph.edges(data=True)), "weight", graph.is_directed())


_FILE_READERS: dict[str, Callable[[Path], Network]] = {
    ".graphml": read_graphml,
    ".gr": read_dimacs,
    ".tntp": read_tntp,
}
