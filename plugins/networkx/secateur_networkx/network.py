"""What every reader of graphs returns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple


class Network(NamedTuple):
    """A graph, with the attributes of each edge as its source gave them."""

    nodes: Sequence[Hashable]
    edges: list[tuple[Hashable, Hashable, Mapping[str, Any]]]
    default_weight: str
    directed: bool = True
    zones: Sequence[Hashable] = ()
