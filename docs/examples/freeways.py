"""Delays on Los Angeles freeways, and the integer program that sends patrols to them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import secateur as sc

#: Detectors in a zone.
ZONE = 5
#: Quarter hours in a day, those in which patrols are planned, and how many ahead.
DAY, PLANNED, AHEAD = 96, np.arange(24, 80), 2
#: The days of the week's data that train, validate and test. Days 2 and 3 are a weekend.
DAYS = (0, 1), (4,), (5, 6)
#: The speeds that standardise the features.
USUAL, SPREAD = 50, 20


def patrols(zones: int, charge: float = 2) -> sc.LinearProblem:
    """Send as many patrols as there are zones, for the most `delay` less a charge per zone used.

    One row for each zone ties its patrols to its charge. That makes the relaxation weak: there a
    lone patrol pays only a fifth of the charge.
    """
    sites, eye = zones * ZONE, np.eye(zones)
    A = np.block([[eye.repeat(ZONE, axis=1), -ZONE * eye], [np.ones(sites), np.zeros(zones)]])
    charges, sides = np.r_[np.zeros(sites), np.full(zones, -charge)], [0] * zones + [zones]
    plain = sc.LinearProblem(charges, A, row_upper=sides, upper=1, integer=True, sense="max")
    cost = sc.AffineMap(charges, {"delay": sparse.eye_array(plain.size, sites)})
    return plain.with_parameters([sc.Parameter("delay", np.zeros(sites))], {"cost": cost})


@dataclass
class Region:
    """Speeds in miles an hour, as quarter hours x zones x detectors. Zones run west to east."""

    speeds: np.ndarray

    def halves(self) -> list["Region"]:
        """Return the western zones and the eastern ones."""
        return [*map(Region, np.array_split(self.speeds, 2, axis=1))]

    def examples(self, zones: int, draws: tuple[int, int, int], seed: int) -> list[tuple]:
        """Return features, delays and no known parameters, for training, validation and testing.

        An example is a quarter hour in some random zones, and `draws` says how many each gives.
        Features are the speeds now, a quarter of an hour ago and an hour ago.
        """
        random, splits = np.random.default_rng(seed), []
        for days, each in zip(DAYS, draws, strict=True):
            now = np.add.outer(DAY * np.array(days), PLANNED).repeat(each)[:, None]
            drawn = np.array([random.permutation(self.speeds.shape[1])[:zones] for _ in now])
            later, *seen = (
                self.speeds[now + shift, drawn].reshape(len(now), -1)
                for shift in (AHEAD, 0, -1, -4)
            )
            splits.append(((np.dstack(seen) - USUAL) / SPREAD, _delay(later), {}))
        return splits


def _delay(speeds: np.ndarray) -> np.ndarray:
    """Return the minutes lost a mile, against 60 miles an hour."""
    return np.maximum(60 / speeds - 1, 0)


def persistence(features: ArrayLike) -> np.ndarray:
    """The forecast that needs no training: delays stay as they are."""
    return _delay(USUAL + SPREAD * np.asarray(features)[..., 0])


def los_angeles(data: Path) -> Region:
    """Read a week of speeds. The westernmost free detector starts a zone with its nearest ones."""
    folder = data / "roads" / "la_speeds"
    speeds = np.loadtxt(folder / "los_speed.csv.gz", delimiter=",", skiprows=1)
    places = np.loadtxt(folder / "graph_sensor_locations.csv.gz", delimiter=",", skiprows=1)[:, 2:]
    free, zones = np.argsort(places[:, 1], kind="stable"), []
    while len(free) >= ZONE:
        distances = np.linalg.norm(places[free] - places[free[0]], axis=1)
        zones.append(free[np.argsort(distances, kind="stable")[:ZONE]])
        free = free[~np.isin(free, zones[-1])]
    return Region(speeds.reshape(-1, 3, len(places)).mean(axis=1)[:, zones])
