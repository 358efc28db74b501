import csv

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


def test_mistakes_are_named(history, capsys):
    def message(*arguments):
        assert main(arguments) == 1
        return capsys.readouterr().err

    train = "train", "m.lp", "past.csv", "--epochs", "1", "--seeds", "1"
    assert "overwrite an input" in message(*train, "--out", "past.csv")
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
