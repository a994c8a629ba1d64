"""What was read from each image, kept on disk by the image's content and the settings."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from prognosa.imaging.dicom import is_dicom, series_files
from prognosa.support.cache import cache_folder
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, Phrase, Reader
from prognosa.support.state import from_state, load_state, save_state, to_state

Kept = TypeVar("Kept")

# Raise this whenever a reading of the same image would change.
READING_FORMAT = 3
USUAL_GIGABYTES = 5.0


def digest_of(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def stamp_of(path: Path) -> list[object]:
    """Changes whenever the file does. For a file that takes longer to digest than to use."""
    status = path.stat()
    return [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def files_behind(path: Path, series: bool = True) -> list[Path]:
    """Every file that is read for this image. With `series`, one DICOM file stands for its neighbours too."""
    if path.is_dir():
        return series_files(path)
    if path.suffix.lower() == ".mrxs":
        return [path, *series_files(path.with_suffix(""))]
    return [path, *filter(is_dicom, series_files(path))] if series and is_dicom(path) else [path]


def key_of(settings: Any) -> str:
    """A digest of plain data, arrays included."""

    def of_array(array: np.ndarray) -> str:
        return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()

    return hashlib.sha256(
        json.dumps(to_state(settings), default=of_array, sort_keys=True).encode()
    ).hexdigest()


def _stored(note: Note) -> dict[str, Any]:
    words = {reader: note.worded(reader) for reader in get_args(Reader)}
    return {"words": words, "kind": note.kind, "caution": note.caution}


def cached(kind: type[Kept], settings: Any, read: Callable[[list[str]], Kept], notes: list[str]) -> Kept:
    """What `read` gives, and its notes.

    A damaged entry is made again, and a cache that cannot be written only costs time.
    """
    entry = cache_folder() / "images" / key_of([READING_FORMAT, settings])
    with suppress(InputError, OSError):
        state = load_state(entry, "reading", READING_FORMAT)
        with suppress(OSError):
            os.utime(entry)
        notes += [Note(Phrase(**each.pop("words")), **each) for each in state["notes"]]
        return from_state(kind, state["result"])
    found: list[str] = []
    result = read(found)
    notes += found
    with suppress(InputError, OSError):
        # Previews of patients' images are not for the machine's other users.
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        save_state(
            entry,
            "reading",
            READING_FORMAT,
            {"result": result, "notes": [_stored(Note(n)) for n in found]},
            working=True,
        )
    return result


def trim_cache(since: float) -> None:
    """If anything was added `since` that time, drop the entries longest unused until the rest fit."""
    try:
        room = 1e9 * float(os.environ.get("PROGNOSA_CACHE_GB") or USUAL_GIGABYTES)
    except ValueError:
        raise InputError("PROGNOSA_CACHE_GB must be a number of gigabytes, such as 5.") from None
    folder = cache_folder() / "images"
    with suppress(OSError):  # Another process may be trimming too.
        if folder.stat().st_mtime < since - 2:
            return
        for entry in sorted(folder.iterdir(), key=lambda entry: -entry.stat().st_mtime):
            room -= sum(file.stat().st_size for file in entry.iterdir())
            if room < 0:
                shutil.rmtree(entry)
