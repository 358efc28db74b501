"""Road networks in DIMACS and TNTP files."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from secateur.loading import open_bytes

from .network import Network

MAX_NODES = 50_000_000
#: The usual columns of a TNTP file, in their usual order, and how headers spell them.
_TNTP_COLUMNS = {
    "init_node": r"(init|tail|from)([ _]?node)?",
    "term_node": r"(term|head|to)([ _]?node)?",
    "capacity": "capacity",
    "length": "length",
    "free_flow_time": r"free[ _-]?flow[ _]?time|fftt?|ff?time",
    "b": "b",
    "power": "power",
    "speed": r"speed([ _]limit)?",
    "toll": "toll",
    "link_type": r"(link[ _])?type",
}
_ENDS = list(_TNTP_COLUMNS)[:2]


def read_dimacs(path: Path) -> Network:
    declared: list[int] = []
    edges: list[Any] = []
    for place, line in _lines(path):
        words = line.split()
        kind = words[0].lower()
        if kind == "p" and len(words) == 4 and not declared:
            declared = _whole_numbers(place, words[2:])
        elif kind == "a" and len(words) == 4:
            edges.append((*_whole_numbers(place, words[1:3]), {"weight": words[3]}))
        elif not kind.startswith("c"):
            raise ValueError(f"{place}: expected 'a TAIL HEAD WEIGHT', not {line!r}")
    if not declared:
        raise ValueError(f"{path} has no 'p sp NODES ARCS' line")
    nodes = _nodes(path, edges, *declared)
    if not isinstance(nodes, range):
        raise ValueError(f"{path} declares nodes 1 to {declared[0]}, not {nodes[0]} to {nodes[-1]}")
    return Network(nodes, edges, "weight")


def read_tntp(path: Path) -> Network:
    metadata: dict[str, int] = {}
    comments: list[str] = []
    columns: list[str] = []
    edges: list[Any] = []
    for place, line in _lines(path):
        if line.startswith("<"):
            key, _, value = " ".join(line[1:].upper().split()).partition(">")
            if key in ("NUMBER OF NODES", "NUMBER OF LINKS", "FIRST THRU NODE"):
                metadata[key] = _whole_numbers(place, [value])[0]
        elif line.startswith("~"):
            comments.append(line)
        elif "NUMBER OF LINKS" in metadata:
            words = line.rstrip("; \t").split()
            columns = columns or _tntp_columns(place, comments, len(words))
            if len(words) < len(columns):
                raise ValueError(f"{place}: expected {len(columns)} fields, not {line!r}")
            attributes = dict(zip(columns, words, strict=False))
            ends = [attributes.pop(end) for end in _ENDS]
            edges.append((*_whole_numbers(place, ends), attributes))
    if not {"NUMBER OF NODES", "NUMBER OF LINKS"} <= metadata.keys():
        raise ValueError(f"{path} lacks <NUMBER OF NODES> or <NUMBER OF LINKS>: use the _net file")
    nodes = _nodes(path, edges, metadata["NUMBER OF NODES"], metadata["NUMBER OF LINKS"])
    first = metadata.get("FIRST THRU NODE", 1)  # 1 opens every node, even one numbered 0.
    zones = [node for node in nodes if node < first] if first > 1 else []
    return Network(nodes, edges, "free_flow_time", zones=zones)


def _tntp_columns(place: str, comments: list[str], width: int) -> list[str]:
    """Name the fields of a link, by the header among the comments above the first one."""
    usual = list(_TNTP_COLUMNS)
    headers = [names for names in map(_headings, comments) if _is_header(names, width)]
    names = max(reversed(headers), key=lambda names: len({*names} & {*usual}), default=usual)
    if not {*_ENDS} <= {*names}:
        names = [*_ENDS, *names[2:]]
    if names == usual[: len(names)] and width >= min(5, len(names)):
        return names[:width]
    if len({*names}) != len(names) or len(names) != width:
        raise ValueError(f"{place}: {width} fields do not fit the columns {', '.join(names)}")
    return names


def _headings(comment: str) -> list[str]:
    """Cut a comment into names as a header would have them, without units."""
    text = re.sub(r"\(.*?\)|\[.*?\]", "", comment.lower()).strip("~; \t")
    if "\t" not in text:  # Spaces part the names then, but for those within the usual ones.
        text = "\t".join(
            name[0]
            for name in re.finditer(rf"({'|'.join(_TNTP_COLUMNS.values())})(?!\S)|\S+", text)
        )
    cells = [" ".join(cell.split()) for cell in text.split("\t") if cell.strip()]
    return [
        next((name for name, form in _TNTP_COLUMNS.items() if re.fullmatch(form, cell)), None)
        or cell.replace(" ", "_")
        for cell in cells
    ]


def _is_header(names: list[str], width: int) -> bool:
    """Tell a header from prose, and from a link that is commented out."""
    if not names or names[0].isdigit():
        return False
    known = sum(name in _TNTP_COLUMNS for name in names)
    return len(names) == width or names[:2] == _ENDS or 2 * known > max(len(names), 4)


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the place and the text of each line that has any."""
    with open_bytes(path) as file:
        for number, line in enumerate(io.TextIOWrapper(file, "utf-8-sig", errors="replace"), 1):
            if line := line.strip():
                yield f"{path}, line {number}", line


def _whole_numbers(place: str, words: Sequence[str]) -> list[int]:
    try:
        return [int(word) for word in words]
    except ValueError:
        raise ValueError(f"{place}: expected whole numbers, not {' '.join(words)!r}") from None


def _nodes(path: Path, edges: list[Any], node_count: int, edge_count: int) -> Sequence[int]:
    """Return the nodes: 1 to their count, or else the numbers that the edges use."""
    if node_count > MAX_NODES:
        raise ValueError(f"{path} declares {node_count:,} nodes; the limit is {MAX_NODES:,}")
    if len(edges) != edge_count:
        raise ValueError(f"{path} declares {edge_count:,} arcs but holds {len(edges):,}")
    used = sorted({node for edge in edges for node in edge[:2]})
    if len(used) > node_count:
        raise ValueError(f"{path} declares {node_count:,} nodes but its arcs join {len(used):,}")
    return used if used and (used[0] < 1 or used[-1] > node_count) else range(1, node_count + 1)
