"""Repeated string search in one text, with start positions as the universe."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import secateur as sc
from secateur.arrays import NO_ELEMENTS, Indices
from secateur.loading import file_format
from secateur.problems.parameters import Values

from .fasta import read_fasta
from .problem import LONGEST, Search, pattern_of

if TYPE_CHECKING:
    from secateur.testing import Example

__all__ = ["Search"]

SECATEUR_HOOKS = 1
SECATEUR_READS = (".fa", ".fasta", ".fna", ".faa", ".fas")


def answer(start: int, work: int) -> sc.Solution:
    """Build the solution for a match at `start`, or for none if that is -1."""
    if start < 0:
        return sc.Solution(sc.Status.INFEASIBLE, work=work)
    return sc.Solution(sc.Status.OPTIMAL, float(start), np.array([float(start)]), work, start=start)


def scan(text: bytes, pattern: bytes) -> sc.Solution:
    """Search from the beginning."""
    start = text.find(pattern)
    return answer(start, len(text) if start < 0 else start + 1)


@sc.hookimpl
def secateur_solve(problem: Search, values: Values) -> sc.Solution:
    return scan(problem.text, pattern_of(values))


#: For a start, the length of the shortest pattern that a scan has first found there.
Proofs = dict[int, int]


@sc.hookimpl
def secateur_open(problem: sc.Problem, settings: sc.Settings) -> sc.Offer | None:
    if not isinstance(problem, Search):
        return None

    def start() -> Proofs:
        if settings.options:
            raise ValueError(f"the strings backend has no option {next(iter(settings.options))!r}")
        return {}

    return sc.Offer(
        50,
        "it searches text",
        start,
        universe=len(problem.text),
        elements="start positions",
        work="starts tried",
    )


@sc.hookimpl
def secateur_solve_restricted(problem: Search, values: Values, memory: sc.Memory) -> sc.Solution:
    pattern, text = pattern_of(values), np.frombuffer(problem.text, np.uint8)
    starts = memory.kept[memory.kept <= len(text) - len(pattern)]
    for offset, letter in enumerate(pattern):
        if len(starts) <= 8:  # Few enough to compare whole.
            break
        starts = starts[text[starts + offset] == letter]
    matches = (s for s in sorted(starts.tolist()) if problem.text.startswith(pattern, s))
    return answer(next(matches, -1), len(memory.kept))


@sc.hookimpl
def secateur_extract(solution: sc.Solution) -> Indices:
    return np.array([solution.start]) if solution.has_x else NO_ELEMENTS


@sc.hookimpl
def secateur_certify(
    problem: Search, state: Proofs, values: Values, solution: sc.Solution, memory: sc.Memory
) -> sc.Solution:
    pattern = pattern_of(values)
    # The pattern begins with a shorter or equal one that occurs nowhere earlier, so nor does it.
    if solution.has_x and state.get(solution.start, np.inf) <= len(pattern):
        return solution
    found = scan(problem.text, pattern)
    if found.has_x:
        if len(state) > 2 * len(memory.kept) + 100:  # Forget what the pruner has forgotten.
            for start in state.keys() - memory.kept.tolist():
                del state[start]
        state[found.start] = min(len(pattern), state.get(found.start, len(pattern)))
    return found


@sc.hookimpl
def secateur_load(source: object, options: Mapping[str, Any]) -> Search | None:
    if not isinstance(source, Path) or file_format(source) not in SECATEUR_READS:
        return None
    if unknown := options.keys() - {"record", "longest"}:
        raise ValueError(f"a FASTA file takes record= and longest=, not {', '.join(unknown)}")
    return Search(read_fasta(source, options.get("record")), options.get("longest", LONGEST))


@sc.hookimpl
def secateur_examples() -> "list[Example]":
    from secateur.testing import Example

    def write(folder: Path) -> Path:
        (folder / "gene.fa").write_text(">gene\nGATTAC\nagattc\nCAGT\n", encoding="ascii")
        return folder / "gene.fa"

    gene = Search("GATTACAGATTCCAGT")
    # Each short pattern also occurs, though not first, where the one before it starts.
    starts = {"GATTC": 7, "GATT": 0, "CAGT": 12, "CAG": 5, "T": 2}
    return [
        Example("absent", gene, {"pattern": "GTA"}, status="infeasible"),
        *(
            Example(pattern, gene, {"pattern": pattern}, objective=start, x=[start], source=write)
            for pattern, start in starts.items()
        ),
    ]
