"""Seeds that leave the caller's random state alone."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[np.random.Generator]:
    """Seed torch on the CPU and on a CUDA `device` for a while, and lend a NumPy generator."""
    random = np.random.default_rng(seed)
    number = int(random.integers(2**62))
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(number)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(number)
        yield random


def device_of(features: object) -> torch.device:
    """Return where the features are, which is where their model should be."""
    return features.device if isinstance(features, torch.Tensor) else torch.device("cpu")
