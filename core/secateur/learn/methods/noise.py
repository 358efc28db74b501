"""Random perturbations of predictions."""

import math
from functools import cache

import numpy as np
import torch

from ...arrays import Floats, whole_number


class Noise(torch.nn.Module):
    """Draws from its own generator if it has a seed, and from torch's global one if not."""

    def __init__(self, samples: int, seed: int | None) -> None:
        super().__init__()
        self.samples = whole_number("samples", samples, 1)
        self._generator = None if seed is None else torch.Generator().manual_seed(seed)

    def _shape(self, values: Floats) -> tuple[int, ...]:
        return len(values), self.samples, *values.shape[1:]

    def normal(self, values: Floats) -> Floats:
        """Draw standard normal noise for each row, with the samples along the second axis."""
        return torch.randn(self._shape(values), generator=self._generator).double().numpy()

    def sum_of_gammas(self, values: Floats, kappa: float, terms: int = 10) -> Floats:
        """Likewise, the noise of Niepert et al., of which `kappa` draws add up to a Gumbel's."""
        picks = torch.randint(_TABLE, self._shape(values), generator=self._generator)
        return _gamma_table(kappa, terms).take(picks.numpy())

    def get_extra_state(self) -> torch.Tensor:
        return (
            torch.empty(0, dtype=torch.uint8)
            if self._generator is None
            else self._generator.get_state()
        )

    def set_extra_state(self, state: torch.Tensor) -> None:
        if self._generator is not None and len(state):
            self._generator.set_state(state)


#: Each draw of a sum of gammas costs ten gamma draws, so they are resampled from a table this long.
_TABLE = 2**16


@cache
def _gamma_table(kappa: float, terms: int) -> Floats:
    gammas = np.random.default_rng(0).gamma(
        1 / kappa, kappa / np.arange(1, terms + 1), (_TABLE, terms)
    )
    return (gammas.sum(axis=1) - math.log(terms)) / kappa
