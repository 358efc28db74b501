"""MkDocs hooks that bring the pages outside docs/ into the site, and keep their links right."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: MkDocsConfig) -> None:
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("plugins/*/README.md")):
        place = re.sub(r"^README", "index", page.relative_to(ROOT).as_posix())
        files.append(File.generated(config, place, abs_src_path=str(page)))


def on_page_markdown(markdown: str, **_: object) -> str:
    """In the site, docs/ and the repository's root are one folder."""
    markdown = markdown.replace("../core/secateur/hookspecs.py)", "reference/hooks.md)")
    markdown = re.sub(r"\]\(((?:\.\./)*)docs/", r"](\1", markdown)
    markdown = re.sub(r"\]\(((?:\.\./)*)\.\./(plugins/|CHANGELOG)", r"](\1\2", markdown)
    return markdown.replace("](README.md)", "](index.md)")
