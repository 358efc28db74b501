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


def one_link(tmp_path, header, link):
    text = f"<NUMBER OF NODES> 2\n<NUMBER OF LINKS> 1\n<END OF METADATA>\n{header}\n{link} ;\n"
    (tmp_path / "a_net.tntp").write_text(text)
    return tmp_path / "a_net.tntp"


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("", {"capacity": 3, "length": 4, "free_flow_time": 5, "b": 6}),
        ("~ from the survey of 1975\n~ 2 1 0 0 0 0", {"length": 4, "free_flow_time": 5}),
        ("~ init_node term_node fftt length critical_speed lanes ;", {"free_flow_time": 3}),
        ("~ Init node Term node Toll Free Flow Time (min) Type Lanes", {"toll": 3, "lanes": 6}),
        ("~\tTail\tHead\tCritical Speed (km/h)\tSpeed limit\tB\tToll\t;", {"critical_speed": 3}),
        ("~ A B length capacity toll b\n~ length is in miles", {"length": 3, "toll": 5, "b": 6}),
        ("~ u v km minutes lanes year", {"km": 3, "minutes": 4}),
    ],
)
def test_tntp_columns_go_by_the_header(tmp_path, header, expected):
    path = one_link(tmp_path, header, "1 2 3 4 5 6")
    assert {name: solve(path, source=1, target=2, weight=name).objective for name in expected} == (
        expected
    )


def test_tntp_ends_go_by_the_header_and_no_column_stands_in_for_another(tmp_path):
    path = one_link(
        tmp_path, "~ id to from length b power speed x critical_speed", "9 1 2 4" + " 5" * 5
    )
    assert solve(path, source=2, target=1, weight="length").objective == 4
    for weight in ("toll", "free_flow_time"):
        with pytest.raises(ValueError, match=f"no weight '{weight}'"):
            sc.load(path, source=2, target=1, weight=weight)


@pytest.mark.parametrize("numbers", [(0, 1, 2, 3), (501, 777, 778, 90_000)])
def test_tntp_nodes_may_have_any_numbers(tmp_path, numbers):
    a, b, c, d = numbers
    links = f"{a} {b} 9 1 1\n{b} {c} 9 1 1\n{a} {d} 9 7 2\n{d} {c} 9 7 3\n"
    for first_thru, route in (d, [a, d, c]), (1, [a, b, c]):
        head = TNTP[: TNTP.index("\n 1 2")].replace("NODE> 4", f"NODE> {first_thru}")
        (tmp_path / "a_net.tntp").write_text(f"{head}\n{links}")
        assert solve(tmp_path / "a_net.tntp", source=a, target=c).route == route


@pytest.mark.parametrize("space", ["", ' xmlns="http://graphml.graphdrawing.org/xmlns"'])
@pytest.mark.parametrize("kind", ["directed", "undirected"])
@pytest.mark.parametrize("ids", [("0", "0", "0"), ("e", "e", "f"), ("1", "01", ""), ("", "0", "1")])
@pytest.mark.parametrize("key", ["", '<data key="k">0</data>'])
def test_parallel_graphml_edges_all_stay(tmp_path, space, kind, ids, key):
    edges = "".join(
        f'<edge id="{id}" source="a" target="b"><data key="w">{weight}</data>{key}</edge>'
        for id, weight in zip(ids, (1, 5, 7), strict=True)
    )
    (tmp_path / "a.graphml").write_text(
        f'<graphml{space}><key id="w" for="edge" attr.name="weight" attr.type="double"/>'
        '<key id="k" for="edge" attr.name="key" attr.type="int"/>'
        f'<graph edgedefault="{kind}"><node id="a"/><node id="b"/>{edges}</graph></graphml>'
    )
    problem = sc.load(tmp_path / "a.graphml", source="a", target="b")
    assert problem.parameter("cost").default.tolist() == [1, 5, 7]


NESTED = '<graphml><graph><node id="1"><graph><edge source="1" target="3"/></graph></node></graph>'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.gr", DIMACS[:-8], "declares 4 arcs but holds 3"),
        ("a.gr", DIMACS.replace("a 2 3", "a x 3"), "line 6"),
        ("a.gr", "p sp 9999999999 0", "the limit is"),
        ("a.tntp", "node X Y\n1 0 0\n", "use the _net file"),
        ("a.tntp", TNTP.replace("4 3 9", "4 8 9"), "its arcs join 5"),
        ("a.tntp", TNTP.replace("2 3 9 1", "2 3 9"), "line 7: expected 5 fields"),
        ("a.tntp", TNTP.replace("capacity", "my own"), "5 fields do not fit the columns"),
        ("a.graphml", NESTED + "</graphml>", "nested graphs"),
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
