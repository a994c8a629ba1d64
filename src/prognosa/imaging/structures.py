"""Which of a mask's values or named structures is the tumour."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from prognosa.imaging.problems import unusable
from prognosa.support.errors import listing, suggestion
from prognosa.support.notes import Note, Phrase, private

TUMOUR_NAME = re.compile(r"gtv|tumou?r|neoplasm", re.IGNORECASE)
LESION = re.compile(
    r"gtv|tumou?r|neoplas|lesion|nodul|mass|cancer|[a-z]{3}oma|adeno|sclc|primary|target|metasta"
    r"|\b(ca|mets?|scc|hcc|rcc|gbm|gg[on]|spn)\b"
)
ORGAN = re.compile(
    r"lung|lobe|\b(r[uml]l|l[ul]l|bod(y|ies))\b|external|outline|skin|chest ?wall|heart|liver|spleen|kidney|"
    r"esophag|trachea|bronch|spinal|\bcord|bone|brain|bladder|rectum|stomach|pancreas|aorta|couch"
)
# Planning volumes, margins, nodes, and a lung less its tumour, even if they are named after the tumour.
BESIDE_TUMOUR = re.compile(
    r"[pci]tv|prv|gtv ?\+ ?\d|\+ ?[\d.]+ ?[cm]m|(?<!no )margin|\bbed\b|gtv ?(l?n|nod(e|es|al))\b"
    r"|lungs?( [lr]t?)? ?(-|minus|excl\w*|sub|without|no) ?gtv"
)
ASK = Note(
    " Say which is the tumour ",
    Phrase('in a "structure" column of the manifest.', page='as its structure, under "More options".'),
)
ABSENT_VALUE = "absent_mask_value"


class Structure(NamedTuple):
    """`coded` is what the file's code says that it is."""

    name: str
    number: int
    coded: str = ""

    @property
    def is_no_tumour(self) -> bool:
        """
        >>> [Structure(name, 1).is_no_tumour for name in ("LungL", "PTV_60Gy", "Lung nodule", "Segment_1")]
        [True, True, False, False]
        """
        words = re.sub(r"_|(?<=[a-z])(?=\d)", " ", f"{self.name}, {self.coded}".casefold())
        return bool(BESIDE_TUMOUR.search(words) or (ORGAN.search(words) and not LESION.search(words)))


def _number(wanted: str) -> int | None:
    """A spreadsheet may have made 2 into 2.0."""
    return int(float(wanted)) if re.fullmatch(r"\d{1,15}(\.0*)?", wanted.strip()) else None


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def choose_structure(held: Sequence[Structure], wanted: str | None, path: Path, notes: list[str]) -> int:
    """The position of the one asked for by name or number, the only one, or the only one named like a tumour.

    Names are private, since people type patients' names into them.
    """
    names = [each.name.strip() for each in held]
    if wanted is not None:
        matches = [at for at, name in enumerate(names) if name.casefold() == wanted.strip().casefold()]
        matches = matches or [at for at, each in enumerate(held) if each.number == _number(wanted)]
        if not matches:
            told = f' "{wanted}". {suggestion(wanted, names)}'
            raise unusable(path, " has no structure", private(told, " of the name asked for."))
    elif len(names) == 1:
        if held[0].is_no_tumour:
            told = f' only "{names[0]}", which is not named or coded like a tumour.'
            raise unusable(
                path, " holds", private(told, " an organ or a planning volume, and no tumour."), ASK
            )
        return 0
    else:
        matches = [
            at for at, name in enumerate(names) if TUMOUR_NAME.match(name) and not held[at].is_no_tumour
        ]
    if len(matches) != 1:
        shown = (
            f"{name} (number {each.number})" if names.count(name) > 1 else name
            for name, each in zip(names, held, strict=True)
        )
        raise unusable(
            path, f" holds {len(names)} structures", private(f": {listing(shown, most=20)}"), ".", ASK
        )
    if wanted is None:
        taken = private(f'"{names[matches[0]]}"', "the one named like a tumour")
        notes.append(Note(f"Of the {len(names)} structures in the mask, ", taken, " is taken as the tumour."))
    return matches[0]


def tumour_in(labels: np.ndarray, wanted: str | None, path: Path) -> np.ndarray:
    """Where a label image holds the value asked for, or its sole non-zero value.

    Such an image names no structure, so a name is found only if it is the file's own.
    """
    if labels.dtype.kind == "f":
        labels = np.nan_to_num(labels.round(4), nan=0)  # SPM writes NaN for the background.
    found = labels != 0
    values = labels[found]
    if wanted is not None and (number := _number(wanted)) is not None:
        if (chosen := labels == number).any() or not values.size:
            return chosen
        raise unusable(path, f" has no value {number}, only {_listed(values)}.", ASK, kind=ABSENT_VALUE)
    if wanted is not None and _letters(wanted) != _letters(path.name.split(".")[0]).removeprefix("mask"):
        raise unusable(
            path,
            " names no structures, so it has no ",
            private(f'"{wanted}"', "structure of the name asked for"),
            f'. It holds {_listed(values)}. Give a value as the "structure", or leave that blank.',
        )
    if values.size and values.min() != values.max():
        raise unusable(path, f" holds several values besides 0: {_listed(values)}.", ASK)
    return found


def _listed(values: np.ndarray) -> str:
    return listing(f"{value:g}" for value in np.unique(values)) or "only 0"
