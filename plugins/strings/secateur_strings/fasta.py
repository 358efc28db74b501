"""Reading one sequence from a FASTA file."""

from pathlib import Path

from secateur.loading import open_bytes
from secateur.messages import choices


def read_fasta(path: Path, record: str | None) -> str:
    """Return the sequence whose header starts with the word `record`, or else the only one."""
    with open_bytes(path) as file:
        text = file.read().decode("utf-8-sig", errors="replace")
    before, *entries = "\n".join(["", *text.splitlines()]).split("\n>")
    if before.strip() or not entries:
        raise ValueError(f"{path} is not a FASTA file: it must start with a line '>NAME'")
    names = [(entry.partition("\n")[0].split() or [""])[0] for entry in entries]
    found = [entry for name, entry in zip(names, entries, strict=True) if record in (None, name)]
    if len(found) != 1:
        named = "" if record is None else f" called {record!r}"
        raise ValueError(
            f"{path} has {len(found)} records{named}; name one with record=: "
            + choices(record or "", names)
        )
    sequence = "".join(found[0].partition("\n")[2].split())
    if not (sequence.isascii() and sequence.replace("-", "").replace("*", "").isalpha()):
        raise ValueError(f"{path}: a sequence must be one or more letters, with - and * allowed")
    return sequence
