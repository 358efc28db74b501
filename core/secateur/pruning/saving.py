"""What a pruner hands on, to a copy of itself or to a file."""

import os
from typing import Any, NamedTuple

from .. import archive
from ..arrays import Array
from ..problems.base import Problem


class Lesson(NamedTuple):
    """A memory's arrays, the backend and elements that they are for, and whether pruning paid."""

    learned_for: tuple[str, str] | None
    arrays: dict[str, Array]
    pruning: bool


class Saved(NamedTuple):
    """The contents of a pruner's file.

    Attributes:
        settings: The arguments of `Pruner` that are plain data.
        named: Whether the backend was chosen by its plain name.
        totals: Those of the pruner's `Stats`.
        random: The state of its random generator, if it has one.
    """

    lesson: Lesson
    settings: dict[str, Any]
    named: bool
    totals: dict[str, float]
    random: Any


def write(path: str | os.PathLike[str], problem: Problem, saved: Saved) -> None:
    header = {
        "problem": archive.fingerprint(problem),
        "learned_for": saved.lesson.learned_for,
        "named": saved.named,
        "settings": _plain(saved.settings),
        "pruning": saved.lesson.pruning,
        "totals": saved.totals,
        "random": saved.random,
    }
    archive.write(path, "pruner", header, saved.lesson.arrays)


def read(path: str | os.PathLike[str], problem: Problem) -> Saved:
    header, arrays = archive.read(path, "pruner")
    if header.get("problem") != archive.fingerprint(problem):
        raise ValueError(f"{path} was saved for another problem, not for this {problem!r}")
    with archive.blaming(path):
        backend, elements = header["learned_for"]
        lesson = Lesson((backend, elements), arrays, bool(header["pruning"]))
        settings = _plain(header["settings"])
        return Saved(lesson, settings, bool(header["named"]), header["totals"], header["random"])


def _plain(arguments: dict[str, Any]) -> dict[str, Any]:
    switches = {name: bool(arguments[name]) for name in ("certify", "timed")}
    limits = [name for name in ("time_limit", "gap") if arguments.get(name) is not None]
    return switches | {name: float(arguments[name]) for name in limits}
