"""The scikit-learn estimator."""

import copy
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from typing import Any, Self

import numpy as np
import torch

from .... import archive
from ....arrays import Array, Floats, whole_number
from ....forecasts.columns import Column
from ....forecasts.encoding import Encoding
from ....forecasts.forecast import Forecast, Placement
from ....messages import choices
from ....problems.base import Problem
from ....problems.path import ShortestPath
from ....problems.trips import POSITION
from ...engine.minibatch import Minibatch
from ...engine.oracle import Oracle
from ...engine.stages import Plan
from ...engine.tensors import by_label, to_array
from ...method import Method, positive_or_none
from ...methods.recourse import RecourseLoss
from ...methods.surrogates import PerturbationGradient, SPOPlus
from ..data import Data
from ..evaluation import Judge
from . import inputs, search
from .boosting import Boosting
from .models import Linear, LogLinear, Model, Network
from .placing import placement_for
from .report import Report, Trial

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.metadata_routing import MetadataRequest
    from sklearn.utils.validation import check_is_fitted
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "DecisionRegressor needs scikit-learn: install Secateur with its extra 'learn'",
        name="sklearn",
    ) from error

_MODELS: dict[str, type[Model]] = {
    "linear": Linear,
    "log-linear": LogLinear,
    "network": Network,
    "trees": Boosting,
}
_KIND = "regressor"
#: The settings that a file holds.
_SAVED = ("target", "model", "hidden", "epochs", "lr", "folds", "choice", "seed")


def _as_plain(known: Mapping[str, Any]) -> dict[str, Array]:
    """Return the known parameters that a file can hold. Others must be given again after `load`."""
    nodes = {name: value.view(np.int64) for name, value in known.items() if value.dtype == POSITION}
    return nodes | {name: value for name, value in known.items() if value.dtype.kind == "f"}


class DecisionRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predicts a parameter of a problem, so that the decisions are good.

    It starts from a tuned two-stage forecast, trains that further for decisions, and keeps a change
    only if its cross-validated regret is lower by more than a standard error.

    Args:
        problem, target: The problem, and the parameter to predict.
        model: "linear", "log-linear", "network" or "trees", or several to choose among. The first
            one's two-stage forecast is the baseline.
        losses: Losses or layers to train on, each going on from the one before. None is `SPOPlus`
            and then `PerturbationGradient`, or with `first_stage` a `RecourseLoss`.
        first_stage: The variables that are fixed before the truth is known, as for `regret`.
        hidden: The units in a network's hidden layer.
        epochs: Passes over the data on the first loss. Later ones get half as many.
        lr: The rate, in standard deviations of the targets. None suits it to the number of steps.
        folds: Into how many runs of examples cross-validation cuts the data.
        choice: The name of a candidate to train, with no cross-validation.
        seed: Fixes the result. The caller's random state is kept.
        backend, solver_arguments: As for `regret`.

    Attributes:
        choice_: The name of the candidate that was kept.
        report_: Every candidate's regret, and the reason for the choice. Print it.
    """

    def __init__(
        self,
        problem: Problem,
        target: str = "cost",
        *,
        model: str | Sequence[str] = ("linear", "log-linear"),
        losses: Sequence[Method] | None = None,
        first_stage: Any = None,
        hidden: int = 32,
        epochs: int = 20,
        lr: float | None = None,
        folds: int = 3,
        choice: str | None = None,
        seed: int = 0,
        backend: Any = None,
        solver_arguments: Mapping[str, Any] | None = None,
    ) -> None:
        self.problem, self.target, self.first_stage = problem, target, first_stage
        self.model, self.losses, self.hidden = model, losses, hidden
        self.epochs, self.lr, self.folds = epochs, lr, folds
        self.choice, self.seed = choice, seed
        self.backend, self.solver_arguments = backend, solver_arguments

    def fit(self, X: Any, y: Any, known: Mapping[str, Any] | None = None, **named: Any) -> Self:
        """Train on features `X` and the true values `y`.

        Args:
            X: Of shape (examples, features); or (examples, entries, features), for one model that
                all entries share. A DataFrame may hold dates and categories. Gaps are allowed.
            y: A row of the target for each example.
            known, **named: Other parameters of the problem, shared or with a row for each example.
        """
        self.fit_columns(*inputs.read(X), y, {**(known or {}), **named})
        if not inputs.are_positions(names := inputs.names_of(X)):
            self.feature_names_in_ = np.array(names, dtype=object)
        return self

    def fit_columns(
        self, columns: Sequence[Column], numbers: Floats, y: Any, known: Mapping[str, Any]
    ) -> Self:
        """`fit` on a table that has been read already, as the command line's has."""
        oracle, shared = self._oracle(), numbers.ndim == 3
        true, folds = self._checked(oracle, y, len(numbers)), whole_number("folds", self.folds, 2)
        if len(true) < 2 * folds:
            raise ValueError(f"training needs {2 * folds} examples or more, not {len(true)}")
        if shared and numbers.shape[1] != true[0].size:
            raise ValueError(
                f"features has {numbers.shape[1]} entries, and {self.target} has {true[0].size}"
            )
        encoding, losses = Encoding.fit(columns, numbers), self._losses()
        elsewhere = torch.get_default_device().type != "cpu"  # The context slows every operation.
        with torch.device("cpu") if elsewhere else nullcontext(), torch.inference_mode(False):
            like = torch.empty(0, dtype=torch.float64)
            data = Data.checked(oracle, like, encoding(numbers), true, known)
            placement = placement_for(oracle, data, shared)
            models = self._models(placement)
            if self.choice is None:
                report = search.search(models, losses, data, Judge(oracle, true, data.known), folds)
            else:
                report = Report({}, self.choice, "it was asked for", {})
            regressor = search.trained(report.choice, models, losses, data)
        forecast = Forecast(encoding, regressor, placement, shared)
        return self._fitted(forecast, report, copy.deepcopy(data.shared), list(data.varying))

    def _fitted(
        self, forecast: Forecast, report: Report, shared: dict[str, Any], varying: list[str]
    ) -> Self:
        self.forecast_, self.report_, self.choice_ = forecast, report, report.choice
        self.n_features_in_ = forecast.shape[-1]
        self._shared, self._varying = shared, varying
        self.__dict__.pop("feature_names_in_", None)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a row of the target for each example, in the problem's order.

        These are for deciding. Unless a plain two-stage forecast was chosen, they may be biased.
        """
        check_is_fitted(self)
        columns = self.forecast_.encoding.columns
        _, numbers = inputs.read(inputs.matched(X, [column.name for column in columns]), columns)
        if numbers.shape[1:] != self.forecast_.shape:
            raise ValueError(
                f"each example's features have the shape {numbers.shape[1:]}, and in training "
                f"had {self.forecast_.shape}"
            )
        return self.forecast_(numbers)

    def decide(self, X: Any, known: Mapping[str, Any] | None = None, **named: Any) -> Floats:
        """Return the best decision under each prediction, as a row.

        Known parameters that were shared in training hold until others are given. With
        `first_stage`, commit to those entries only: the rest assume that the prediction comes true.
        """
        predicted, given = self.predict(X), self._known(known, named)
        minibatch = Minibatch(self._oracle(), predicted, known=given)
        if self.first_stage is not None:
            return Plan(minibatch, predicted, np.arange(len(predicted))).required()
        return minibatch.solve(minibatch.at(minibatch.predicted), "the predicted values").x

    def score(self, X: Any, y: Any, known: Mapping[str, Any] | None = None, **named: Any) -> float:
        """Return the normalised regret, negated: 0 is perfect, and higher is better."""
        predicted, oracle = self.predict(X), self._oracle()
        judge = Judge(oracle, self._checked(oracle, y, len(predicted)), self._known(known, named))
        return 0.0 - float(judge.regret(predicted).mean()) / judge.scale

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trained model as JSON and plain arrays. The problem is not included."""
        check_is_fitted(self)
        header, arrays = self.forecast_.state()
        settings = {name: np.asarray(getattr(self, name)).tolist() for name in _SAVED}
        mask = self._oracle().first_stage
        settings["first_stage"] = None if mask is None else mask.tolist()
        if isinstance(self.backend, str):
            settings["backend"] = self.backend
        dense = _as_plain(self._shared)
        header |= {
            "problem": archive.fingerprint(self.problem),
            "settings": settings,
            "report": asdict(self.report_),
            "named": hasattr(self, "feature_names_in_"),
            "needs": [*self._varying, *(self._shared.keys() - dense.keys())],
        }
        arrays |= {f"known/{name}": array for name, array in dense.items()}
        archive.write(path, _KIND, header, arrays, version=2)

    @classmethod
    def load(cls, path: str | os.PathLike[str], problem: Problem, **arguments: Any) -> Self:
        """Read what `save` wrote for this problem. Pass `solver_arguments` and `losses` again."""
        header, arrays = archive.read(path, _KIND)
        if header.get("problem") != archive.fingerprint(problem):
            raise ValueError(f"{path} was saved for another problem")
        with archive.blaming(path):
            forecast, settings = Forecast.from_state(header, arrays), dict(header["settings"])
            trials = {name: Trial(*row) for name, row in header["report"]["trials"].items()}
            report = Report(**header["report"] | {"trials": trials})
            shared = {n[6:]: array for n, array in arrays.items() if n.startswith("known/")}
            shared |= {n: a.view(POSITION) for n, a in shared.items() if a.dtype == np.int64}
            loaded = cls(problem, **settings)._fitted(forecast, report, shared, header["needs"])
            if header["named"]:
                names = [column.name for column in forecast.encoding.columns]
                loaded.feature_names_in_ = np.array(names, dtype=object)
        return loaded.set_params(**arguments)

    def get_metadata_routing(self) -> Any:
        """Ask scikit-learn for the problem's parameters, so that searches split and pass them."""
        request = MetadataRequest(owner=type(self).__name__)
        ends = ("source", "target") if isinstance(self.problem, ShortestPath) else ()
        for name in {*self.problem.parameters, *ends} - {self.target}:
            request.fit.add_request(param=name, alias=True)
            request.score.add_request(param=name, alias=True)
        request.score.add_request(param="sample_weight", alias=None)  # Pipelines always offer it.
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.sparse = True
        return tags

    def _solving(self) -> dict[str, Any]:
        stages = {} if self.first_stage is None else {"first_stage": self.first_stage}
        return {
            "target": self.target,
            "backend": self.backend,
            **(self.solver_arguments or {}),
        } | stages

    def _oracle(self) -> Oracle:
        if isinstance(self.problem, list | tuple):
            raise ValueError("the estimator takes one problem; for a list of them, use learn.fit")
        oracle = Oracle(self.problem, **self._solving())
        oracle.check_target()
        return oracle

    def _checked(self, oracle: Oracle, y: Any, count: int) -> Floats:
        """Return true values with a row for each example. Those of one entry may come flat."""
        parameter = oracle.parameter
        if y is None:
            raise ValueError(f"y must hold the true {self.target} of each example")
        if parameter.default.size == 1 and getattr(y, "ndim", None) == 1:
            y = to_array("y", y)  # A Series' labels then name examples.
        true = to_array("y", by_label(parameter, y))
        if parameter.default.size == 1 and true.size == count:
            true = true.reshape(count, *parameter.shape)
        if true.shape != (count, *parameter.shape):
            raise ValueError(f"y must have the shape {(count, *parameter.shape)}, not {true.shape}")
        return parameter.check_batch(true)

    def _known(self, known: Mapping[str, Any] | None, named: Mapping[str, Any]) -> dict[str, Any]:
        given = {**self._shared, **(known or {}), **named}
        if missing := [name for name in self._varying if name not in given]:
            raise ValueError(
                f"pass {missing[0]}=, which was known in training. In a search of scikit-learn's, "
                "that takes sklearn.set_config(enable_metadata_routing=True)"
            )
        return given

    def _models(self, placement: Placement) -> dict[str, Model]:
        names: Any = self.model if isinstance(self.model, list | tuple) else [self.model]
        for name in names or [None]:
            if not isinstance(name, str) or name not in _MODELS:
                raise ValueError(f"there is no model {name!r:.40}: {choices(name, _MODELS)}")
        hidden, epochs = (whole_number(n, getattr(self, n), 1) for n in ("hidden", "epochs"))
        lr, seed = positive_or_none("lr", self.lr), whole_number("seed", self.seed)
        return {name: _MODELS[name](placement, hidden, epochs, lr, seed) for name in names}

    def _losses(self) -> Sequence[Method]:
        if self.losses is not None:
            losses: Any = self.losses if isinstance(self.losses, list | tuple) else [self.losses]
            for loss in losses:
                if not isinstance(loss, Method) or loss.oracle.target != self.target:
                    raise ValueError(
                        f"losses must be losses or layers built for {self.target!r}, not {loss!r}"
                    )
            return losses
        solving = self._solving()
        if self.first_stage is not None:
            return [RecourseLoss(self.problem, **solving)]
        if not self.problem.linear_in(self.target):
            return []
        return [
            SPOPlus(self.problem, **solving),
            PerturbationGradient(self.problem, step=0.2, central=True, **solving),
        ]
