"""Train on patrols in western Los Angeles, then send them in the east, and to more zones."""

import freeways
import numpy as np
import study
from study_mipaal import Trainer, both_intervals, gains, patrols

#: The hidden units of each model.
MODELS = {"Linear": 0, "Network": 16}


def main():
    options = study.arguments(__doc__)
    west, east = freeways.los_angeles(options.data).halves()
    places = {"West, 6 zones": (west, 6), **{f"East, {n} zones": (east, n) for n in (6, 12, 20)}}
    panels = {}
    for kind, hidden in MODELS.items():
        trainer, regrets = Trainer(["RootLP", "MIPaaL"]), {place: {} for place in places}
        for seed in range(2 if options.quick else 5):
            tasks = {
                place: patrols(region, seed, hidden, zones, tests=24 // zones)
                for place, (region, zones) in places.items()
            }
            if options.quick:
                tasks = {place: task.shrunk() for place, task in tasks.items()}
            for name, model in trainer.train(tasks["West, 6 zones"], seed).items():
                for place, task in tasks.items():
                    regrets[place].setdefault(name, []).append(task.regrets(model))
        columns = [
            {name: study.interval(np.mean(runs, 1), 1) for name, runs in own.items()}
            | {name: both_intervals(gain) for name, gain in gains(own).items()}
            for own in regrets.values()
        ]
        study.table(
            f"{kind}: test regret in percent. Rates and gammas: {trainer.chosen}",
            [kind, *places],
            [[name, *(column[name] for column in columns)] for name in columns[0]],
        )
        panels[kind] = {
            f"{place}: over {name}": np.subtract(own[name], own["MIPaaL"]).mean(0)
            for name in ("RootLP", "TwoStage")
            for place, own in regrets.items()
        }
    study.bars(options.out / "transfer.png", panels, "MIPaaL's gain (points)")


if __name__ == "__main__":
    main()
