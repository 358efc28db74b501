import csv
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


@pytest.mark.parametrize("extra", [[], ["--hidden", "8", "--method", "fenchel-young"]])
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
