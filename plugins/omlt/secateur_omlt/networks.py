"""ReLU networks: reading their weights, and tightening their big Ms layer by layer."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from omlt.neuralnet import FullSpaceNNFormulation, NetworkDefinition
from omlt.neuralnet.activations import bigm_relu_activation_constraint
from omlt.neuralnet.layer import DenseLayer, InputLayer

from secateur.arrays import Floats

from . import boxes
from .libraries import check_fitted, is_a
from .region import Region

#: Pyomo holds an object for each weight, and no search would end on a network near this size.
MAX_WEIGHTS = 1_000_000
#: A weight that moves its neuron by less than this share of its size is dropped. Weight decay
#: leaves many near 1e-15, which no solver's tolerances can tell from a choice of units.
NEGLIGIBLE = 1e-8


class Dense(NamedTuple):
    """Computes `weights @ x + biases`."""

    weights: Floats
    biases: Floats


class Bounded(NamedTuple):
    """A dense layer, and the range of what each of its neurons computes."""

    weights: Floats
    biases: Floats
    low: Floats
    high: Floats


class Network:
    """Dense layers, with a ReLU between each and the next."""

    def __init__(self, steps: Sequence[Dense | None]) -> None:
        """Take affine steps, and None for each ReLU."""
        self.features = next(step for step in steps if step).weights.shape[1]
        if (count := sum(step.weights.size for step in steps if step)) > MAX_WEIGHTS:
            raise ValueError(f"a network may have {MAX_WEIGHTS:,} weights, not {count:,}")
        self.layers = [_identity(self.features)]
        for step in steps:
            weights, biases = self.layers[-1]
            if step is None:
                self.layers.append(_identity(len(biases)))
            elif step.weights.shape[1] != len(biases):
                raise ValueError("the sizes of the network's layers do not fit together")
            else:
                self.layers[-1] = Dense(step.weights @ weights, step.weights @ biases + step.biases)
        if not all(np.isfinite(part).all() for layer in self.layers for part in layer):
            raise ValueError("the network's weights hold NaN or infinity")

    def build(self, block: Any, inputs: Sequence[Any], region: Region) -> None:
        """State the network on an `OmltBlock`, for inputs within the region."""
        limits = {i: (region.lower[i], region.upper[i]) for i in range(self.features)}
        definition = NetworkDefinition(scaled_input_bounds=limits)
        previous, ranges = InputLayer([self.features]), {}
        definition.add_layer(previous)
        layers = _without_idle_neurons(list(self._bounded(region)))
        for dense in layers:
            sizes = previous.output_size, [len(dense.biases)]
            kind = "linear" if dense is layers[-1] else "relu"
            layer = DenseLayer(*sizes, dense.weights.T, dense.biases, activation=kind)
            definition.add_layer(layer)
            definition.add_edge(previous, layer)
            previous, ranges[id(layer)] = layer, (dense.low, dense.high)

        def relu(block: Any, definition: Any, part: Any, layer: Any) -> None:
            low, high = ranges[id(layer)]
            for i, neuron in part.zhat.items():
                neuron.bounds = float(low[i]), float(high[i])
            bigm_relu_activation_constraint(block, definition, part, layer)
            for i in np.flatnonzero((low >= 0) | (high <= 0)).tolist():
                part.q_relu[i].bounds = (int(high[i] > 0),) * 2

        formulation = FullSpaceNNFormulation(definition, activation_constraints={"relu": relu})
        block.build_formulation(formulation)
        for i, (low, high) in enumerate(zip(*ranges[id(previous)], strict=True)):
            block.outputs[i].bounds = float(low), float(high)

    def _bounded(self, region: Region) -> Iterator[Bounded]:
        """Yield each layer with its ranges over the LP relaxation of those before.

        The layer's values are `forms @ columns + offsets`. Only a neuron that may be either on
        or off adds a column.
        """
        forms, offsets = np.eye(self.features, len(region.lower)), np.zeros(self.features)
        low, high = region.box(forms)
        for layer, known in zip(self.layers, boxes.ranges(self.layers, region), strict=True):
            weights, biases = _cleaned(layer, low, high)
            forms, offsets = weights @ forms, weights @ offsets + biases
            low, high = np.clip(region.ranges(forms) + offsets, *known)
            yield Bounded(weights, biases, low, high)
            either = (low < 0) & (high > 0)
            own, chord = np.eye(either.sum()), high[either] / (high - low)[either]
            # Its output lies above its input, and below the chord across its range.
            rows = np.block([[forms[either], -own], [-chord[:, None] * forms[either], own]])
            sides = np.r_[-offsets[either], chord * (offsets - low)[either]]
            region = region.extended(rows, sides, high[either])
            on = low >= 0
            forms, offsets = np.c_[forms * on[:, None], np.eye(len(on))[:, either]], offsets * on
            low, high = low.clip(0), high.clip(0)


def _cleaned(layer: Dense, low: Floats, high: Floats) -> Dense:
    """Fold into the biases each weight that does next to nothing over this range of inputs."""
    middle, reach = (low + high) / 2, np.abs(layer.weights) * (high - low) / 2
    size = np.abs(layer.weights @ middle + layer.biases) + reach.sum(axis=1)
    dropped = layer.weights * (reach <= NEGLIGIBLE * size[:, None])
    return Dense(layer.weights - dropped, layer.biases + dropped @ middle)


def _without_idle_neurons(layers: list[Bounded]) -> list[Bounded]:
    """Remove the hidden neurons that no later one reads."""
    for i in reversed(range(1, len(layers))):
        read = np.count_nonzero(layers[i].weights, axis=0) > 0
        read[0] |= not read.any()  # OMLT takes no empty layer.
        layers[i] = layers[i]._replace(weights=layers[i].weights[:, read])
        layers[i - 1] = Bounded(*(part[read] for part in layers[i - 1]))
    return layers


def _identity(size: int) -> Dense:
    return Dense(np.eye(size), np.zeros(size))


def read_network(predictor: Any) -> Network | None:
    """Return the network, or None if the predictor is of another kind."""
    if is_a(predictor, "torch.nn", "Module"):
        steps = list(_torch_steps(predictor))
    elif is_a(predictor, "sklearn.neural_network", "MLPRegressor") or is_a(
        predictor, "sklearn.pipeline", "Pipeline"
    ):
        steps = list(_sklearn_steps(predictor))
    else:
        return None
    if not any(steps):
        raise ValueError("the network has no layer with weights")
    return Network(steps)


def _torch_steps(module: Any) -> Iterator[Dense | None]:
    nn = sys.modules["torch.nn"]
    forward = type(module).forward  # A subclass that has its own may compute anything.
    if forward is nn.Sequential.forward:
        for inner in module:
            yield from _torch_steps(inner)
    elif forward is nn.Linear.forward:
        weights = module.weight.cpu().double().numpy(force=True)
        none = module.bias is None
        yield Dense(
            weights,
            np.zeros(len(weights)) if none else module.bias.cpu().double().numpy(force=True),
        )
    elif forward is nn.ReLU.forward:
        yield None
    elif forward not in (nn.Identity.forward, nn.Dropout.forward):
        raise ValueError(
            f"cannot embed a {type(module).__name__}: a torch network must be a Sequential of "
            "Linear, ReLU, Dropout and Identity"
        )


def _sklearn_steps(step: Any) -> Iterator[Dense | None]:
    if is_a(step, "sklearn.pipeline", "Pipeline"):
        for _, inner in step.steps:
            if inner not in (None, "passthrough"):
                yield from _sklearn_steps(inner)
        return
    check_fitted(step)
    if is_a(step, "sklearn.neural_network", "MLPRegressor"):
        if (step.activation, step.out_activation_) != ("relu", "identity"):
            raise ValueError("an MLPRegressor must have activation='relu', and the squared error")
        for number, (weights, biases) in enumerate(zip(step.coefs_, step.intercepts_, strict=True)):
            yield from [None] * (number > 0)
            yield Dense(weights.T, biases)
    elif is_a(step, "sklearn.preprocessing", "StandardScaler"):
        scale = 1 / step.scale_ if step.with_std else np.ones(step.n_features_in_)
        yield Dense(np.diag(scale), -scale * (step.mean_ if step.with_mean else 0))
    elif is_a(step, "sklearn.preprocessing", "MinMaxScaler") and not step.clip:
        yield Dense(np.diag(step.scale_), step.min_)
    else:
        raise ValueError(
            f"cannot embed a Pipeline with a {type(step).__name__}: its steps must be "
            "StandardScaler, MinMaxScaler without clip, and MLPRegressor"
        )
