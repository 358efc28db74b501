"""The strings plugin is not part of Secateur's distribution, so its folder goes on the path."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[3] / "plugins" / "strings"))
