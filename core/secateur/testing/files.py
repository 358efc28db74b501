"""Laws of the load and write hooks."""

from dataclasses import replace
from inspect import isroutine
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from ..contracts.example import Example
from ..contracts.offer import Settings
from ..dispatch.backend import choose
from ..dispatch.formats import formats, formats_at_hand, read
from ..problems.base import Problem
from . import catalogue
from .answers import expect, expect_right
from .trial import Trial, restated


def loads_the_known_problem(trial: Trial) -> None:
    for example in trial.examples:
        if example.source is None:
            continue
        with TemporaryDirectory() as folder, trial.blame("load", example.name):
            source = example.source(Path(folder)) if isroutine(example.source) else example.source
            problem = trial.hooks.secateur_load(source=source, options=example.options)
            if problem is None:
                expect(example not in trial.own_examples, "it declined the source")
            else:
                _expect_same_problem(trial, example, problem)
                trial.cases.add(example.name)


def _expect_same_problem(trial: Trial, example: Example, problem: Problem) -> None:
    expect(isinstance(problem, Problem), f"it returned {problem!r}, not a Problem")
    known = example.problem
    expect(
        (problem.size, problem.sense) == (known.size, known.sense),
        f"it read {problem.size} variables to {problem.sense}, not {known.size} to {known.sense}",
    )
    loaded = replace(example, problem=problem)
    backend = trial.open(loaded) if trial.has("solve") else None
    backend = backend or choose(problem, None, Settings(), trial.plugins)
    solution = restated(backend, loaded, backend.solve(loaded.values, None, inf))
    solution.details.pop("duals", None)  # A file may hold a row with two sides as two rows.
    expect_right(example, solution)


def declines_foreign_sources(trial: Trial) -> None:
    with TemporaryDirectory() as folder:
        file = Path(folder, "notes.unheard")
        file.write_text("This is no model.\n", encoding="utf-8")
        for case, source in (("a foreign object", object()), ("a foreign file", file)):
            with trial.case("load", case):
                problem = trial.hooks.secateur_load(source=source, options={"unheard": 1})
                expect(problem is None, f"it returned {problem!r}, not None")


def writes_what_loads_again(trial: Trial) -> None:
    stated = formats(trial.plugin, "WRITES") or formats_at_hand(trial.plugins, "READS")
    endings = [form for form in stated if form.startswith(".")]
    with TemporaryDirectory() as folder:
        with trial.blame("write", "a foreign ending"):
            path, problem = Path(folder, "model.unheard"), catalogue.examples()[0].problem
            written = trial.hooks.secateur_write(problem=problem, path=path)
            expect(written is None and not path.exists(), "it must return None and write nothing")
        for example in trial.examples:
            if example.given:
                continue
            for ending in endings:
                path = Path(folder, f"model{ending}")
                with trial.blame("write", example.name, f"as {ending}"):
                    written = trial.hooks.secateur_write(problem=example.problem, path=path)
                    if written and (loaded := read(path, {}, trial.plugins)) is not None:
                        _expect_same_problem(trial, example, loaded)
                        trial.cases.add(example.name)
