"""Saving a run of `fit` after an epoch, and carrying on from there."""

import hashlib
import os
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ... import archive
from ..engine.tensors import as_bytes, to_array
from ..loss import Loss
from .stacking import Stacked

if TYPE_CHECKING:
    from .loop import Run

_KIND = "checkpoint"
#: What runs had whose files do not state these settings.
_UNSTATED = {"weight_decay": 0.0, "average": False, "optimizer": None, "rescale": True}


def save(path: str | os.PathLike[str], run: "Run") -> None:
    """Write the model, the optimizer, the loss's own state and the history."""
    optimizer = run.optimizer.state_dict()
    if not all(torch.is_tensor(v) for state in optimizer["state"].values() for v in state.values()):
        raise ValueError(f"a checkpoint cannot hold the state of {type(run.optimizer).__name__}")
    groups = {
        "model": run.model.state_dict(),
        "average": run.average.state_dict() if run.average else {},
        "best": run.best_weights or {},
        "start": run.given_weights or {},
        "loss": run.loss.state_dict() if isinstance(run.loss, torch.nn.Module) else {},
        **{f"optimizer{index}": state for index, state in optimizer["state"].items()},
    }
    arrays = {
        f"{group}/{name}": (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(
            force=True
        )
        for group, tensors in groups.items()
        for name, tensor in tensors.items()
    }
    arrays |= {
        "history/loss": np.array(run.history),
        "history/validation": np.array(run.history.validation),
        "history/training": np.array(list(run.history.training.items())),
    }
    rates = [group["lr"] for group in optimizer["param_groups"]]
    decays = [group.get("weight_decay") for group in optimizer["param_groups"]]
    header: dict[str, Any] = {"run": run.identity, "settings": _settings(run.loss)}
    header |= {"rates": rates, "decays": decays}
    archive.write(path, _KIND, header, arrays)


def restore(path: str | os.PathLike[str], run: "Run") -> None:
    """Continue from a checkpoint, or raise a ValueError that says why it is another run's."""
    header, arrays = archive.read(path, _KIND)
    for aspect, value in run.identity.items():
        if header.get("run", {}).get(aspect, _UNSTATED.get(aspect)) != value:
            raise ValueError(f"{path} is the checkpoint of a run with another {aspect}")
    for name, value in _settings(run.loss).items():
        # A setting that a later release added does not outdate a file.
        if (saved := header.get("settings", {}).get(name, value)) != value:
            argument = f"{name}={saved!r}" if name != "criterion" else "that criterion"
            owner = run.loss if name in vars(run.loss) else getattr(run.loss, "layer", run.loss)
            raise ValueError(
                f"{path} is the checkpoint of a run with {name}={saved}, not {value}: "
                f"to resume it, pass {argument} to {_name(owner)}"
            )
    groups: dict[str, dict[str, torch.Tensor]] = {"model": {}, "best": {}, "loss": {}}
    for key, array in arrays.items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = torch.tensor(array)
    try:
        optimizer = run.optimizer.state_dict()
        for group, rate in zip(optimizer["param_groups"], header["rates"], strict=True):
            group["lr"] = rate
        for group, decay in zip(optimizer["param_groups"], header.get("decays", ()), strict=False):
            group["weight_decay"] = decay
        optimizer["state"] = {
            int(group.removeprefix("optimizer")): state
            for group, state in groups.items()
            if group.startswith("optimizer")
        }
        run.optimizer.load_state_dict(optimizer)
        run.model.load_state_dict(groups["model"])
        if run.average:
            run.average.load_state_dict(groups["average"])
        if isinstance(run.loss, torch.nn.Module):
            run.loss.load_state_dict(groups["loss"])
        run.history[:] = groups["history"]["loss"].tolist()
        run.history.validation = groups["history"]["validation"].tolist()
        judged = groups["history"].get("training", torch.empty(0)).tolist()
        run.history.training = {int(epoch): score for epoch, score in judged}
    except (KeyError, RuntimeError, ValueError) as error:
        raise ValueError(f"{path} does not fit this run: {error}") from None
    run.best_weights, run.given_weights = groups["best"] or None, groups.get("start")


def identity(run: "Run") -> dict[str, Any]:
    """Describe what two runs must share for one to continue the other."""
    digest = hashlib.sha256()
    if run.loader:  # Its examples may differ from one pass to the next.
        digest.update(f"a loader of {run.loader.size}".encode())
    for data in filter(None, () if run.loader else (run.data, run.held_out)):
        known = [(data.shared | data.varying)[name] for name in sorted(data.known)]
        for part in (data.features, data.targets, data.decisions):
            digest.update(b"-" if part is None else to_array("data", part).tobytes())
        digest.update(b"" if data.optima is None else to_array("optima", data.optima).tobytes())
        digest.update(b"".join(map(as_bytes, known)))
    for part in run.model.features if isinstance(run.model, Stacked) else ():
        digest.update(
            to_array("data", part.to_dense()).tobytes() if torch.is_tensor(part) else b"-"
        )
    loss = run.loss
    first_stage = loss.oracle.first_stage if isinstance(loss, Loss) else None
    return {
        "first_stage": None if first_stage is None else first_stage.nonzero()[0].tolist(),
        "problem": archive.fingerprint(loss.oracle.problem) if isinstance(loss, Loss) else None,
        "loss": _name(getattr(loss, "layer", loss)),
        "model": {
            name: list(tensor.shape)
            for name, tensor in run.model.state_dict().items()
            if not name.endswith("unit._extra_state")  # A layer's, which older files lack.
        },
        "data set": digest.hexdigest(),
        "set of known parameters": sorted(run.data.known),
        **run.settings,
    }


def _settings(loss: Any) -> dict[str, Any]:
    """Return the target of one of our losses, and its public attributes that are plain values."""
    if not isinstance(loss, Loss):
        return {}
    settings: dict[str, Any] = {"target": loss.oracle.target}
    for module in loss.modules():
        for name, value in vars(module).items():
            if name[0] != "_" and name != "training" and isinstance(value, Real | str | None):
                settings[name] = value.item() if isinstance(value, np.generic) else value
            elif name == "gamma":  # One for each variable.
                settings[name] = value.tolist()
    if (criterion := getattr(loss, "criterion", None)) is not None:
        settings["criterion"] = _name(criterion)
    return settings


def _name(loss: Any) -> str:
    return getattr(loss, "__name__", type(loss).__name__)
