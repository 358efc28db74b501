"""GraphML files, read by networkx but with every edge kept."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from secateur.loading import open_bytes

from .network import Network


def read_graphml(path: Path) -> Network:
    import networkx as nx

    try:
        with open_bytes(path) as file:
            graph = _graph_of(ElementTree.parse(file).getroot())
    except (ElementTree.ParseError, nx.NetworkXError, LookupError, ValueError) as error:
        raise ValueError(f"cannot read {path} as GraphML: {error}") from None
    defaults = graph.graph.get("edge_default", {})
    edges = [(tail, head, defaults | own) for tail, head, own in graph.edges(data=True)]
    weight = "weight" if edges and "weight" in edges[0][2] else "length"
    return Network(list(graph), edges, weight, graph.is_directed())


def _graph_of(root: ElementTree.Element) -> Any:
    from networkx.readwrite.graphml import GraphMLReader

    class Reader(GraphMLReader):  # type: ignore[misc]
        def add_edge(self, graph: Any, edge: Any, keys: Any) -> None:
            # networkx takes a parallel edge with the same id or key for the same edge.
            if count := graph.number_of_edges(edge.get("source"), edge.get("target")):
                edge.set("id", f"\0{count}")  # No XML file holds this character.
            super().add_edge(graph, edge, keys)

    reader = Reader()
    space = f"{{{reader.NS_GRAPHML}}}"
    if root.tag == "graphml":  # Files typed by hand often name no namespace.
        for element in root.iter():
            element.tag = element.tag if "{" in element.tag else space + element.tag
    if (first := root.find(f"{space}graph")) is None:
        raise ValueError("it holds no graph")
    graph = reader.make_graph(first, *reader.find_graphml_keys(root))
    if graph.number_of_edges() != sum(1 for _ in first.iter(f"{space}edge")):
        raise ValueError("it has edges in nested graphs: move them to the outermost one")
    return graph
