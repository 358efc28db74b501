import csv

import pytest

from secateur.cli import main

MODEL = "Minimize\n obj: 2 Coal + 3 Gas + 9 Oil\nSubject To\n d: Coal + Gas + Oil >= 4\nEnd\n"
EXPECTED = [
    ["status", "objective", "Coal", "Gas", "Oil"],
    ["optimal", "6.0", "4.0", "0.0", "0.0"],
    ["optimal", "8.0", "0.0", "4.0", "0.0"],
    ["unbounded", "", "", "", ""],
]


@pytest.fixture
def solve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.lp").write_text(MODEL)

    def run(table, *extra, model="m.lp", out="out.csv"):
        (tmp_path / "in.csv").write_bytes(table.encode())
        status = main(["solve", model, "in.csv", "--out", out, *extra])
        return status or list(csv.reader((tmp_path / out).read_text().splitlines()))

    return run


@pytest.mark.parametrize(
    "table",
    [
        "Coal,Gas\n1.5,2\n5,2\n-1,2\n",
        "\ufeff GAS ;coal\r\n2;1,5\r\n\r\n2;5\r\n;\r\n2;-1\r\n",
        "Prices for May\n\n,Coal,Gas\n0,1.5,2\n1,5,2\n2,-1,2\n",
        "Coal\tGas\n1.5\t2\n5\t2\n-1\t2",
    ],
    ids=["clean", "european", "title and index", "tabs"],
)
def test_scenarios_in_and_results_out(solve, table):
    assert solve(table) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Coal,Gaz\n1,2\n", "'Gaz' names no variable of the model: did you mean 'Gas'?"),
        ("Coal,Gas\n1,2\n3,\n", "line 3, column 'Gas': the cell is empty"),
        ("Coal,Gas\n1,high\n", "line 2, column 'Gas': 'high' is not a number"),
        ("Coal,Gas\n1,nan\n", "line 2, column 'Gas'"),
        ("Coal,coal\n1,2\n", "two columns"),
        ("", "is empty"),
    ],
)
def test_an_error_is_one_message_and_no_file(solve, capsys, tmp_path, table, message):
    assert solve(table) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out.csv").exists()


def test_an_input_is_never_overwritten(solve, tmp_path):
    assert solve("Coal\n1\n", out="./in.csv") == 1
    assert (tmp_path / "in.csv").read_text() == "Coal\n1\n"


def test_routes(solve, tmp_path):
    (tmp_path / "g.gr").write_text("p sp 3 3\na 1 2 1\na 2 3 1\na 1 3 5\n")
    rows = solve("1->3\n5\n1\n", "--source", "1", "--target", "3", model="g.gr")
    assert rows[1:] == [["optimal", "2.0", "1 2 3", "0 1"], ["optimal", "1.0", "1 3", "2"]]
