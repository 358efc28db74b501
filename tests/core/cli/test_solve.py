import csv
import io
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

import secateur as sc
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
        "Coal\tGas\n1.5\t2\n   \n5\t2\n-1\t2",
        "sep=;\nCoal;Gas;;\n1,500;2;;\n5;2,0\n\u22121;2\n",
    ],
    ids=["clean", "european", "title and index", "tabs", "excel"],
)
def test_scenarios_in_and_results_out(solve, table):
    assert solve(table) == EXPECTED


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Coal,Gaz\n1,2\n", "'Gaz' is unknown: did you mean 'Gas'?"),
        ("Coal,Gas\n1,2\n3,\n", "row 3, column 'Gas': the cell is empty"),
        ("Coal,Gas\n1,high\n", "row 2, column 'Gas': 'high' is not a number"),
        ("Coal,Gas\n1,nan\n", "row 2, column 'Gas'"),
        ("Coal,coal\n1,2\n", "2 columns name"),
        ("Coal,cost:Coal\n1,2\n", "set the same number"),
        ("Coal,Gas\n1,2,3\n", "row 2, column 3: '3' has no heading"),
        ("Coal,,Gas\n1,2,3\n", "row 2, column 2: '2' has no heading"),
        ("Coal,lower:Gas\n1,2\n1,inf\n", "row 3, column 'lower:Gas': lower must be finite"),
        ("Coal\n1e30\n", "row 2, column 'Coal': cost must be finite"),
        ('Coal\n1\n""\n', "row 3, column 'Coal': the cell is empty"),
        ("Coal;Gas\n1.500;2\n", "could mark decimals or thousands"),
        ('Coal,Gas\n"1,500",2\n', "could mark decimals or thousands"),
        ("Coal;Gas\n1,5;2\n2.5;2\n", "row 3, column 'Coal': '2.5' is not a number with"),
        ("id,Coal\na,1\nb,2\nTotal,3\n", "row 4: 'Total' adds up the rows above"),
        ('id,Coal\n"a,1\n"b,2\nc,3\n', "row 2: a quote is not closed"),
        ('Coal,id\n1,a\n2,"b\n3,c\n', "row 3: a quote is not closed"),
        ("", "is empty"),
        ("day,Coal\nMon,1\n", "if that column names the rows, say so with --id"),
    ],
)
def test_an_error_is_one_message_and_no_file(solve, capsys, tmp_path, table, message):
    assert solve(table) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(tmp_path.glob("out*"))


def test_an_input_is_never_overwritten(solve, tmp_path):
    assert solve("Coal\n1\n", out="./in.csv") == 1
    assert (tmp_path / "in.csv").read_text() == "Coal\n1\n"


def test_routes(solve, tmp_path):
    (tmp_path / "g.gr").write_text("p sp 3 3\na 1 2 1\na 2 3 1\na 1 3 5\n")
    rows = solve("1->3\n5\n1\n", "--source", "1", "--target", "3", model="g.gr")
    assert rows[1:] == [["optimal", "2.0", "1 2 3", "0 1"], ["optimal", "1.0", "1 3", "2"]]


def test_trips_and_closed_edges(solve, tmp_path, capsys):
    (tmp_path / "g.gr").write_text("p sp 3 3\na 1 2 1\na 2 3 1\na 1 3 5\n")
    graph = {"model": "g.gr"}
    ends = "--source", "1", "--target", "3"
    rows = solve("Source,target,1->2\n2,3,1\n1,3,inf\n3,1,1\n", *ends, **graph)
    assert [row[1:3] for row in rows[1:]] == [["1.0", "2 3"], ["5.0", "1 3"], ["", ""]]
    assert solve("target\n2\n", *ends, **graph)[1] == ["optimal", "1.0", "1 2", "0"]
    assert solve("target\n2\n7\n", *ends, **graph) != 0
    assert "row 3, column 'target': the target 7 is not a node" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "extra"),
    [
        ("Oil;Gas;Coal\n2.000;2.000;1.000\n9;9;0,5\n", ()),
        ("Oil;Gas;Coal\n2.000;2.000;1.000\n", ("--decimal", ",")),
        ('Oil,Gas,Coal\n"2,000.00",2000,"1,000"\n', ()),
        ("Oil;Gas;Coal\n2 000;2000;1\u00a0000\n", ()),
    ],
)
def test_grouped_digits(solve, table, extra):
    assert solve(table, *extra)[1][1] == "4000.0"


