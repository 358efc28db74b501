import cProfile
import pstats
import random

import numpy as np
import pytest

import secateur as sc
from secateur.cli.headings import families
from secateur.cli.tables import Names, Table, delimited
from secateur.cli.tables.writing import spelt

NUMBERS = ["1", "-2", "+3e2", " 4 ", "1.5", "2,5", "1.500", "1,500", '"7"', '"1,5"', "inf", "1e30"]
ODD = ["", " ", "nan", "1_0", "x", "1.250,5", "\u22121", '"', '"a\nb"', 'a"b', '""', "#", "1\0"]
IDS = ["a", "1.5", '"b,c"', '"d;e"', " f ", "é", "Total", ""]


def untidy_table(chance):
    separator, end = chance.choice(",,;;\t|"), chance.choice(["\n", "\r\n", "\r", "\n\n"])
    header = chance.sample(["a", "b", "c", "id", "", "note"], chance.randint(1, 6))
    usual = chance.sample(NUMBERS, 3) if chance.random() < 0.5 else ["1", "20", "1.500"]
    pools = {"id": IDS, "note": IDS, "": [""]}
    rows = [
        [
            chance.choice(pools.get(name, usual) if chance.random() < 0.98 else ODD)
            for name in header
        ]
        for _ in range(chance.randint(0, 12))
    ]
    return end.join(map(separator.join, [header, *rows])) + chance.choice(["", end, end * 2])


def outcome(path):
    try:
        chunks = Table(path, Names.of("abc"), others="skip").chunks()
        return [
            (row, chunk.ids[at : at + 1], chunk.numbers[at].tolist())
            for chunk in chunks
            for at, row in enumerate(chunk.rows)
        ]
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("cells", [3, 1000])
def test_whole_blocks_read_as_single_cells_do(tmp_path, monkeypatch, cells):
    path, chance, read = tmp_path / "t.csv", random.Random(cells), 0
    monkeypatch.setattr(delimited, "CHUNK_CELLS", cells)
    for _ in range(600):
        path.write_bytes(untidy_table(chance).encode())
        found = outcome(path)
        with monkeypatch.context() as patch:
            patch.delattr(delimited.Delimited, "blocks")
            expected = outcome(path)
        if cells < 1000 and isinstance(expected, str):  # Of two faults, either may be met first.
            assert isinstance(found, str), path.read_bytes()
        else:
            assert found == expected, path.read_bytes()
        read += isinstance(found, list)
    assert read > 200


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("a,b", "1.25,2"),
        ("a,b", "1,2"),
        ("a,b", "1.125,2.250"),
        ("a;b;;", "1,25;2;;"),
        ('"","a","note","b"', '"1",1.5,"x, y",2\r\n'),
    ],
    ids=["decimals", "whole numbers", "three decimals", "excel", "r"],
)
def test_usual_tables_take_no_python_work_per_row(tmp_path, header, line):
    path = tmp_path / "t.csv"
    path.write_text(f"{header}\n" + f"{line}\n" * 50_000)
    with cProfile.Profile() as profile:
        chunks = list(Table(path, Names.of("ab"), others="skip").chunks())
    assert sum(len(chunk.rows) for chunk in chunks) == 50_000
    assert pstats.Stats(profile).total_calls < 40_000


@pytest.mark.parametrize(("budget", "second"), [(10_000, 1), (100, 2)])
def test_a_table_is_read_again_only_if_it_is_too_large(tmp_path, monkeypatch, budget, second):
    monkeypatch.setattr("secateur.cli.tables.table.KEPT_BYTES", budget)
    path = tmp_path / "t.csv"
    path.write_text("a\n" + "1\n" * 100)
    table = Table(path, Names.of("a"))
    list(table.chunks())
    path.write_text("a\n" + "2\n" * 100)
    assert [chunk.numbers.tolist() for chunk in table.chunks()] == [[[second]] * 100]


def test_only_the_kinds_of_heading_in_use_are_listed():
    problem = sc.LinearProblem([1, 2], [[1, 1]], row_upper=4, names=["x", "upper:x"])
    names = Names(families(problem))
    assert names.matches("Upper [X]") == ["upper:x"] and "lower:x" not in names.meanings
    assert names.meanings["upper:x"] == (("cost",), 1)
    assert names.matches("lower:x") == ["lower:x"] and "rhs:r0" not in names.meanings


def test_numbers_are_spelt_exactly():
    numbers = np.array([[0.1 + 0.2, -0.0, np.nan], [1e-300, 0.1 + 0.2, -np.inf]])
    assert spelt(numbers).tolist() == [
        ["0.30000000000000004", "0.0", ""],
        ["1e-300", "0.30000000000000004", "-inf"],
    ]
