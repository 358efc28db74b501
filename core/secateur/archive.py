"""The files that hold what was learned: a JSON header and NumPy arrays, in a plain zip file."""

import io
import json
import os
import secrets
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from .arrays import Array
from .problems.identity import fingerprint

__all__ = ["FORMAT", "blaming", "fingerprint", "read", "replacing", "write"]

#: The newest format. A kind of file moves to a new one when older releases could not read it.
FORMAT = 2
_HEADER = "secateur.json"
_PLAIN_DTYPES = "biufcSU"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Lend a file to write, which takes the place of `path` only once it is whole."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not an ordinary file")
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write(
    path: str | os.PathLike[str],
    kind: str,
    header: dict[str, Any],
    arrays: Mapping[str, Array],
    version: int = 1,
) -> None:
    """Write a file of this `kind`, such as "pruner". A crash leaves the old file as it was."""
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        envelope = {"format": version, "kind": kind, "header": header}
        archive.writestr(zipfile.ZipInfo(_HEADER), json.dumps(envelope))
        for name, value in arrays.items():
            array = np.asarray(value, order="C")
            if array.dtype.kind not in _PLAIN_DTYPES:
                raise ValueError(f"cannot save {name!r}: it holds {array.dtype}, not numbers")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


def read(path: str | os.PathLike[str], kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header and the arrays that `write` was given, or raise a ValueError."""
    with Path(path).expanduser().open("rb") as file:
        if not b"PK\x03\x04".startswith(file.read(4)):
            raise ValueError(f"{path} is not a {kind} file of Secateur's")
        with blaming(path):
            archive = zipfile.ZipFile(file)
        if _HEADER not in archive.namelist():
            raise ValueError(f"{path} is not a {kind} file of Secateur's, or is damaged")
        with blaming(path):
            # Nothing is compressed, so reading takes no more memory than the file has bytes.
            members = archive.infolist()
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("it has been compressed")
            if sum(member.compress_size for member in members) > os.fstat(file.fileno()).st_size:
                raise ValueError("it claims more bytes than it has")
            envelope = json.loads(archive.read(_HEADER))
            newer = envelope["format"] > FORMAT
        if newer:
            raise ValueError(
                f"{path} has a newer format (version {envelope['format']}) than this release "
                f"reads (version {FORMAT}): upgrade Secateur"
            )
        if envelope.get("kind") != kind:
            raise ValueError(f"{path} is a {envelope.get('kind')} file, not a {kind} file")
        with blaming(path):
            return dict(envelope["header"]), {
                name.removesuffix(".npy"): _array(archive.read(name))
                for name in archive.namelist()
                if name != _HEADER
            }


@contextmanager
def blaming(path: str | os.PathLike[str]) -> Iterator[None]:
    """Report whatever goes wrong in making sense of a file's contents as damage to it."""
    try:
        yield
    except Exception as error:  # The zip, JSON and NumPy readers each have many kinds.
        raise ValueError(f"{path} is truncated or damaged: {error}") from None


def _array(data: bytes) -> Array:
    """Read a .npy file without allocating on the word of its header."""
    stream = io.BytesIO(data)
    npy.read_magic(stream)
    shape, by_columns, dtype = npy.read_array_header_1_0(stream)
    if dtype.kind not in _PLAIN_DTYPES:
        raise ValueError(f"an array holds {dtype}, not numbers")
    array = np.frombuffer(data, dtype, offset=stream.tell())
    array = array.reshape(shape, order="F" if by_columns else "C")
    return array.astype(dtype.newbyteorder("="), order="C")