def test_sides_bounds_and_ids(solve):
    table = "Scenario,rhs:d,Upper[coal],offset\n007,6,1,0\n=1+1,2,inf,10\n"
    assert solve(table) == [
        ["Scenario", *EXPECTED[0]],
        ["007", "optimal", "17.0", "1.0", "5.0", "0.0"],
        ["'=1+1", "optimal", "14.0", "2.0", "0.0", "0.0"],
    ]
    assert solve("day,row_upper:d\nMon,3\n", "--id", "day")[1][:2] == ["Mon", "infeasible"]


def test_a_table_wider_than_the_csv_modules_largest_cell(solve, tmp_path):
    names = [f"variable_{i:020}" for i in range(6000)]
    terms = "\n + ".join(names)
    (tmp_path / "w.lp").write_text(f"Minimize\n {terms}\nSubject To\n {terms} >= 1\nEnd\n")
    assert solve(f"{';'.join(names)}\n{'3;' * 5999}2,5\n", model="w.lp")[1][1] == "2.5"


@pytest.mark.parametrize("ending", ["parquet", "xlsx"])
def test_parquet_and_excel_in_and_out(solve, capsys, ending):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow" if ending == "parquet" else "openpyxl")
    frame = pandas.DataFrame({"gas": 2, "Coal": [1.5, 5, -1], "id": [7, 8, 9]}, index=[5, 3, 9])
    write, read = (
        ("to_parquet", "read_parquet") if ending == "parquet" else ("to_excel", "read_excel")
    )
    getattr(frame, write)(f"in.{ending}")
    assert main(["solve", "m.lp", f"in.{ending}", "--out", "out.csv"]) == 0
    rows = list(csv.reader(Path("out.csv").read_text().splitlines()))
    assert [row[1:] for row in rows] == EXPECTED and [row[0] for row in rows[1:]] == list("789")

    Path("in.csv").write_text("id,Coal\n=1+1,1.5\nb,-1\n")
    assert main(["solve", "m.lp", "in.csv", "--out", f"out.{ending}"]) == 0
    engine = "pyarrow" if ending == "parquet" else "openpyxl"
    results = getattr(pandas, read)(f"out.{ending}", engine=engine).fillna(-1)
    assert results.values.tolist() == [
        ["=1+1", "optimal", 6, 4, 0, 0],
        ["b", "unbounded", *[-1] * 4],
    ]

    getattr(frame.replace(5, float("nan")), write)(f"in.{ending}")
    assert main(["solve", "m.lp", f"in.{ending}", "--out", "out.csv"]) == 1
    assert "column 'Coal': the cell is empty" in capsys.readouterr().err
    Path(f"in.{ending}").write_bytes(Path(f"in.{ending}").read_bytes()[:-30])
    assert main(["solve", "m.lp", f"in.{ending}", "--out", "out.csv"]) == 1
    assert "cannot be read as" in capsys.readouterr().err


def test_a_very_long_cell_loses_no_row(solve):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    csv.field_size_limit(2**17)  # The default.
    ids = ["a", "b" * 200_000, "c"]
    parquet.write_table(arrow.table({"id": ids, "Coal": [1, 2, 3]}), "in.parquet")
    assert main(["solve", "m.lp", "in.parquet", "--out", "out.parquet"]) == 0
    assert parquet.read_table("out.parquet")["id"].to_pylist() == ids


