"""A ready-made training loop."""

import copy
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.data import DataLoader
from tqdm import tqdm

from ...arrays import whole_number
from ..engine.family import WHICH, Family
from ..engine.minibatch import SolveError
from ..engine.unit import Unit
from ..layer import DecisionLoss, Layer
from ..loss import Loss
from ..method import positive
from ..methods.surrogates import PerturbationGradient, TwoStage
from . import checkpoints
from .data import Data, in_columns_of
from .evaluation import Judge
from .loader import Loader
from .scaling import spread, suit_output_layer
from .stacking import filled, stacked
from .stepping import Average, adam, own_optimizer

#: This many examples are enough to see the scale of a model's outputs, and to compare epochs.
_PROBE = 512


class History(list[float]):
    """The mean training loss of each epoch.

    Attributes:
        validation: After each epoch, the mean regret on the validation data; for a loss of torch's
            own, or without true values, the mean loss.
        training: For the epochs that were judged on training data instead, the mean true objective
            of their decisions, negated when maximising.
        best_epoch: The epoch with the best of those scores, from 0; None if there are none.
        kept_start: Whether the model ends with the weights that it came with, as they score better.
    """

    def __init__(self, losses: Iterable[float] = ()) -> None:
        super().__init__(losses)
        self.validation: list[float] = []
        self.training: dict[int, float] = {}
        self.kept_start = False

    @property
    def best_epoch(self) -> int | None:
        if self.validation:
            return int(np.argmin(np.fmin(self.validation, np.inf)))
        return min(reversed(self.training), key=self.training.__getitem__, default=None)


