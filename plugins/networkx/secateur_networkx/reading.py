"""Shortest-path problems from networkx graphs and from GraphML, DIMACS and TNTP files."""

import io
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import secateur as sc
from secateur.loading import file_format, open_bytes
from secateur.messages import choices

MAX_NODES = 50_000_000
TNTP_COLUMNS = ("capacity", "length", "free_flow_time", "b", "power", "speed", "toll", "link_type")


class Network(NamedTuple):
    """A graph, with the attributes of each edge as its source gave them."""

    nodes: Sequence[Hashable]
    edges: list[tuple[Hashable, Hashable, Mapping[str, Any]]]
    default_weight: str
    directed: bool = True
    zones: Sequence[Hashable] = ()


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


def _read_graphml(path: Path) -> Network:
    import networkx as nx

    try:
        with open_bytes(path) as file:
            graph = nx.read_graphml(file)
    except (ParseError, nx.NetworkXError, LookupError, ValueError) as error:
        raise ValueError(f"cannot read {path} as GraphML: {error}") from None
    defaults = graph.graph.get("edge_default", {})
    edges = [(tail, head, defaults | own) for tail, head, own in graph.edges(data=True)]
    weight = "weight" if edges and "weight" in edges[0][2] else "length"
    return Network(list(graph), edges, weight, graph.is_directed())


def _read_dimacs(path: Path) -> Network:
    declared: list[int] = []
    edges: list[Any] = []
    for place, words in _lines(path):
        kind = words[0].lower()
        if kind == "p" and len(words) == 4 and not declared:
            declared = _whole_numbers(place, words[2:])
        elif kind == "a" and len(words) == 4:
            edges.append((*_whole_numbers(place, words[1:3]), {"weight": words[3]}))
        elif not kind.startswith("c"):
            raise ValueError(f"{place}: expected 'a TAIL HEAD WEIGHT', not {' '.join(words)!r}")
    if not declared:
        raise ValueError(f"{path} has no 'p sp NODES ARCS' line")
    return Network(_numbered_nodes(path, edges, *declared), edges, "weight")


def _read_tntp(path: Path) -> Network:
    metadata: dict[str, int] = {}
    edges: list[Any] = []
    for place, words in _lines(path):
        line = " ".join(words)
        if line.startswith("<"):
            key, _, value = line[1:].upper().partition(">")
            if key in ("NUMBER OF NODES", "NUMBER OF LINKS", "FIRST THRU NODE"):
                metadata[key] = _whole_numbers(place, [value])[0]
        elif not line.startswith("~") and "NUMBER OF LINKS" in metadata:
            words = line.rstrip("; ").split()
            if len(words) < 5:
                raise ValueError(f"{place}: expected a link with at least 5 fields, not {line!r}")
            attributes = dict(zip(TNTP_COLUMNS, words[2:], strict=False))
            edges.append((*_whole_numbers(place, words[:2]), attributes))
    if not {"NUMBER OF NODES", "NUMBER OF LINKS"} <= metadata.keys():
        raise ValueError(f"{path} lacks <NUMBER OF NODES> or <NUMBER OF LINKS>: use the _net file")
    nodes = _numbered_nodes(path, edges, metadata["NUMBER OF NODES"], metadata["NUMBER OF LINKS"])
    zones = nodes[: max(metadata.get("FIRST THRU NODE", 1) - 1, 0)]
    return Network(nodes, edges, "free_flow_time", zones=zones)


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the words of each line that has any."""
    with open_bytes(path) as file:
        for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", errors="replace"), 1):
            if words := line.split():
                yield f"{path}, line {number}", words


def _whole_numbers(place: str, words: Sequence[str]) -> list[int]:
    try:
        return [int(word) for word in words]
    except ValueError:
        raise ValueError(f"{place}: expected whole numbers, not {' '.join(words)!r}") from None


def _numbered_nodes(path: Path, edges: list[Any], node_count: int, edge_count: int) -> range:
    if node_count > MAX_NODES:
        raise ValueError(f"{path} declares {node_count:,} nodes; the limit is {MAX_NODES:,}")
    if len(edges) != edge_count:
        raise ValueError(f"{path} declares {edge_count:,} arcs but holds {len(edges):,}")
    nodes = range(1, node_count + 1)
    for tail, head, _ in edges:
        if tail not in nodes or head not in nodes:
            raise ValueError(
                f"{path} declares {node_count:,} nodes but has an arc {tail} to {head}"
            )
    return nodes


_FILE_READERS: dict[str, Callable[[Path], Network]] = {
    ".graphml": _read_graphml,
    ".gr": _read_dimacs,
    ".tntp": _read_tntp,
}