def test_a_missing_library_is_named_itself(solve, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert solve("Coal\n1\n", "--scheduler", "unused") == 1
    assert capsys.readouterr().err.endswith("pip install distributed\n")


def test_a_quoted_line_break_between_semicolons(solve):
    assert solve('id;Coal\n"a\nb";1\nc;2\n')[2][:3] == ["c", "optimal", "8.0"]


def test_a_row_of_formulas_without_values_is_not_taken_for_empty(solve, capsys):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in (["Coal"], [1], [None], ["=A2*2"], [3]):
        book.active.append(row)
    book.active["A3"].number_format = "0.0"
    book.save("in.xlsx")
    assert main(["solve", "m.lp", "in.xlsx", "--out", "out.csv"]) == 1
    assert "row 4, column 'Coal': '=A2*2' is not a number" in capsys.readouterr().err


def test_ids_in_a_pandas_range_index_reach_gzipped_results(solve):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("pyarrow")
    index = pandas.RangeIndex(5, 9, 2, name="id")
    pandas.DataFrame({"Coal": [1, 2]}, index=index).to_parquet("in.parquet")
    assert main(["solve", "m.lp", "in.parquet", "--out", "out.csv.gz"]) == 0
    assert pandas.read_csv("out.csv.gz")[["id", "objective"]].values.tolist() == [[5, 4], [7, 8]]
    assert b"out.csv\0" in Path("out.csv.gz").read_bytes()
    assert main(["solve", "m.lp", "in.parquet", "--out", "out.parquet.gz"]) == 1


def test_the_sheet_is_found_or_asked_for(solve, capsys):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on these prices"])
    command = ["solve", "m.lp", "in.xlsx", "--out", "out.csv"]
    for month, price in (("May", 1), ("June", 2)):
        sheet = book.create_sheet(month)
        for row in ([month], [], [None, "Coal"], [None, price]):
            sheet.append(row)
        book.save("in.xlsx")
        assert main(command) == (month == "June")
    assert "choose one with --sheet" in capsys.readouterr().err
    assert main([*command, "--sheet", "June"]) == 0
    assert "optimal,8.0" in Path("out.csv").read_text()


KILLED = """
import os, sys, secateur as sc
from secateur.cli import batches, main
batches.LOCAL_SECONDS = 0  # Every row is a slow one.
solve = sc.Pruner.solve_batch
sc.Pruner.solve_batch = lambda self, v: os._exit(9) if self.stats.solves == 7 else solve(self, v)
main(sys.argv[1:])
"""
TWELVE = "id,rhs:d\n" + "".join(f'"é\n{i}",{i}\n' for i in range(12))


def test_a_killed_run_has_lost_no_row_and_goes_on_when_asked(solve, capsys):
    solve(TWELVE)
    whole = Path("out.csv").read_bytes()
    Path("out.csv").unlink()
    command = ["solve", "m.lp", "in.csv", "--out", "out.csv"]
    assert subprocess.run([sys.executable, "-c", KILLED, *command]).returncode == 9
    partial, job = Path("out.csv.partial"), Path("out.csv.job")
    kept, note = partial.read_bytes(), job.read_bytes()
    assert kept.count(b"optimal") == 7 and not Path("out.csv").exists()

    assert solve(TWELVE) == 1 and "--resume" in capsys.readouterr().err
    assert solve(TWELVE + "x,1\n", "--resume") == 1 and "table changed" in capsys.readouterr().err
    assert solve(TWELVE, "--resume", "--gap", "0.1") == 1 and partial.read_bytes() == kept
    for length in [*range(60), *range(len(kept) - 40, len(kept) + 1)]:  # Torn at any byte.
        partial.write_bytes(kept[:length])
        job.write_bytes(note)
        solve(TWELVE, "--resume")
        assert Path("out.csv").read_bytes() == whole
        left = 12 - max(kept[:length].count(b"\r\n") - 1, 0)
        assert f"12 optimal\n{left} solved" in capsys.readouterr().err
    assert [path.name for path in Path().glob("out*")] == ["out.csv"]
    partial.write_bytes(kept)
    assert solve("Coal\n1\n", "--restart")[1:] == [["optimal", "4.0", "4.0", "0.0", "0.0"]]


@pytest.fixture
def watched(monkeypatch):
    """Note each batch's size and the rows kept before it. A cost of 7 takes a minute; 8, Ctrl-C."""
    seen, clock, solve_batch = [], [0.0], sc.Pruner.solve_batch

    def watch(self, values):
        costs = values["cost"][:, 0]
        seen.append((len(costs), Path("out.csv.partial").read_text().count("optimal")))
        clock[0] += 60 * (costs == 7).sum()
        if 8 in costs:
            raise KeyboardInterrupt
        return solve_batch(self, values)

    monkeypatch.setattr(sc.Pruner, "solve_batch", watch)
    monkeypatch.setattr("secateur.cli.batches.perf_counter", lambda: clock[0])
    return seen


def test_quick_rows_share_batches_and_slow_ones_do_not(solve, watched):
    assert len(solve("Coal\n" + "1\n" * 127 + "7\n" * 131)) == 259
    assert [size for size, _ in watched] == [1, 2, 4, 8, 16, 32, 64, 128, 1, 1, 1]
    assert [kept for _, kept in watched[-4:]] == [0, 255, 256, 257]


def test_a_slow_search_after_quick_ones_is_kept_at_once(solve, watched):
    Path("i.lp").write_text(MODEL.replace("End", "General\n Coal\nEnd"))
    solve("Coal\n" + "1\n" * 9 + "7\n7\n1\n", model="i.lp")
    assert watched[-3:] == [(1, 0), (1, 10), (1, 11)]


def test_an_interrupt_keeps_the_rows_that_were_solved(solve, watched):
    assert solve("Coal\n" + "1\n" * 7 + "8\n") == 130
    assert Path("out.csv.partial").read_text().count("optimal") == 7


@pytest.mark.parametrize("out", ["out.csv", "out.tsv"])
def test_results_read_back_as_they_were(solve, monkeypatch, out):
    monkeypatch.setattr("secateur.cli.tables.delimited.CHUNK_CELLS", 30)
    monkeypatch.setattr("secateur.cli.results.CHUNK_CELLS", 30)
    ids = ["a,b", 'say "c"', "d\re", "", "-5", "-f", "@g", "é"] * 10
    demands = [(-1) ** row * 1.7**row / 3e6 for row in range(len(ids))]
    table = io.StringIO()
    csv.writer(table).writerows([("rhs:d", "id"), *zip(demands, ids, strict=True)])
    solve(table.getvalue(), out=out)
    with Path(out).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="," if out == "out.csv" else "\t"))
    assert [row["id"] for row in rows] == ["'" * (id in ("-f", "@g")) + id for id in ids]
    assert [float(row["Coal"]) for row in rows] == [max(demand, 0) for demand in demands]


