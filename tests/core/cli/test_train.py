import csv
import datetime
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from secateur.cli import main

MODEL = "Minimize\n obj: 2 Coal + 3 Gas + 900 Oil\nSubject To\n d: Coal + Gas + Oil >= 1\nEnd\n"


@pytest.fixture
def history(tmp_path, monkeypatch):
    """Gas is the cheaper fuel exactly when it is warm. Features and costs are far from 1."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.lp").write_text(MODEL)
    random = np.random.default_rng(0)
    kelvin, load = random.uniform(260, 300, 300), random.uniform(3e4, 6e4, 300)
    rows = zip(
        range(300), kelvin, 500 + load / 1e3, load, 500 + load / 1e3 + 280 - kelvin, strict=True
    )
    with (tmp_path / "past.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "kelvin", "coal", "load", "Gas"), *rows])
    (tmp_path / "new.csv").write_text(
        "Load;note;id;Kelvin\n40000;cold;Mon;265\n50000;warm;Tue;295\n"
    )
    return tmp_path


@pytest.mark.parametrize(
    "extra", [[], ["--hidden", "8", "--method", "fenchel-young", "--epochs", "2"]]
)
def test_a_saved_predictor_makes_the_right_decisions_on_new_rows(history, capsys, extra):
    assert (
        main(["train", "m.lp", "past.csv", "--out", "p", "--seeds", "2", "--plot", "r.svg", *extra])
        == 0
    )
    report = capsys.readouterr().out
    assert "2 costs from the features kelvin, load" in report and "two-stage" in report
    assert (history / "r.svg").exists()
    assert main(["solve", "m.lp", "new.csv", "--predictor", "p", "--out", "out.csv"]) == 0
    monday, tuesday = csv.DictReader((history / "out.csv").read_text().splitlines())
    assert (monday["id"], monday["Coal"], tuesday["Gas"]) == ("Mon", "1.0", "1.0")
    assert float(monday["objective"]) == pytest.approx(540, rel=0.15)


def test_a_predictor_of_format_1_still_decides(history):
    predictor = str(Path(__file__).with_name("format-1.predictor"))
    assert main(["solve", "m.lp", "new.csv", "--predictor", predictor, "--out", "out.csv"]) == 0
    monday, tuesday = csv.DictReader((history / "out.csv").read_text().splitlines())
    # Its hidden units are relu(kelvin - 280) and load / 1000.
    assert (monday["Coal"], tuesday["Gas"]) == ("1.0", "1.0")
    assert [float(row["objective"]) for row in (monday, tuesday)] == pytest.approx([540, 521])


def test_a_predictor_of_format_2_still_decides(history):
    predictor = str(Path(__file__).with_name("format-2.predictor"))
    (history / "new.csv").write_text("kelvin,load,sky\n265,40000,cloudy\n295,50000,clear\n")
    assert main(["solve", "m.lp", "new.csv", "--predictor", predictor, "--out", "out.csv"]) == 0
    rows = csv.DictReader((history / "out.csv").read_text().splitlines())
    # It learned that Coal costs 500 + load / 1000, and 7 more under clouds; Gas is as above.
    assert [float(row["objective"]) for row in rows] == pytest.approx([547, 535], abs=0.1)


@pytest.mark.parametrize("extra", [[], ["--features", "kelvin", "load"]])
def test_headings_mean_what_they_do_in_scenarios(history, capsys, extra):
    header, *rows = (history / "past.csv").read_text().splitlines()
    lines = [header.replace("Gas", "Cost: gas") + ",rhs:d", *(row + ",4" for row in rows)]
    (history / "past.csv").write_text("\n".join(lines))
    (history / "new.csv").write_text("load,kelvin,RHS:d,Gas\n40000,265,3,\n50000,295,7,\n")
    train = ["train", "m.lp", "past.csv", "--out", "p", "--seeds", "1", "--epochs", "9", *extra]
    assert main(train) == 0
    assert "2 costs from the features kelvin, load" in capsys.readouterr().out
    assert main(["solve", "m.lp", "new.csv", "--predictor", "p", "--out", "out.csv"]) == 0
    cold, warm = csv.DictReader((history / "out.csv").read_text().splitlines())
    assert (cold["Coal"], warm["Gas"]) == ("3.0", "7.0")

    (history / "past.csv").write_text(
        "\n".join(lines).replace("rhs:d", "upper:Oil").replace(",4\n", ",-1\n")
    )
    assert main(train) == 1
    assert "infeasible" in capsys.readouterr().err


def write(path, rows, separator=","):
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows(rows)
    elif path.suffix == ".xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        columns = {name: list(cells) for name, *cells in zip(*rows, strict=True)}
        table = pytest.importorskip("pyarrow").table(columns)
        pytest.importorskip("pyarrow.parquet").write_table(table, path)


def diary(spell=lambda day: day):
    """Coal costs 10. Gas costs 5, and 3 more at weekends, 4 at the port, and 6 in a strike."""
    random, rows = np.random.default_rng(0), [("day", "site", "strike", "wind", "Coal", "Gas")]
    for index in range(120):
        day = datetime.date(2024, 1, 1) + datetime.timedelta(index)
        site, strike = str(random.choice(["Port", "Hill"])), bool(random.random() < 0.3)
        gas = 5 + 3 * (day.weekday() > 4) + 4 * (site == "Port") + 6 * strike
        rows.append((spell(day), site, strike, random.random() if index % 7 else None, 10, gas))
    return rows


TRAIN = ["train", "m.lp", "--out", "p", "--seeds", "1", "--epochs", "1", "--forecast", "linear"]


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("t.csv", "%Y-%m-%d"), ("t.csv", "%m/%d/%Y"), ("t.xlsx", None), ("t.parquet", None)],
)
def test_features_may_be_dates_categories_and_flags_with_gaps(history, capsys, name, spelling):
    write(history / name, diary(lambda day: day.strftime(spelling) if spelling else day))
    assert main([*TRAIN[:2], name, *TRAIN[2:]]) == 0
    assert "day (dates), site (2 categories), strike, wind" in capsys.readouterr().out
    saturday, monday = (datetime.date(2025, 3, d).strftime(spelling or "%d.%m.%y") for d in (1, 3))
    new = [("id", "Strike", "wind", "site", "day"), ("a", "FALSE", "0,5", " hill", saturday)]
    new += [("b", "no", "n/a", "PORT", monday), ("c", 0, "", "Moon", monday)]
    write(history / "new.csv", new, ";")
    assert main(["solve", "m.lp", "new.csv", "--predictor", "p", "--out", "out.csv"]) == 0
    rows = csv.DictReader((history / "out.csv").read_text().splitlines())
    at_port = np.mean([row[1] == "Port" for row in diary()[1:]])
    expected = [8, 9, 5 + 4 * at_port]
    assert [float(row["objective"]) for row in rows] == pytest.approx(expected, abs=0.05)


def test_doubtful_cells_are_refused_or_settled_by_an_option(history, capsys):
    def outcome(rows, *extra):
        write(history / "t.csv", rows)
        status, printed = main([*TRAIN[:2], "t.csv", *TRAIN[2:], *extra]), capsys.readouterr()
        return printed.err if status else printed.out

    early = diary(lambda day: day.strftime("%d/%m/%Y"))[:13]
    assert "row 3, column 'day': '02/01/2024' could have its day" in outcome(early)
    assert "day (dates)" in outcome(early, "--dates", "day-first")
    rows = diary()
    assert "its costs add up" in outcome([*rows, [""] * 4 + [1200, sum(r[5] for r in rows[1:])]])
    coded = [
        rows[0],
        *((day, len(site) + (site == "Port"), *rest) for day, site, *rest in rows[1:]),
    ]
    assert "site (2 categories)" in outcome(coded, "--categories", "site")
    rows[5] = (*rows[5][:3], "0.5x", *rows[5][4:])
    assert "row 6, column 'wind': '0.5x' is not a number" in outcome(rows)
    rows[5] = (*rows[4][:5], None)
    assert "row 6, column 'Gas': the cell is empty" in outcome(rows)


def test_what_did_worse_on_the_test_rows_is_not_saved(history, capsys):
    """Gas has a floor, which misleads a line about where it is cheaper. Later rows side with it."""
    (history / "m.lp").write_text(MODEL.replace(">=", "="))
    heat = np.random.default_rng(0).uniform(-1, 1, 300)
    gas = np.where(heat > 0.5, 100 * (heat - 0.5), 0) + 9
    heat[240:], gas[240:] = 0.2, 20
    write(history / "t.csv", [("heat", "Coal", "Gas"), *zip(heat, [10] * 300, gas, strict=True)])
    assert main([*TRAIN[:2], "t.csv", *TRAIN[2:], "--epochs", "5"]) == 0
    report = capsys.readouterr().out
    assert "SPOPlus" in report.partition("Chose")[2].partition(":")[0]
    assert "did worse there" in report and "p: linear two-stage, trained on 300 rows" in report
    write(history / "new.csv", [("heat",), (-0.9,)])
    solve = "main(['solve', 'm.lp', 'new.csv', '--predictor', 'p', '--out', 'out.csv'])"
    script = (
        f"import sys; from secateur.cli import main; {solve}; assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    (row,) = csv.DictReader((history / "out.csv").read_text().splitlines())
    line = np.polyval(np.polyfit(heat, gas, 1), -0.9)
    assert float(row["objective"]) == pytest.approx(line, abs=0.3)


@pytest.mark.parametrize("prices", [False, True])
def test_demand_is_predicted_for_a_first_stage(history, capsys, prices):
    """A shortfall costs ten times an order, so the best order is near demand's 90% quantile."""
    (history / "m.lp").write_text(
        "Minimize\n obj: Order + 10 Short\nSubject To\n d: Order + Short - Spare = 1\nEnd\n"
    )
    random = np.random.default_rng(0)
    heat = random.random(200)
    demand, price = 20 + 100 * heat + random.uniform(0, 50, 200), random.uniform(-0.1, 0.1, 200)
    rows = [("RHS:d", "heat", "upper:Order", "Spare")]
    rows += zip(demand, heat, [500] * 200, price, strict=True)
    write(history / "t.csv", [row[: 3 + prices] for row in rows])
    train = [*TRAIN[:2], "t.csv", *TRAIN[2:], "--epochs", "10", "--predict", "RHS:d"]
    assert main([*train, "--first-stage", "Order"]) == 0
    assert "rhs:d from the features heat, upper:Order" in capsys.readouterr().out
    new = [("heat", "upper:Order", "row_lower:d"), (0.5, 500, 1), (0.5, 30, 1), (-9, 500, 1)]
    write(history / "new.csv", new)
    assert main(["solve", "m.lp", "new.csv", "--predictor", "p", "--out", "out.csv"]) == 0
    results = csv.DictReader((history / "out.csv").read_text().splitlines())
    free, capped, cold = ([float(row["Order"]), float(row["Spare"])] for row in results)
    assert free == pytest.approx([115, 0], abs=12 if prices else 6)  # Prices need noise.
    assert capped == [30, 0] and cold == [0, 0]
    for extra, message in {
        "": "needs --first-stage",
        "--first-stage Ordre": "did you mean 'Order'",
        "--first-stage Order --predict Order": "is no side or bound",
        "--first-stage Order --predict upper:Short": "no column 'upper:Short'",
        "--first-stage Order --features rhs:d": "cannot be a feature",
        "--first-stage Order Short Spare": "add recourse variables",
    }.items():
        assert main([*train, *extra.split()]) == 1
        assert message in capsys.readouterr().err


def test_mistakes_are_named(history, capsys):
    def message(*arguments):
        assert main(arguments) == 1
        return capsys.readouterr().err

    train = "train", "m.lp", "past.csv", "--epochs", "1", "--seeds", "1"
    assert "overwrite an input" in message(*train, "--out", "past.csv")
    assert "--plot must end in" in message(*train, "--out", "p", "--plot", "r.xyz")
    assert "no column 'wind'" in message(*train, "--out", "p", "--features", "wind")
    assert "no column is named after a variable" in message(
        "train", "m.lp", "new.csv", "--out", "p"
    )
    assert main([*train, "--out", "p"]) == 0
    (history / "short.csv").write_text("load\n1\n")
    solve = "solve", "m.lp", "short.csv", "--out", "o.csv", "--predictor"
    assert "lacks the feature 'kelvin'" in message(*solve, "p")
    assert "not a predictor file" in message(*solve, "past.csv")
    (history / "m.lp").write_text(MODEL.replace("Gas", "Wood"))
    assert "'Gas', which the model lacks" in message(*solve, "p")
