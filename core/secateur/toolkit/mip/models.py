"""The models that a search has open in its solver."""

from typing import Any

import numpy as np

from ...problems.linear import LinearProblem
from .runs import Care, Model, OpenModel

#: How many stay open.
KEPT_MODELS = 4


class Models:
    """Opens models, and keeps those used last for whoever asks for the same matrix again."""

    def __init__(self, open_model: OpenModel) -> None:
        self._open_model = open_model
        self._kept: list[tuple[LinearProblem, Care, Model]] = []

    def __call__(self, problem: LinearProblem, care: Care) -> Model:
        same = (kept for kept in self._kept if kept[1] == care and alike(kept[0], problem))
        found = next(same, None) or (problem, care, self._open_model(problem, care))
        self._kept = [found, *(kept for kept in self._kept if kept is not found)][:KEPT_MODELS]
        return found[2]


def alike(a: LinearProblem, b: LinearProblem) -> bool:
    """Whether two problems have the same matrix and integrality."""

    def arrays(problem: LinearProblem) -> tuple[Any, ...]:
        return problem.integer, problem.A.indptr, problem.A.indices, problem.A.data

    return a is b or (a.A.shape == b.A.shape and all(map(np.array_equal, arrays(a), arrays(b))))
