"""Gradient-boosted trees. LightGBM grows them, on the gradients of the error or of our losses."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ....arrays import Floats
from ....forecasts.regressors import Trees
from ...layer import DecisionLoss, Layer
from ...method import Method
from ..data import Data
from .models import Model, deviations
from .placing import Placed

_DEPTHS = (2, 5)
_RATE = 0.1
#: A forecast takes at most so many rounds, and stops when so many in a row bring no gain.
_ROUNDS, _PATIENCE = 300, 15
#: Each round grows a tree for each output.
_MOST_OUTPUTS = 500


class Boosting(Model):
    def refusal(self, data: Data) -> str | None:
        if (count := self.outputs(data).shape[-1]) > _MOST_OUTPUTS:
            return (
                f"it needs trees for each of {count:,} entries, and the limit is {_MOST_OUTPUTS}: "
                "give features for each entry, so that all share them"
            )
        return None

    def start(self, data: Data) -> Trees:
        """The last fifth of the examples chooses the depth and the number of rounds."""
        features, targets = data.features.numpy(), self.outputs(data)
        unit = deviations(targets)
        mean = targets.reshape(-1, len(unit)).mean(axis=0)
        wanted, kept = (targets - mean) / unit, len(data) - max(len(data) // 5, 1)
        trials = []
        for depth in _DEPTHS:
            growth = _Growth(features[:kept], len(unit), depth, _RATE, self.seed, features[kept:])
            errors = [np.square(wanted[kept:]).mean()]
            while len(errors) <= min(_ROUNDS, int(np.argmin(errors)) + _PATIENCE):
                growth.grow(lambda sums: sums - wanted[:kept])
                errors.append(np.square(growth.watched() - wanted[kept:]).mean())
            trials.append((min(errors), depth, int(np.argmin(errors))))
        _, depth, rounds = min(trials)
        growth = _Growth(features, len(unit), depth, _RATE, self.seed)
        for _ in range(rounds):
            growth.grow(lambda sums: sums - wanted)
        return growth.trees(mean, unit)

    def trained(self, start: Trees, loss: Method, data: Data, first: bool) -> Trees:
        features, unit = data.features.numpy(), deviations(self.outputs(data))
        criterion = DecisionLoss(loss) if isinstance(loss, Layer) else loss
        given, placed, keys = start(features), Placed(self.placement), torch.arange(len(data))
        largest = 0.0

        def gradient(sums: Floats) -> Floats:
            """In a unit in which the largest gradient so far has a root mean square of 1."""
            nonlocal largest
            outputs = torch.tensor(given + unit * sums, requires_grad=True)
            criterion(placed(outputs), data.targets, keys=keys, known=data.known).sum().backward()
            assert outputs.grad is not None
            slopes = outputs.grad.numpy()
            largest = max(largest, float(np.sqrt(np.square(slopes).mean())))
            return slopes / (largest or 1.0)

        depth, rate = start.columns.shape[1].bit_length(), self.lr or _RATE / (1 if first else 2)
        growth = _Growth(features, len(unit), depth, rate, self.seed)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(self.seed)
            for _ in range(self.epochs * (2 if first else 1)):
                growth.grow(gradient)
        return start.plus(growth.trees(0 * unit, unit))


class _Growth:
    """Trees being grown for some rows of features. Their sums have the shape of the outputs."""

    def __init__(
        self,
        features: Floats,
        outputs: int,
        depth: int,
        rate: float,
        seed: int,
        watch: Floats | None = None,
    ) -> None:
        try:
            import lightgbm
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(
                "trees need LightGBM: install Secateur with its extra 'trees'", name="lightgbm"
            ) from error

        rows = features.reshape(-1, features.shape[-1])
        settings = {
            "objective": "none",
            "metric": "none",
            "num_class": outputs,
            "max_depth": depth,
            "num_leaves": 2**depth,
            "learning_rate": rate,
            "min_data_in_leaf": int(np.clip(len(rows) // 20, 2, 20)),
            "feature_pre_filter": False,
            "seed": seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "num_threads": torch.get_num_threads(),
            "verbosity": -1,
        }
        seen = lightgbm.Dataset(rows, np.zeros(len(rows)), params=settings)
        self._booster = lightgbm.Booster(settings, seen)
        self._can_split = any(seen.feature_num_bin(at) > 1 for at in range(rows.shape[1]))
        self._shape, self._depth, self._watch = (*features.shape[:-1], outputs), depth, watch
        if watch is not None:
            held = watch.reshape(-1, watch.shape[-1])
            watched = seen.create_valid(held, np.zeros(len(held)), params=settings)
            self._booster.add_valid(watched, "watched")

    def grow(self, gradient: Callable[[Floats], Floats]) -> None:
        """Add a tree for each output, which goes against the gradient at the sums so far."""

        def objective(sums: Any, _: Any) -> tuple[Floats, Floats]:
            slopes = gradient(sums.reshape(self._shape)).reshape(sums.shape)
            return slopes, np.ones_like(slopes)

        if self._can_split:  # LightGBM fails on features that are all constant.
            self._booster.update(fobj=objective)

    def watched(self) -> Floats:
        """Return the sums for the features that are only watched."""
        assert self._watch is not None
        found = []

        def note(sums: Any, _: Any) -> tuple[str, float, bool]:
            found.append(sums.copy())
            return "", 0.0, False

        self._booster.eval_valid(note)
        return found[0].reshape(*self._watch.shape[:-1], self._shape[-1])

    def trees(self, base: Floats, unit: Floats) -> Trees:
        """Return `base` plus the sums in this unit, with every tree filled out to the depth."""
        grown, inner = self._booster.dump_model()["tree_info"], 2**self._depth - 1
        outputs = np.arange(len(grown)) % len(unit)
        columns, thresholds = np.zeros((len(grown), inner), np.intp), np.zeros((len(grown), inner))
        leaves = np.zeros((len(grown), inner + 1))
        pending = [(tree, 0, one["tree_structure"]) for tree, one in enumerate(grown)]
        while pending:
            tree, at, node = pending.pop()
            if "leaf_value" in node:
                below = 2 ** (self._depth + 1 - (at + 1).bit_length())
                first = (at + 1) * below - 1 - inner
                leaves[tree, first : first + below] = node["leaf_value"]
            else:
                columns[tree, at], thresholds[tree, at] = node["split_feature"], node["threshold"]
                pending += [(tree, 2 * at + 1, node["left_child"])]
                pending += [(tree, 2 * at + 2, node["right_child"])]
        return Trees(base, outputs, columns, thresholds, leaves * unit[outputs, None])
