"""Training several methods over several seeds, and comparing their decisions."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from ...arrays import Floats
from ..engine.family import Family
from ..engine.tensors import to_array
from ..method import Method
from ..methods.surrogates import TwoStage
from .baseline import fit_two_stage
from .data import Data, in_columns_of
from .evaluation import Judge
from .loop import fit
from .stacking import numbered, stacked

#: The arguments of `fit` that `fit_two_stage` heeds too.
_SHARED = ("batch_size", "lr", "validation", "rescale")


@dataclass(frozen=True)
class Result:
    """One method's figures on the test data, with an entry for each seed.

    Attributes:
        regret: Mean regret over the mean magnitude of the true optima.
        error: The root mean squared error of the predictions.
        seconds: The time that training took.
        models: The trained models.
    """

    regret: Floats
    error: Floats
    seconds: Floats
    models: list[torch.nn.Module]

    @property
    def interval(self) -> float:
        """Half the width of a 95% interval for the mean regret over seeds; NaN for one seed."""
        from scipy import stats

        count = len(self.regret)
        if count < 2:
            return float("nan")
        return float(stats.t.ppf(0.975, count - 1) * self.regret.std(ddof=1) / count**0.5)


class Comparison(dict[str, Result]):
    """Results by method, lowest regret first. Printing it gives a table."""

    @classmethod
    def of(cls, runs: Mapping[str, Sequence[tuple[float, float, float, Any]]]) -> "Comparison":
        """Gather each method's runs: their regret, error, seconds and model."""
        results = {}
        for name, rows in runs.items():
            regrets, errors, times, models = zip(*rows, strict=True)
            results[name] = Result(np.array(regrets), np.array(errors), np.array(times), [*models])
        return cls(sorted(results.items(), key=lambda item: item[1].regret.mean()))

    def __str__(self) -> str:
        rows = [("method", "normalised regret", "95% interval", "prediction error", "seconds")]
        for name, result in self.items():
            interval = "" if np.isnan(result.interval) else f"+-{result.interval:.4f}"
            error, seconds = f"{result.error.mean():.4g}", f"{result.seconds.mean():.2f}"
            rows.append((name, f"{result.regret.mean():.4f}", interval, error, seconds))
        return as_table(rows)

    def plot(self, path: str | os.PathLike[str] | None = None) -> Any:
        """Draw each method's regret with its interval. Return the matplotlib figure."""
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6.4, 1.2 + 0.35 * len(self)), layout="constrained")
        axes, places = figure.subplots(), range(len(self))
        means = [result.regret.mean() for result in self.values()]
        axes.barh(places, means, xerr=[result.interval for result in self.values()], capsize=3)
        axes.set_yticks(places, list(self), parse_math=False)
        axes.set_xlabel("normalised test regret, with 95% interval (lower is better)")
        axes.invert_yaxis()
        if path is not None:
            figure.savefig(path)
        return figure


def as_table(rows: Sequence[Sequence[str]]) -> str:
    """Line up rows of text: the first column on the left, and the others on the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def compare(
    make_model: Callable[[], torch.nn.Module],
    methods: Mapping[str, Method],
    train: tuple[Any, ...],
    test: tuple[Any, ...],
    seeds: int = 3,
    progress: bool | None = None,
    *,
    tune_two_stage: bool = True,
    **fit_arguments: Any,
) -> Comparison:
    """Train a new model with each method and seed, and judge it on the test data.

    Args:
        make_model: Returns an untrained model. For one seed, every method starts from the same.
        methods: Losses or layers by name, all for one problem and target. They are copied.
            If any has a `first_stage`, all are judged by it.
        train, test: `(features, targets)`, optionally with known parameters as a third.
        seeds: How many times each method is trained.
        tune_two_stage: Whether a `TwoStage` is trained by `fit_two_stage`, which chooses its own
            weight decay and number of epochs, rather than like the others.
        progress, **fit_arguments: As for `fit`.
    """
    if isinstance(make_model, torch.nn.Module) or not callable(make_model):
        raise ValueError("make_model must be a function that returns a new model")
    if seeds < 1 or not methods or not all(isinstance(m, Method) for m in methods.values()):
        raise ValueError("compare needs a seed or more, and losses or layers of secateur.learn")
    oracles = [method.oracle for method in methods.values()]
    staged = [oracle for oracle in oracles if oracle.first_stage is not None]
    if len({np.asarray(oracle.first_stage).tobytes() for oracle in staged}) > 1:
        raise ValueError("the methods differ in first_stage, so their regrets cannot be compared")
    oracle = (staged or oracles)[0]
    if isinstance(oracle.problem, Family):
        train, validation, test = numbered(
            oracle.problem, train, fit_arguments.get("validation"), test
        )
        fit_arguments["validation"] = validation
    features, targets, known = (*train, None)[:3]
    test = in_columns_of(features, test[0]), *test[1:]
    runs: dict[str, list[tuple[float, float, float, torch.nn.Module]]] = {
        name: [] for name in methods
    }
    judge = None
    jobs = [(seed, name) for seed in range(seeds) for name in methods]
    for seed, name in tqdm(jobs, unit=" runs", disable=None if progress is None else not progress):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            model = make_model()
        tested, examples = model, test
        if isinstance(oracle.problem, Family):
            tested, (examples,) = stacked(model, oracle.problem, test)
        data = Data.checked(oracle, next(model.parameters()), *examples)
        judge = judge or Judge(oracle, data.targets, data.known)
        method, started = copy.deepcopy(methods[name]), perf_counter()
        if tune_two_stage and isinstance(method, TwoStage) and fit_arguments.get("epochs") != 0:
            shared = {n: v for n, v in fit_arguments.items() if n in _SHARED and v is not None}
            fit_two_stage(model, method, features, targets, seed=seed, **shared)
        else:
            own = {"seed": seed, "known": known, "progress": False}
            fit(model, method, features, targets, **own, **fit_arguments)
        seconds = perf_counter() - started
        with torch.no_grad():
            predicted = to_array("predicted", tested.eval()(data.features))
        error = float(np.mean((predicted - to_array("targets", data.targets)) ** 2)) ** 0.5
        runs[name].append((judge.regret(predicted).mean() / judge.scale, error, seconds, model))
    return Comparison.of(runs)
