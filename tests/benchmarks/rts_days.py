"""Unit commitment of the 73 RTS-GMLC units, over 48 hours from each of pglib-uc's twelve days.

Starts cost what a hot one does, and the state before the first hour only says what is on.
"""

import gzip
import json

import numpy as np
from mip_streams import stream_of_tables
from scipy import sparse

from support import DATA

INF = np.inf


def rts_days(gap):
    paths = sorted(DATA.glob("power/pglib_uc/rts_gmlc*.json.gz"))
    days = [json.loads(gzip.decompress(path.read_bytes())) for path in paths]
    hours, units = days[0]["time_periods"], days[0]["thermal_generators"].values()
    matrices, outputs, reserves, *limits = zip(*(unit_block(u, hours) for u in units), strict=True)
    cost, lower, upper, row_lower, row_upper, integer = map(np.concatenate, limits)
    shared = sparse.vstack([sparse.hstack(outputs), sparse.hstack(reserves)])
    A = sparse.block_array(
        [[sparse.block_diag(matrices), None], [shared, sparse.eye_array(2 * hours, hours)]],
        format="csr",
    )

    def renewable(day, end):
        return np.sum([g[f"power_output_{end}"] for g in day["renewable_generators"].values()], 0)

    fields = {
        "cost": np.pad(cost, (0, hours)),
        "lower": [np.r_[lower, renewable(day, "minimum")] for day in days],
        "upper": [np.r_[upper, renewable(day, "maximum")] for day in days],
        "row_lower": [np.r_[row_lower, day["demand"], day["reserves"]] for day in days],
        "row_upper": [np.r_[row_upper, day["demand"], [INF] * hours] for day in days],
    }
    return stream_of_tables(A, fields, np.pad(integer, (0, hours)), gap)


def unit_block(unit, hours):
    """Return one unit's rows, output and reserve, then its costs, limits and integrality."""
    mw, paid = np.array([(p["mw"], p["cost"]) for p in unit["piecewise_production"]]).T
    kinds, now, zero = 3 + len(mw), np.eye(hours), np.zeros(hours)
    on, start, stop, reserve, *segments = np.eye(kinds * hours).reshape(kinds, hours, -1)
    above, earlier = sum(segments), np.eye(hours, k=-1)

    def last(count):
        return np.tri(hours) - np.tri(hours, k=-count)

    initial = now[0] * unit["unit_on_t0"]
    room, cold = mw[-1] - mw[0], max(mw[-1] - unit["ramp_startup_limit"], 0)
    rows = [
        ((now - earlier) @ on - start + stop, initial, initial),
        (last(unit["time_up_minimum"]) @ start - on, -INF, 0),
        (last(unit["time_down_minimum"]) @ stop + on, -INF, 1),
        (above + reserve - room * on + cold * start, -INF, 0),
        (((now - earlier) @ above + reserve)[1:], -INF, unit["ramp_up_limit"]),
        (((earlier - now) @ above)[1:], -INF, unit["ramp_down_limit"]),
        *((part - width * on, -INF, 0) for part, width in zip(segments, np.diff(mw), strict=True)),
    ]
    prices = paid[0], unit["startup"][0]["cost"], 0, 0, *(np.diff(paid) / np.diff(mw))
    whole = np.arange(kinds).repeat(hours) < 3
    return (
        sparse.csr_array(np.vstack([block for block, _, _ in rows])),
        sparse.csr_array(mw[0] * on + above),
        sparse.csr_array(reserve),
        np.repeat(prices, hours),
        np.pad(zero + unit["must_run"], (0, (kinds - 1) * hours)),
        np.where(whole, 1.0, INF),
        *(np.concatenate([np.zeros(len(row[0])) + row[end] for row in rows]) for end in (1, 2)),
        whole,
    )