def test_a_dash_is_not_taken_for_a_file_name(solve):
    assert solve("Coal\n1\n", out="-") == 1 and not Path("-").exists()


def test_two_runs_cannot_write_one_file(solve, capsys):
    fcntl = pytest.importorskip("fcntl")
    with Path("out.csv.partial").open("w") as other:
        fcntl.flock(other, fcntl.LOCK_EX)
        assert solve("Coal\n1\n", "--restart") == 1
    assert "another run is writing" in capsys.readouterr().err


def test_what_was_learned_is_kept_between_runs(solve):
    for _ in range(2):
        solve("Coal\n1\n2\n", "--learned", "m.pruner")
    assert sc.Pruner.load("m.pruner", sc.load("m.lp")).stats.solves == 4
    assert (
        solve("Coal\n1\n", "--learned", "m.lp") == solve("Coal\n1\n", "--learned", "out.csv") == 1
    )


def test_memory_does_not_grow_with_the_table(solve, monkeypatch):
    for name in ("tables.delimited.CHUNK_CELLS", "tables.table.KEPT_BYTES"):
        monkeypatch.setattr(f"secateur.cli.{name}", 2000)
    monkeypatch.setattr("secateur.cli.batches.LOCAL_ROWS", 50)
    peaks = []
    for rows in (10, 500, 5000):
        Path("in.csv").write_text("id,Coal\n" + f"{'x' * 200},1\n" * rows)
        tracemalloc.start()
        assert main(["solve", "m.lp", "in.csv", "--out", "out.csv"]) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 200_000


def test_an_id_that_holds_a_name_and_another_separator_is_no_header(solve):
    rows = solve("id;Coal\nMay;1\nGas,dear;5\n")
    assert [row[:3] for row in rows[1:]] == [
        ["May", "optimal", "4.0"],
        ["Gas,dear", "optimal", "12.0"],
    ]
