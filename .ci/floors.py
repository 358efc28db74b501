"""Write pip constraints that pin each dependency in pyproject.toml to its lowest version."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
groups = [project["dependencies"], *project["optional-dependencies"].values()]
# PyPI has an old torch only as a CUDA build of several gigabytes, so tox.ini's pin stays.
needs = [need for group in groups for need in group if not need.startswith(("secateur[", "torch>"))]
if unbounded := [need for need in needs if ">=" not in need]:
    sys.exit(f"pyproject.toml gives no lowest version for {', '.join(unbounded)}")
Path(sys.argv[1]).write_text("".join(need.replace(">=", "==", 1) + "\n" for need in needs))
