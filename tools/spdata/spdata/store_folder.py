"""The folder that a store goes to: its lock, and the swap of an old store for a new."""

import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

MANIFEST = "manifest.json"


def is_store(folder: Path) -> bool:
    """Whether all that the folder holds is spdata's, and so may be replaced."""
    return (folder / MANIFEST).exists() and all(
        entry.name in (MANIFEST, "tokenizer") or entry.match("shard-*.safetensors")
        for entry in folder.iterdir()
    )


def check_destination(name: str) -> None:
    folder = Path(name)
    if folder.exists() and not (
        folder.is_dir() and (is_store(folder) or not any(folder.iterdir()))
    ):
        raise InputError(f"{name}: exists and is not a token store. Name a new folder.")


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """The lock's file is beside the folder, since the folder is replaced."""
    path = folder.with_name(f".{folder.name}.lock")
    while True:
        # NFS locks only a file that is open for writing.
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"{folder}: another run is writing to it") from None
            except OSError as error:
                print(
                    f"spdata: note: {folder} cannot be locked ({error.strerror}), so "
                    "nothing keeps another run out of it",
                    file=sys.stderr,
                )
            # The last holder may have removed the file since it was opened.
            if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


@contextmanager
def make_draft(folder: Path) -> Iterator[Path]:
    """An empty folder to build the store in. No other run writes that meanwhile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{folder.name}.partial-"
    with lock_folder(folder):
        # What a killed run has left.
        for path in folder.parent.iterdir():
            if path.name.startswith(prefix):
                shutil.rmtree(path, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=prefix, dir=folder.parent) as scratch:
            draft = Path(scratch, "new")
            draft.mkdir()
            yield draft


def publish(draft: Path, folder: Path) -> None:
    """An older store stays unless the draft takes its place."""
    check_destination(str(folder))
    older = draft.with_name("old")
    try:
        with suppress(FileNotFoundError):
            folder.rename(older)
        draft.rename(folder)
    finally:
        if older.exists() and not folder.exists():
            older.rename(folder)