def fit(
    model: torch.nn.Module,
    loss: Any,
    features: Any,
    targets: Any = None,
    epochs: int = 20,
    batch_size: int = 32,
    lr: float = 1e-2,
    seed: int = 0,
    *,
    known: Mapping[str, Any] | None = None,
    decisions: Any = None,
    optima: Any = None,
    validation: float | tuple[Any, ...] | DataLoader[Any] | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    warm_start: int = 0,
    weight_decay: float = 0.0,
    average: bool = False,
    optimizer: Any = None,
    rescale: bool = True,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> History:
    """Train `model` in place, so that `loss(model(features), targets)` falls.

    Args:
        model: Maps a batch of features to a batch of predictions, in the targets' own units.
        loss: A loss or layer of `secateur.learn`, or a loss of torch.
        features, targets: Arrays or tensors with one row per example. Or, as `features` alone, a
            DataLoader of `(features, targets)`, optionally with `known` as a third. If the loss is
            for a list of problems, they may be lists of arrays that differ in length.
        epochs, batch_size: Passes over the data, and examples per step.
        lr: Adam's rate. For the output layer it is relative to the spread of the targets.
        seed: Fixes the order of examples, dropout and noise. The caller's random state is kept.
        known: Other parameters of the problem by name, shared or with one row per example.
        decisions: Past decisions to imitate, in place of targets.
        optima: The best decisions under the targets, if you have them.
        validation: `(features, targets)`, optionally with `known` as a third; a DataLoader of
            those; or the share of examples to hold out, from the end.
        patience: Stop after this many epochs without a better validation score.
        keep_best: Whether to end with the best weights, those given included, rather than the last.
            Without validation data, they are judged on training data.
        warm_start: First train for this many epochs on the squared error.
        weight_decay: Each step shrinks the weights, but not biases, by the share `lr` times this.
        average: Whether to judge and end with a mean of the weights, mostly over the later half
            of the steps, in place of those of one step.
        optimizer: One of torch, or a function that makes one from the parameters, in place of
            Adam. Its own rates and decay then hold.
        rescale: Whether to suit the output layers, and their rate, to the scale of the targets.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.
        progress: Whether to show a progress bar. None shows one on a terminal.
    """
    if isinstance(loss, type):
        raise ValueError(f"loss must be an object, not the class: call {loss.__name__}(...)")
    if isinstance(original := getattr(loss, "_orig_mod", None), Loss | Layer):
        loss = original  # torch.compile wrapped it, and has nothing to compile in it.
    loss = DecisionLoss(loss) if isinstance(loss, Layer) else loss
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if not weights:
        raise ValueError("model has no parameters to train")
    epochs, batch_size = whole_number("epochs", epochs), whole_number("batch_size", batch_size, 1)
    lr, seed = float(positive("lr", lr)), whole_number("seed", seed)
    if weight_decay and (optimizer is not None or positive("weight_decay", weight_decay) * lr >= 1):
        raise ValueError("weight_decay must be below 1 / lr, and your own optimizer needs its own")
    settings = Settings(
        batch_size, lr, seed, float(weight_decay), bool(average), optimizer, bool(rescale)
    )
    if targets is None and not isinstance(loss, Loss) and not isinstance(features, DataLoader):
        raise ValueError("a loss of torch needs targets")
    if patience is not None and validation is None:
        raise ValueError("patience needs validation data")
    oracle = loss.oracle if isinstance(loss, Loss) else None
    if oracle and isinstance(oracle.problem, Family) and not isinstance(features, DataLoader):
        if isinstance(validation, DataLoader):
            raise ValueError("with a list of problems, validation must be (features, targets)")
        family, examples = oracle.problem, (features, targets, known)
        model, (training, validation) = stacked(model, family, examples, validation)
        features, targets, known = training
        decisions = filled("decisions", decisions, family.sizes[training[2][WHICH]], family.size)
    loader = None
    if isinstance(features, DataLoader):
        if any(a is not None for a in (targets, decisions, optima)) or isinstance(
            validation, float
        ):
            raise ValueError("a DataLoader gives its own targets, and cannot be split to validate")
        loader = Loader(oracle, weights[0], features, known)
        with _own_random_state():
            _seed(seed)
            data = loader.gathered(_PROBE)  # These stand for all, in what needs them at once.
    else:
        data = Data.checked(oracle, weights[0], features, targets, known, decisions, optima)
    if isinstance(loss, Loss) and data.targets is not None:
        loss.oracle.parameter.check_batch(data.targets.numpy())  # While its rows are in order.
    held_out: Data | None
    if isinstance(validation, tuple | list | DataLoader):
        if isinstance(validation, DataLoader):
            with _own_random_state():
                _seed(seed)
                held_out = Loader(oracle, weights[0], validation, None).gathered()
        else:
            tables = map(in_columns_of, (features, targets), validation)
            held_out = Data.checked(oracle, weights[0], *tables, *validation[2:])
        held_out.shared.update({n: v for n, v in data.shared.items() if n not in held_out.known})
        if missing := data.varying.keys() - held_out.known.keys():
            raise ValueError(f"the validation data lacks the known parameter {missing.pop()!r}")
    else:
        data, held_out = _split(data, validation)
    if not epochs:
        return History()

    with _own_random_state(), torch.enable_grad(), modes_kept(model, loss):
        resumes = checkpoint is not None and os.path.exists(os.path.expanduser(checkpoint))
        is_new = any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers())))
        given = None if is_new else copy.deepcopy(model.state_dict())
        if warm_start and not resumes:
            if data.targets is None:
                raise ValueError("warm_start needs targets")
            first = replace(settings, average=False, optimizer=None)
            warming = Run(model, _squared_error, data, None, first, False, loader)
            for _ in range(whole_number("warm_start", warm_start)):
                warming.epoch()
        run = Run(model, loss, data, held_out, settings, resumes, loader)
        run.settings["warm_start"], run.given_weights = int(warm_start), given
        if checkpoint is not None and resumes:
            checkpoints.restore(checkpoint, run)
        judges = keep_best and held_out is None and getattr(loss, "surrogate", False)
        history, hidden = run.history, None if progress is None else not progress
        with tqdm(
            initial=len(history), total=epochs, unit=" epochs", disable=hidden, delay=hidden is None
        ) as bar:
            while len(history) < epochs and not run.out_of(patience):
                if checkpoint is not None and isinstance(loss, Loss):
                    loss.oracle.forget()  # A warm solver cannot be saved, and it breaks ties.
                if judges and len(history).bit_count() == 1:  # After 1, 2, 4, 8 ... epochs.
                    run.judge_on_training_data()
                run.epoch()
                if checkpoint is not None:
                    checkpoints.save(checkpoint, run)
                bar.set_postfix(loss=history[-1], refresh=False)
                bar.update()
        if run.average:
            run.average.apply()
        if judges and history.training:  # Not in the checkpoint: a longer run would not judge here.
            run.judge_on_training_data()
        if keep_best:
            run.end_with_the_best()
    return history


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` that say how to step."""

    batch_size: int
    lr: float
    seed: int
    weight_decay: float
    average: bool
    optimizer: Any
    rescale: bool


class Run:
    """The state of one call to `fit`. With a `loader`, `data` holds only its first examples."""

    def __init__(
        self,
        model: torch.nn.Module,
        loss: Any,
        data: Data,
        held_out: Data | None,
        settings: Settings,
        resumes: bool,
        loader: Loader | None,
    ) -> None:
        batch_size, seed = settings.batch_size, settings.seed
        self.model, self.loss, self.data, self.held_out = model, loss, data, held_out
        self.loader = loader
        self.history = History()
        self.best_weights: dict[str, torch.Tensor] | None = None
        self.given_weights: dict[str, torch.Tensor] | None = None
        self._batch_size, self._seed = batch_size, seed
        self._judge: Judge | None = None
        self._probe: Data | None = None
        if isinstance(loss, Loss) and held_out is not None and held_out.targets is not None:
            self._judge = Judge(loss.oracle, held_out.targets, held_out.known)

        outputs: list[torch.nn.Parameter] = []
        unit = factor = 1.0
        model.eval()
        _seed(seed)
        if data.targets is not None:
            unit = spread(data.targets)
            self._probe = data.take(torch.randperm(len(data))[:_PROBE])
        if (probe := self._probe) is None or not settings.rescale:
            with torch.no_grad():
                model(data.features[:batch_size])  # Lazy layers get their shapes.
        else:
            assert probe.targets is not None
            targets = probe.targets.to(probe.features.device)
            outputs, factor = suit_output_layer(
                model, probe.features, targets, not resumes, self._decides_better
            )
        for part in loss.modules() if isinstance(loss, Loss) else ():
            if isinstance(part, Unit):
                part.fix(unit)
        self.settings = dict(vars(settings))
        if settings.optimizer is None:
            self.optimizer = adam(model, outputs, factor, settings.lr, settings.weight_decay, unit)
        else:
            self.optimizer = own_optimizer(model, settings.optimizer)
            self.settings["optimizer"] = type(self.optimizer).__name__
        self.average = Average(model) if settings.average else None

    @cached_property
    def identity(self) -> dict[str, Any]:
        return checkpoints.identity(self)

    def _decides_better(self, these: torch.Tensor, those: torch.Tensor) -> bool:
        """Whether the loss aims at decisions, and `these` predictions make clearly better ones."""
        loss, probe = self.loss, self._probe
        if not isinstance(loss, Loss) or isinstance(loss, TwoStage) or probe is None:
            return False
        try:
            judge = Judge(loss.oracle, probe.targets, probe.known)
            gains = judge.achieved(those) - judge.achieved(these)
        except ValueError:  # The target moves constraints, or there is no decision.
            return False
        return bool(gains.mean() > 2 * gains.std() / math.sqrt(len(gains)))

    def _value(self, data: Data, keys: torch.Tensor | None) -> torch.Tensor:
        predicted = self.model(data.features)
        if not isinstance(self.loss, Loss):
            return self.loss(predicted, data.targets)
        given = {"decisions": data.decisions, "optima": data.optima}
        return self.loss(predicted, data.targets, **given, keys=keys, known=data.known)

    def _batches(self, data: Data) -> list[torch.Tensor]:
        batches = list(torch.randperm(len(data)).split(self._batch_size))
        if len(batches[-1]) == 1 and any(isinstance(m, _BatchNorm) for m in self.model.modules()):
            batches[-2:] = [torch.cat(batches[-2:])]  # One example has no statistics.
        return batches

    def _examples(self) -> Iterator[tuple[Data, torch.Tensor | None]]:
        """Return an epoch's batches, each with its rows in the data if those are known."""
        if self.loader:
            return ((batch, None) for batch in self.loader)
        return ((self.data.take(rows), rows) for rows in self._batches(self.data))

    def _step(self, batch: Data, rows: torch.Tensor | None) -> float:
        """Take one step, and return the loss before it."""
        numbers = []

        def evaluate() -> Any:  # Some optimizers call it several times.
            try:
                value = self._value(batch, rows)
            except SolveError as error:
                index, status, what = error.args
                if rows is None:
                    raise SolveError(index, status, f"{what}, in a DataLoader's batch") from None
                raise SolveError(int(rows[index]), status, what) from None
            value = value.mean() if value.ndim else value
            numbers.append(value.item())
            if math.isnan(numbers[-1]):
                raise ValueError(f"the loss is NaN in epoch {len(self.history)}")
            self.optimizer.zero_grad()
            value.backward()
            return value

        self.optimizer.step(evaluate)
        if self.average:
            self.average.update()
        return numbers[0]

    def _judged_weights(self) -> Any:
        """Return a context in which the model has the weights that it would end with."""
        return self.average.applied() if self.average else nullcontext()

    def epoch(self) -> None:
        """Train on every example once, then validate."""
        # Seeding each epoch afresh leaves no random state for a checkpoint to hold.
        _seed(self._seed, len(self.history))
        for module in (self.model, self.loss):
            if isinstance(module, torch.nn.Module):
                module.train()
        total, count, summed = 0.0, 0, getattr(self.loss, "reduction", None) == "sum"
        for batch, rows in self._examples():
            total += self._step(batch, rows) * (1 if summed else len(batch))
            count += len(batch)
        if not count:
            raise ValueError("the DataLoader ran dry: it must give its examples in every epoch")
        self.history.append(total / count)
        if self.held_out is not None:
            with self._judged_weights():
                try:
                    self.history.validation.append(self._validation_score(self.held_out))
                except SolveError as error:
                    index, status, what = error.args
                    raise SolveError(index, status, f"{what}, in the validation data") from None
                self._keep_if_best()

    @torch.no_grad()
    def _validation_score(self, data: Data) -> float:
        if self._judge is None:
            return self._mean_loss(data)
        return float(self._judge.regret(self.model.eval()(data.features)).mean())

    @torch.no_grad()
    def _mean_loss(self, data: Data) -> float:
        self.model.eval()
        if not isinstance(self.loss, Loss):
            return float(self._value(data, None).mean())
        state = copy.deepcopy(self.loss.state_dict())
        try:
            return float(self._value(data, None).mean())
        finally:
            self.loss.load_state_dict(state)  # A pool must not keep held-out decisions.

    @torch.no_grad()
    def _training_score(self) -> float:
        """Score some examples: by their decisions if the loss solves for those anyway."""
        loss, probe = self.loss, self._probe
        solves = isinstance(loss, DecisionLoss | PerturbationGradient)
        if probe is not None and (solves or getattr(loss, "surrogate", False)):
            predicted = self.model.eval()(probe.features)
            return float(Judge(loss.oracle, probe.targets, probe.known).achieved(predicted).mean())
        _seed(self._seed)  # The same examples and noise each time.
        some = probe or self.data.take(torch.randperm(len(self.data))[:_PROBE])
        return sum(self._mean_loss(some.take(rows)) * len(rows) for rows in self._batches(some))

    def judge_on_training_data(self) -> None:
        """Score the latest epoch by its decisions on some examples, if they have true values."""
        if self._probe is not None:
            with self._judged_weights():
                self.history.training[len(self.history) - 1] = _or_worst(self._training_score)
                self._keep_if_best()

    def end_with_the_best(self) -> None:
        """Load the best epoch's weights, or those that were given if they score better still."""
        model, history, held_out = self.model, self.history, self.held_out
        if self.best_weights is not None:
            model.load_state_dict(self.best_weights)
        if self.given_weights is None:
            return
        score = partial(self._validation_score, held_out) if held_out else self._training_score
        scores = history.validation or list(history.training.values())
        best = np.fmin(scores, np.inf).min() if scores else _or_worst(score)
        trained = self.best_weights or copy.deepcopy(model.state_dict())
        model.load_state_dict(self.given_weights)
        try:
            history.kept_start = bool(_or_worst(score) < best)
        finally:
            if not history.kept_start:
                model.load_state_dict(trained)

    def _keep_if_best(self) -> None:
        if self.history.best_epoch == len(self.history) - 1:
            self.best_weights = copy.deepcopy(self.model.state_dict())

    def out_of(self, patience: int | None) -> bool:
        """Whether the best epoch lies `patience` or more behind."""
        best = self.history.best_epoch
        if patience is None or best is None:
            return False
        return len(self.history) - 1 - best >= max(patience, 1)


def _or_worst(score: Callable[[], float]) -> float:
    """Return a score, which is infinite for predictions that are invalid or have no decision."""
    try:
        return float(np.fmin(score(), np.inf))
    except ValueError:
        return math.inf


def _own_random_state() -> Any:
    cuda = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return torch.random.fork_rng(devices=cuda)


def _seed(*numbers: int) -> None:
    seed = int(np.random.SeedSequence(numbers).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(seed)


def _split(data: Data, share: float | None) -> tuple[Data, Data | None]:
    if share is None:
        return data, None
    kept = len(data) - round(share * len(data))
    if not 0 < kept < len(data):
        raise ValueError(f"validation={share} must leave examples on both sides, of {len(data)}")
    return data.take(torch.arange(kept)), data.take(torch.arange(kept, len(data)))


def _squared_error(predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.mse_loss(predicted, true.to(predicted))


@contextmanager
def modes_kept(*modules: Any) -> Any:
    """Put modules back in training or evaluation mode afterwards."""
    parts = [part for m in modules if isinstance(m, torch.nn.Module) for part in m.modules()]
    modes = [part.training for part in parts]
    try:
        yield
    finally:
        for part, mode in zip(parts, modes, strict=True):
            part.training = mode
