"""Write a folder with a small working backend, ready to install, test and edit."""

import argparse
import importlib.util
import re
from importlib.resources import files
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

from ..dispatch.registry import installed
from ..dispatch.validation import HOOKS_VERSION

#: Each template, and where it goes.
_FILES = {
    "pyproject": "pyproject.toml",
    "readme": "README.md",
    "backend": "$module/__init__.py",
    "test": "tests/test_$module.py",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help="the folder to write, and the name that `backend=` will take")


def run(options: argparse.Namespace) -> None:
    name = options.name
    if not re.fullmatch(r"[A-Za-z]([A-Za-z0-9_-]{0,62}[A-Za-z0-9])?", name):
        raise ValueError(
            f"{name!r} cannot name a plugin: use up to 64 letters, digits, - and _, "
            "with a letter first and a letter or digit last"
        )
    module = "secateur_" + name.lower().replace("-", "_")
    if name in installed().names() or importlib.util.find_spec(module):
        raise ValueError(f"a plugin called {name!r} is installed already: choose another name")
    folder = Path(name)
    if folder.exists() or folder.is_symlink():
        raise ValueError(f"{folder} exists already: choose another name, or another directory")

    words = {"name": name, "module": module, "hooks_version": HOOKS_VERSION}
    with TemporaryDirectory(dir=".") as scratch:  # So that no half-written folder is left.
        draft = Path(scratch, name)
        for template, place in _FILES.items():
            text = (files(__package__) / "template" / f"{template}.txt").read_text("utf-8")
            path = draft / Template(place).substitute(words)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(text).substitute(words), encoding="utf-8")
        draft.rename(folder)
    print(
        f"Wrote {name}/. Its backend is {name}/{module}/__init__.py. Next:\n\n"
        f"  pip install --editable ./{name}\n  secateur check-plugin {name}"
    )
