"""Train on portfolios of 30 S&P assets, then rebalance others, larger ones and another market's."""

import market
import numpy as np
import study
from study_mipaal import Trainer, both_intervals, portfolio

METHODS = ("MIPaaL", "RootLP", "TwoStage")
#: Training sees only this many of the S&P's assets.
HOME = 120


def main():
    options = study.arguments(__doc__)
    sp500, ftse100 = market.sp500(options.data), market.ftse100(options.data)
    sizes = (50,) if options.quick else (50, 100, 200, len(sp500.sectors) - HOME)
    trainer, scores = Trainer(["MIPaaL", "RootLP"], options.quick), {}
    for seed in range(2 if options.quick else 6):
        home, others = sp500.split(HOME, seed)
        tasks = {
            "same SP-30": portfolio(home, seed, tests=2),
            "other SP-30": portfolio(others, seed, tests=2),
            "FTSE-30": portfolio(ftse100, seed, tests=2),
            **{f"SP-{size}": portfolio(others, seed, size, tests=1) for size in sizes},
        }
        if options.quick:
            tasks = {place: task.shrunk() for place, task in tasks.items()}
        models = trainer.train(tasks["same SP-30"], seed)
        for place, task in tasks.items():
            found = {name: task.score(models[name]) for name in METHODS}
            found["Equal holdings"] = task.test[1].mean(1).reshape(-1, task.group).mean(1)
            for name, returns in found.items():
                scores.setdefault(place, {}).setdefault(name, []).append(returns)

    study.table(
        f"Return, % a month. Rates: {trainer.rates}",
        ["Assets", *METHODS, "Equal holdings"],
        [
            [place, *(study.interval(np.mean(returns, 1)) for returns in own.values())]
            for place, own in scores.items()
        ],
    )
    gains = {
        name: {place: np.subtract(own["MIPaaL"], own[name]) for place, own in scores.items()}
        for name in ("RootLP", "TwoStage", "Equal holdings")
    }
    study.table(
        "MIPaaL's gain, with its interval over runs (and over months)",
        ["Assets", *(f"Over {name}" for name in gains)],
        [[place, *(both_intervals(gain[place]) for gain in gains.values())] for place in scores],
    )
    panels = {
        f"MIPaaL minus {name}": {place: each.mean(0) for place, each in gain.items()}
        for name, gain in gains.items()
    }
    study.bars(options.out / "transfer.png", panels, "% a month")


if __name__ == "__main__":
    main()
