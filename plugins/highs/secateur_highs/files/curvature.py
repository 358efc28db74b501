"""The quadratic sections of an .mps file. HiGHS would halve or drop some entries without a word."""

from collections.abc import Iterable
from typing import Any

from scipy import sparse

from .hiding import as_written

#: QUADOBJ holds one triangle and QMATRIX the whole matrix. Solvers disagree about QSECTION.
SECTIONS = ("QUADOBJ", "QMATRIX", "QSECTION")


def refuse_row(name: str | None) -> ValueError:
    row = "a row" if name is None else f"the row {as_written(name)!r}"
    return ValueError(f"{row} is quadratic, and only the objective may be")


def curvature(heading: str, lines: Iterable[tuple[int, str]], names: list[str]) -> Any:
    """Return the whole Q that numbered lines state."""
    columns = {name: column for column, name in enumerate(names)}
    entries: dict[tuple[int, int], float] = {}
    for number, line in lines:
        if not (words := [as_written(word) for word in line.split()]) or line[0] == "*":
            continue
        try:
            if len(words) not in (3, 5):
                raise ValueError(f"expected two variables and a number, not {' '.join(words)!r}")
            for other, value in zip(words[1::2], words[2::2], strict=True):
                place = columns[words[0]], columns[other]
                if place in entries or (heading == "QUADOBJ" and place[::-1] in entries):
                    raise ValueError(
                        f"{heading} has an entry for {words[0]!r} and {other!r} already"
                    )
                entries[place] = float(value.upper().replace("D", "E"))
        except KeyError as error:
            raise ValueError(f"line {number}: COLUMNS lacks the variable {error}") from None
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    mirrored = {(b, a): value for (a, b), value in entries.items() if a != b}
    if heading != "QMATRIX" and entries.keys().isdisjoint(mirrored):
        entries |= mirrored
    places = [row for row, _ in entries], [column for _, column in entries]
    return sparse.csr_array((list(entries.values()), places), (len(names),) * 2, dtype=float)
