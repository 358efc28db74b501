"""What one solver keeps warm."""

import numpy as np

import secateur as sc
from secateur.problems.linear import LinearData

from .full import FullSolver
from .pruning import Pruning, remembered
from .screening import KnownFaces, worth_screening
from .smoothing import Smoothing


class State:
    """The full solver, the machinery that prunes it, and the faces that screen batches."""

    def __init__(self, problem: sc.QuadraticProblem, settings: sc.Settings) -> None:
        self.full = FullSolver(problem, settings)
        self.pruning = Pruning(self.full)
        self.smoothing = Smoothing(problem, settings)
        self._faces: KnownFaces | None = None
        self._noted: sc.Solution | None = None

    def solve(self, data: LinearData, memory: sc.Memory | None, seconds: float) -> sc.Solution:
        full = self.full
        if memory is not None and full.places is None and "places" in memory.arrays:
            full.places = remembered(memory, "places", sum(full.problem.A.shape), 1)
        solution = full.solve(data, seconds)
        if memory is not None and full.places is not None:
            memory.arrays["places"] = full.places
        if self._faces:
            self.note(solution)
        return solution

    def note(self, solution: sc.Solution) -> None:
        """Count the face of an optimum, once batches have been asked for."""
        if self._faces and solution is not self._noted and type(solution.evidence) is np.ndarray:
            self._faces.note(solution.evidence)
            self._noted = solution

    def screen(
        self, problem: sc.QuadraticProblem, instances: sc.Instances, memory: sc.Memory
    ) -> sc.Batch | None:
        if not worth_screening(problem):
            return None
        qp = self.full.scaled(problem.data(instances[0]))
        if self._faces is None or self._faces.qp is not qp:
            saved = remembered(memory, "faces", qp.n + qp.m, 2) if self._faces is None else None
            self._faces = KnownFaces(qp)
            for places in () if saved is None else saved.repeat(2, axis=0):
                self._faces.note(places)
        batch = self._faces.screen(problem.data(instances.merged()), len(instances))
        memory.arrays["faces"] = self._faces.places
        return batch
