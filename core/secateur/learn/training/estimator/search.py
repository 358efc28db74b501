"""The candidates that a model gives, and the choice among them by cross-validated regret."""

import copy
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from ....arrays import Floats
from ....forecasts.regressors import Regressor
from ....messages import choices
from ...engine.minibatch import SolveError
from ...method import Method
from ..data import Data
from ..evaluation import Judge
from .models import Model
from .report import Report, Trial


def candidates(
    name: str, model: Model, losses: Sequence[Method], data: Data
) -> Iterator[tuple[str, Regressor]]:
    """Yield the two-stage forecast; then that trained on each loss in turn, half and all the way.

    Each is trained only when it is asked for.
    """
    latest, path = model.start(data), ""
    yield f"{name} two-stage", latest
    for loss in losses:
        before = latest if path else model.anchor(latest, data)
        latest = model.trained(latest, copy.deepcopy(loss), data, first=not path)
        label = type(getattr(loss, "layer", loss)).__name__
        yield f"{name} {path}halfway to {label}", before.halfway_to(latest)
        yield f"{name} {path}{label}", latest
        path += f"{label}, "


def trained(
    choice: str, models: Mapping[str, Model], losses: Sequence[Method], data: Data
) -> Regressor:
    """Return the candidate of this name."""
    family, seen = choice.partition(" ")[0], []
    if family not in models:
        raise ValueError(f"choice must begin with one of the models: {choices(family, models)}")
    if why := models[family].refusal(data):
        raise ValueError(f"{family} cannot be trained: {why}")
    for name, regressor in candidates(family, models[family], losses, data):
        if name == choice:
            return regressor
        seen.append(name)
    raise ValueError(f"there is no candidate {choice!r}: {choices(choice, seen)}")


def search(
    models: Mapping[str, Model], losses: Sequence[Method], data: Data, judge: Judge, folds: int
) -> Report:
    """Score every candidate on runs of examples that it was not trained on, and choose one."""
    fold_of = torch.arange(len(data)) * folds // len(data)
    parts = [data.take((fold_of != fold).nonzero()[:, 0]) for fold in range(folds)]
    held_out = [data.features[fold_of == fold].numpy() for fold in range(folds)]
    regrets: dict[str, Floats] = {}
    left_out: dict[str, str] = {}
    failure: SolveError | None = None
    for family, model in models.items():
        if why := model.refusal(data):
            left_out[family] = why
            continue
        try:
            for found in zip(*(candidates(family, model, losses, p) for p in parts), strict=True):
                outputs = [one(rows) for (_, one), rows in zip(found, held_out, strict=True)]
                name, predicted = found[0][0], model.placement(np.concatenate(outputs))
                try:
                    regrets[name] = judge.regret(predicted) / judge.scale
                except SolveError as error:
                    left_out[name], failure = str(error), failure or error
                    continue
                if name == f"{family} two-stage" and losses:
                    start = _trials(regrets)[name]
                    if start.gain < -2 * start.error:
                        left_out[f"training {family} for decisions"] = "its start is clearly worse"
                        break
        except SolveError as error:  # Its index counts within a fold, and would mislead.
            cause = f"an instance was {error.status} under {error.args[2]}"
            left_out[f"training {family} further"] = cause
    if not regrets:
        reasons = "; ".join(f"{name} cannot be trained: {why}" for name, why in left_out.items())
        raise failure or ValueError(reasons)
    trials = _trials(regrets)
    return Report(trials, *_chosen(trials), left_out)


def _trials(regrets: Mapping[str, Floats]) -> dict[str, Trial]:
    baseline, trials = next(iter(regrets.values())), {}
    for name, own in regrets.items():
        gains = baseline - own
        error = gains.std(ddof=1) / len(gains) ** 0.5
        trials[name] = Trial(float(own.mean()), float(gains.mean()), float(error))
    return trials


def _chosen(trials: Mapping[str, Trial]) -> tuple[str, str]:
    """Return the best of those that lead the baseline by a standard error, and the reason."""
    baseline = next(iter(trials))
    # A lone example's gain equals its standard error, and rounding should not decide that case.
    ahead = [name for name, trial in trials.items() if trial.gain > 1.001 * trial.error + 1e-9]
    if not ahead:
        return baseline, "nothing else leads it by more than a standard error"
    best = min(ahead, key=lambda name: trials[name].regret)
    share = trials[best].gain / trials[baseline].regret
    return best, f"its regret is {share:.1%} below that of {baseline}, by over a standard error"
