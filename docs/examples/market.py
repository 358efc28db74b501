"""Monthly returns of listed shares, and the integer program that rebalances a portfolio of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import zscore

import secateur as sc

#: Months from which validation and testing start. Training takes all before them.
VALIDATION, TEST = "2018-07", "2019-04"
#: Features look back this many months.
HISTORY = 6
#: The S&P 500's eleven, and one for assets whose sector is not known.
SECTORS = 12


def rebalancing(count: int) -> sc.LinearProblem:
    """From equal holdings, double some assets and sell others, for the most return.

    The parameters are `returns`, and `traits`: the assets' risks, then each sector's members.
    """
    change = sparse.hstack([sparse.eye_array(count), -sparse.eye_array(count)])  # Doubled - sold.
    # The rows are the total change, the number of trades, and the change in each trait.
    A = np.vstack([change.sum(axis=0), np.ones(2 * count), np.zeros((1 + SECTORS, 2 * count))])
    lower = [0, 0, -np.inf] + [-count / 20] * SECTORS
    upper = [0, count // 2, 0] + [count / 20] * SECTORS
    plain = sc.LinearProblem(0, A, lower, upper, upper=1, integer=True, sense="max")
    rows, columns = np.indices(A.shape)[:, 2:].reshape(2, -1)
    per_trait = sparse.block_diag([change.T] * (1 + SECTORS))
    maps = {
        "cost": sc.AffineMap(np.zeros(2 * count), {"returns": change.T / count}),
        "offset": sc.AffineMap(np.zeros(1), {"returns": sparse.csr_array([[1 / count] * count])}),
        "entries": sc.AffineMap(np.zeros(len(rows)), {"traits": per_trait}),
    }
    returns, traits = np.zeros(count), np.zeros((1 + SECTORS) * count)
    parameters = sc.Parameter("returns", returns), sc.Parameter("traits", traits)
    return plain.with_parameters(parameters, maps, (rows, columns))


@dataclass
class Market:
    """Daily closes with a column for each asset, and the assets' sectors."""

    closes: pd.DataFrame
    sectors: pd.Series

    def split(self, count: int, seed: int) -> list["Market"]:
        """Return this many assets at random, and the others."""
        tickers = np.random.default_rng(seed).permutation(self.closes.columns)
        return [Market(self.closes[own], self.sectors[own]) for own in np.split(tickers, [count])]

    def examples(self, count: int, draws: tuple[int, int, int], seed: int) -> list[tuple]:
        """Return features, returns in percent and traits, for training, validation and testing.

        An example is one month of `count` random assets, and `draws` says how many each month
        gives. Features come from earlier months alone, and are standardised across the market.
        """
        months = self.closes.index.to_period("M")
        ends = self.closes.groupby(months).last()
        volatility = self.closes.pct_change().groupby(months).std()
        signals = [
            *(ends.pct_change(span) for span in (1, 3, HISTORY)),
            *(volatility.rolling(span).mean() for span in (1, HISTORY)),
            ends / self.closes.groupby(months).max().rolling(HISTORY).max(),
        ]
        features = zscore(np.stack(signals, axis=-1)[HISTORY:-1], axis=1)
        returns = 100 * ends.pct_change()[HISTORY + 1 :]
        risk = self.closes[self.closes.index < VALIDATION].pct_change().std().to_numpy()
        members = np.arange(SECTORS)[:, None] == self.sectors.factorize()[0]
        traits = np.vstack([risk / risk.mean(), members])

        starts = returns.index.searchsorted(pd.PeriodIndex([VALIDATION, TEST], freq="M"))
        random, splits = np.random.default_rng(seed), []
        for period, each in zip(np.split(np.arange(len(returns)), starts), draws, strict=True):
            month = period.repeat(each)[:, None]
            assets = np.array([random.permutation(len(risk))[:count] for _ in month])
            known = {"traits": np.hstack(traits[:, assets])}
            splits.append((features[month, assets], returns.to_numpy()[month, assets], known))
        return splits


def sp500(data: Path) -> Market:
    """Read the S&P 500. Assets whose sector is not known form one more sector."""
    closes = _closes(data / "portfolio" / "sp500_daily_2015_2020.csv.gz")
    sectors = pd.read_csv(data / "portfolio" / "sp500_2015_2020_sectors.csv", index_col="ticker")
    return Market(closes, sectors["sector"].reindex(closes.columns).fillna("unknown"))


def ftse100(data: Path) -> Market:
    """Read the FTSE 100 over the same months. It comes without sectors."""
    closes = _closes(data / "portfolio" / "ftse100_daily_2000_2023.csv.gz")
    return Market(closes, pd.Series("unknown", closes.columns))


def _closes(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, index_col="Date", parse_dates=True).ffill().loc["2015-01":"2020-08"]
