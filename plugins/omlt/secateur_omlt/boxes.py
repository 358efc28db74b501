"""Ranges of a network's neurons, from linear bounds on small boxes that cover its inputs.

An LP relaxes each ReLU over the whole region. On a small box most are simply on or off, so a far
cheaper bound is tighter there. The range over the region is the widest over the boxes.
"""

from collections.abc import Sequence

import numpy as np

from secateur.arrays import Array, Floats

from .region import MARGIN, Region

#: How often the boxes that set some neuron's range are halved.
ROUNDS = 64
#: They stop early at a round that would form more coefficients than this.
MAX_WORK = 5e6


def ranges(layers: Sequence[tuple[Floats, Floats]], region: Region) -> list[Floats]:
    """Return each layer's lowest and highest values, as two rows, for inputs in the region."""
    features = layers[0][0].shape[1]
    low, high = region.lower[:features], region.upper[:features]
    widths = [len(biases) for _, biases in layers]
    influence = np.abs(layers[0][0]).sum(axis=0)
    each = 2 * sum(n * (len(low) + sum(widths[:i])) for i, n in enumerate(widths))
    centres, radii = (low + high)[None] / 2, (high - low)[None] / 2
    tops = _tops(layers, centres, radii)
    for _ in range(ROUNDS):
        chosen = np.unique(tops[:, 2 * widths[0] :].argmax(axis=0))
        if not len(chosen) or 2 * len(chosen) * each > MAX_WORK:
            break
        step = radii[chosen] / 2 * np.eye(len(low))[(radii[chosen] * influence).argmax(axis=1)]
        halves = np.r_[centres[chosen] - step, centres[chosen] + step]
        smaller = np.tile(radii[chosen] - step, (2, 1))
        found = np.minimum(_tops(layers, halves, smaller), np.tile(tops[chosen], (2, 1)))
        found[region.misses(halves, smaller)] = -np.inf
        centres, radii, tops = (
            np.r_[np.delete(old, chosen, axis=0), new]
            for old, new in ((centres, halves), (radii, smaller), (tops, found))
        )
    parts = [part.reshape(2, -1) for part in np.split(tops.max(axis=0), 2 * np.cumsum(widths)[:-1])]
    return [(part + MARGIN * np.abs(part).sum(axis=0)) * [[-1], [1]] for part in parts]


def _tops(layers: Sequence[tuple[Floats, Floats]], centres: Floats, radii: Floats) -> Floats:
    """Bound from above, on each box, each layer's negated neurons and then its neurons.

    A linear form of a layer's outputs is carried back to the inputs. Each ReLU on the way is
    replaced by a line above it or below it, as the form's sign needs (Zhang et al., 2018).
    """
    tops = []
    lines: list[tuple[Array, ...]] = []
    for weights, biases in layers:
        forms, offsets = np.r_[-weights, weights][None], np.r_[-biases, biases][None]
        for earlier, shift, chord, intercept, floor in reversed(lines):
            rising = np.maximum(forms, 0)
            forms = rising * (chord - floor) + forms * floor
            offsets = offsets + (rising @ intercept)[..., 0] + forms @ shift
            forms = forms @ earlier
        top = offsets + (forms @ centres[..., None] + np.abs(forms) @ radii[..., None])[..., 0]
        below, above = np.split(top.clip(0), 2, axis=1)
        chord = above / np.where(above > 0, above + below, 1.0)
        floor = 1.0 * (above > below)
        lines.append((weights, biases, chord[:, None], (chord * below)[..., None], floor[:, None]))
        tops.append(top)
    return np.hstack(tops)
