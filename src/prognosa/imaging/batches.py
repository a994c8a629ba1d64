"""Doing one job on every row of a manifest, where one bad image does not end the batch."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from prognosa.cohort.modality import ImageFile
from prognosa.imaging.problems import about, unusable
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import UNUSABLE, Note, option, private
from prognosa.support.parallel import parallel_map
from prognosa.support.wording import counted

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
LONGEST_STEM = 80
PATIENTS_NAMED = 20


class SetupError(InputError):
    """A fault that every image would meet, so it ends the batch."""


@dataclass(frozen=True)
class Attempt(Generic[Result]):
    result: Result | None
    problem: Note | None = None
    notes: tuple[str, ...] = ()


def require_files(file: ImageFile) -> None:
    for path in filter(None, (file.image, file.mask)):
        if not path.exists():
            raise unusable(path, " does not exist. Paths start from the manifest's folder.")


def attempt(work: Callable[[Item, list[str]], Result], item: Item) -> Attempt[Result]:
    """`work` takes a row, or a patient's rows, and a list for its notes."""
    notes: list[str] = []
    try:
        if isinstance(item, ImageFile):
            require_files(item)
        return Attempt(work(item, notes), None, tuple(dict.fromkeys(notes)))
    except InputError as error:
        if isinstance(error, SetupError) or isinstance(error.__cause__, ModuleNotFoundError):
            raise
        first, *others = error.problems
        return Attempt(None, Note(first, *(part for other in others for part in (" ", other))))
    except MemoryError:
        advice = "There is not enough memory for this image. Crop it, give a point in the lesion, or use "
        return Attempt(None, Note(advice, option("jobs", 1), "."))
    except (PermissionError, IsADirectoryError, FileNotFoundError) as error:
        return Attempt(None, about(Path(error.filename or ""), f" cannot be read: {error.strerror}."))


def attempt_all(
    work: Callable[[Item, list[str]], Result],
    rows: Sequence[tuple[str, Item]],
    description: str,
    notes: list[Note] | None = None,
    modality: str | None = None,
    large: bool = False,
) -> Iterator[Attempt[Result]]:
    """In order. At the end, what was found is added to `notes`.

    Without `notes` it is logged, or refused if no row worked. `large` is as in `parallel_map`.
    """
    problems, noted = [], []
    attempts = parallel_map(partial(attempt, work), [item for _, item in rows], description, large=large)
    for (patient, _), each in zip(rows, attempts, strict=True):
        problems += [] if each.problem is None else [(patient, each.problem)]
        noted += [(patient, Note(note)) for note in each.notes]
        yield each
    found = [*grouped(problems, modality, lost=True), *grouped(noted, modality, lost=False)]
    if notes is not None:
        notes += found
    elif len(problems) == len(rows):
        raise InputError(*found)
    else:
        for note in found:
            log.warning("%s", note)


def grouped(found: Iterable[tuple[str, Note]], modality: str | None, lost: bool) -> Iterator[Note]:
    """One note for the patients who share a cause. It names the first one's file, and none in a report."""
    causes: dict[str, dict[str, Note]] = defaultdict(dict)
    for patient, note in found:
        causes[note.worded("report")].setdefault(patient, note)
    for cause, shared in causes.items():
        (first, note), many = next(iter(shared.items())), len(shared) > 1
        word = "patient" if modality else "Patient"
        who = private(
            f"{word}{'s' * many} {listing(shared, PATIENTS_NAMED)}", counted(len(shared), "patient")
        )
        caution = (
            f"{modality} was not used: {cause}" if lost else note.caution and f"{modality}: {note.caution}"
        )
        yield Note(
            *([f"{modality} of "] if modality else []),
            who,
            " is treated as missing" * (lost and modality is not None),
            private(f". For {first}: ", ": ") if len(set(shared.values())) > 1 else ": ",
            note,
            kind=UNUSABLE if lost else note.kind or "image",
            modality=modality,
            patients=shared,
            caution=caution if modality else "",
        )


def file_stems(patients: Sequence[str]) -> list[str]:
    """A safe and distinct file name for each row, even where letter case is ignored.

    >>> file_stems(["../a", "b", "B"])
    ['_a', 'b', 'B.2']
    """
    seen: Counter[str] = Counter()
    stems = []
    for patient in patients:
        stem = re.sub(r"[^\w-]+|^-", "_", patient, flags=re.ASCII)[:LONGEST_STEM]
        seen[stem.lower()] += 1
        stems.append(stem if seen[stem.lower()] == 1 else f"{stem}.{seen[stem.lower()]}")
    return stems
