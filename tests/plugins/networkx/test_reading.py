import gzip

import networkx as nx
import pytest

import secateur as sc
from support import DATA, needs_data

DIMACS = "c roads\np sp 4 4\na 1 2 5\na 1 2 3\n\na 2 3 1\na 1 3 9\n"
TNTP = """<NUMBER OF NODES> 4
<FIRST THRU NODE> 4
<NUMBER OF LINKS> 4
<END OF METADATA>
~ init_node term_node capacity length free_flow_time ;
 1 2 9 1 1 ;
 2 3 9 1 1 ;
 1 4 9 7 2;
 4 3 9 7 3
"""


def solve(source, /, **options):
    return sc.Solver(sc.load(source, **options)).solve()


@pytest.fixture
def streets():
    graph = nx.MultiDiGraph()
    graph.add_edge(1, 2, length="7.5")
    graph.add_edge(1, 2, length="2.5")
    graph.add_edge(2, 2, length="0")
    graph.add_edge(2, 3, length="0")
    return graph


def test_parallel_edges_and_numbers_stored_as_text(streets, tmp_path):
    nx.write_graphml(streets, tmp_path / "city.graphml.gz")
    for source in (streets, tmp_path / "city.graphml.gz"):
        solution = solve(source, source=1, target=3, weight="length")
        assert (solution.objective, solution.x.tolist()) == (2.5, [0, 1, 0, 1])
    assert solve(streets, source=3, target=1, weight="length").status == "infeasible"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "lenght"}, "no weight 'lenght': did you mean 'length'"),
        ({"weight": lambda *edge: "fast"}, "'fast', not a number"),
        ({"weight": lambda *edge: "nan"}, r"cost\[0\] \('1->2'\) is nan"),
        ({"source": 9}, "source 9 is not a node"),
        ({"target": None}, "needs a target"),
        ({"wieght": "length"}, "did you mean 'weight'"),
    ],
)
def test_mistakes_are_named(streets, options, message):
    with pytest.raises(ValueError, match=message):
        sc.load(streets, **{"source": 1, "target": 3, "weight": "length", **options})


def test_dimacs(tmp_path):
    path = tmp_path / "ROADS.GR.gz"
    path.write_bytes(gzip.compress(DIMACS.replace("\n", "\r\n").encode("utf-8-sig")))
    assert solve(path, source="1", target=3).x.tolist() == [0, 1, 1, 0]
    assert solve(path, source=1, target=4).status == "infeasible"


def test_tntp_routes_do_not_pass_through_zones(tmp_path):
    (tmp_path / "a_net.tntp").write_text(TNTP)
    assert solve(tmp_path / "a_net.tntp", source=1, target=3).route == [1, 4, 3]
    assert solve(tmp_path / "a_net.tntp", source=1, target=3, weight="length").objective == 14


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gr", DIMACS[:-8], "declares 4 arcs but holds 3"),
        ("a.gr", DIMACS.replace("a 2 3", "a x 3"), "line 6"),
        ("a.gr", "p sp 9999999999 0", "the limit is"),
        ("a.tntp", "node X Y\n1 0 0\n", "use the _net file"),
        ("a.graphml", "<graphml", "as GraphML"),
        ("a.graphml", "<?xml version='1.0' encoding='nope'?><graphml/>", "unknown encoding"),
    ],
)
def test_broken_files_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        sc.load(tmp_path / name, source=1, target=3)


@needs_data
@pytest.mark.parametrize(
    ("name", "source", "target", "edges"),
    [
        ("osm/piedmont.graphml.gz", 53017091, 53018399, 945),
        ("dimacs/rome99.gr.gz", 1, 3000, 8870),
        ("tntp/ChicagoSketch_net.tntp.gz", 1, 900, 2950),
    ],
)
def test_real_networks_agree_with_networkx(name, source, target, edges):
    problem = sc.load(DATA / "roads" / name, source=source, target=target)
    graph, cost = nx.MultiDiGraph(), problem.parameter("cost").default
    graph.add_weighted_edges_from((*e, w) for e, w in zip(problem.edges, cost, strict=True))
    length = nx.dijkstra_path_length(graph, problem.source, problem.target)
    assert (problem.size, sc.Solver(problem).solve().objective) == (edges, pytest.approx(length))
