"""The laws, and which of them apply to a plugin."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ..contracts.example import Example
from ..dispatch.registry import Plugins, installed
from . import differentiation, files, following, limits, pruning, solving, units
from .answers import Breach
from .trial import ConformanceError, Trial

_PRUNES = "solve solve_restricted extract"
#: Each law, the hook that it tests, and the hooks that it needs besides.
_LAWS: list[tuple[Callable[[Trial], None], str, str]] = [
    (solving.examples_hold, "examples", ""),
    (files.loads_the_known_problem, "load", ""),
    (files.declines_foreign_sources, "load", ""),
    (files.writes_what_loads_again, "write", ""),
    (solving.declines_foreign_problems, "open", ""),
    (solving.gives_the_known_answers, "solve", ""),
    (solving.leaks_no_state, "solve", ""),
    (solving.survives_a_stale_warm_start, "solve", ""),
    (limits.is_honest_when_stopped, "solve", ""),
    (units.does_not_depend_on_units, "solve", ""),
    (solving.batches_give_the_known_answers, "solve_batch", "solve"),
    (solving.several_problems_get_their_own_answers, "solve_each", "solve solve_batch"),
    (pruning.whole_universe_gives_the_full_answer, "solve_restricted", _PRUNES),
    (pruning.minimal_set_gives_the_full_answer, "extract", _PRUNES),
    (pruning.accepts_no_wrong_answer, "certify", _PRUNES),
    (pruning.distrusts_its_memory, "certify", _PRUNES),
    (pruning.batches_accept_no_wrong_answer, "certify_batch", f"{_PRUNES} solve_restricted_batch"),
    (pruning.screening_settles_nothing_wrongly, "screen_batch", f"{_PRUNES} certify"),
    (solving.serves_a_pruner, "solve", ""),
    (following.leaves_nothing_behind, "follow", "solve"),
    (differentiation.cuts_are_valid, "relax", ""),
    (differentiation.smoothed_solutions_are_optimal, "solve_smoothed", ""),
    (differentiation.gradients_match_finite_differences, "smoothed_vjp", "solve_smoothed"),
]
#: Hooks that core never calls without these others.
_COMPANIONS = {job: needs for _, job, needs in _LAWS if needs} | {
    "solve_restricted_batch": f"{_PRUNES} certify_batch"
}


@dataclass(frozen=True)
class Check:
    """One law, for one plugin. Calling it raises ConformanceError, or counts the cases tried."""

    _trial: Trial
    _law: Callable[[Trial], None]
    job: str

    def __call__(self) -> int:
        self._trial.cases.clear()
        self._law(self._trial)
        return len(self._trial.cases)

    def __str__(self) -> str:
        return f"{self.job}: {self._law.__name__.replace('_', ' ')}"


def can_be_used(trial: Trial) -> None:
    for job, needs in _COMPANIONS.items():
        missing = [f"secateur_{other}" for other in needs.split() if not trial.has(other)]
        if trial.has(job) and missing:
            with trial.blame(job, "every example"):
                raise Breach(f"core never calls it without {' and '.join(missing)}")
    first = next(filter(trial.has, ("open", "solve", "solve_smoothed", "relax")), None)
    if first and not trial.families:
        with trial.blame(first, "every example"):
            raise Breach("it takes none of them; give it some through secateur_examples")
    trial.cases.update(trial.plugin.hooks)


def checks(
    plugin: Any, examples: Iterable[Example] = (), *, plugins: Plugins | None = None
) -> list[Check]:
    """List the checks that apply to a plugin's hooks, for `pytest.mark.parametrize`.

    Args:
        plugin: A name as `backend=` takes it, or an object with hooks.
        examples: Cases besides the kit's and those of the plugin's `secateur_examples`.
        plugins: Where to look the name up, if not among the installed plugins.
    """
    trial = Trial(plugin, examples, plugins or installed())
    laws = [Check(trial, law, job) for law, job, needs in _LAWS if trial.has(job, *needs.split())]
    if not trial.takes_linear_problems():
        laws = [check for check in laws if check._law is not units.does_not_depend_on_units]
    return [Check(trial, can_be_used, "hooks"), *laws]


def check_plugin(
    plugin: Any, examples: Iterable[Example] = (), *, plugins: Plugins | None = None
) -> None:
    """Run all of `checks`, and raise one ConformanceError with a line for each broken law."""
    failures = []
    for check in checks(plugin, examples, plugins=plugins):
        try:
            check()
        except ConformanceError as failure:
            failures.append(failure)
    if failures:
        raise ConformanceError("\n".join(dict.fromkeys(map(str, failures)))) from failures[0]
