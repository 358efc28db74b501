import datetime

import numpy as np
import pytest

from secateur.forecasts.columns import Column

SPELLINGS = [
    *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M+02:00", "%Y/%m/%d", "%d.%m.%Y"),
    *("%d/%m/%Y %H:%M", "%m/%d/%y", "%m/%d/%Y %I:%M:%S %p", "%d-%b-%y", "%B %d, %Y", "%d %b %Y"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_read_as_strptime_reads_them(spelling):
    minutes = np.random.default_rng(0).integers(0, 2 * 10**7, 200).tolist()
    start = datetime.datetime(1990, 1, 1)
    cells = [(start + datetime.timedelta(minutes=m)).strftime(spelling) for m in minutes]
    column = Column.infer("", [*cells, "", "N/A"])
    for cell in cells:
        since = datetime.datetime.strptime(cell, spelling) - datetime.datetime(1970, 1, 1)
        assert column.read(cell) * 86400 == pytest.approx(since.total_seconds(), abs=1e-3)
    with pytest.raises(ValueError, match=r"is not a .*date"):
        column.read("31/31/2024")


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2,5", "", "oops"], "number"),
        (["12%", "7%"], "number"),
        ([True, "no", None], "number"),
        (["NO", "NO", "SE"], "category"),
        (["A1", "B2", "3"], "category"),
        (["1.250.000", "2.000.000"], "number"),
    ],
)
def test_a_column_is_of_the_kind_that_most_of_its_cells_are(cells, kind):
    assert Column.infer("", cells).kind == kind
