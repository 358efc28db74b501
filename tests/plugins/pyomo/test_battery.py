import re
import runpy
from pathlib import Path

import pytest

from pyomo_models import reference
from support import DATA, needs_data

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "battery.py"


@pytest.mark.parametrize("folder", [[], pytest.param([str(DATA)], marks=needs_data)])
def test_the_example_trades_and_learns(folder, capsys):
    pytest.importorskip("torch")
    example = runpy.run_path(str(EXAMPLE))
    example["main"]([*folder, "--quick"])
    output = capsys.readouterr().out
    drop_in, loaded = re.findall(r"([\d.]+) a day", output)
    assert drop_in == loaded
    _, spo = map(float, re.findall(r"forgoes ([\d.]+)%", output))
    assert 0 < spo < 60  # A battery that stays idle forgoes 100%.

    day = (example["irish_days"](DATA) if folder else example["generated_days"]())[1][7]
    model = example["battery"]()
    model.price.store_values(dict(enumerate(day)))
    assert example["trade_daily"]([day]) == pytest.approx([reference(model).profit()])
