"""What weakens one patient's forecast, found while their values are coded."""

from collections.abc import Sequence

import numpy as np

from prognosa.features.categories import Category, count_texts, distinct_texts, same_value
from prognosa.features.ranges import Ranges
from prognosa.support.errors import listing
from prognosa.support.notes import Note, private
from prognosa.support.wording import counted

# Among this many columns, most patients are a little beyond some range.
WIDE = 50
MOST_NAMED = 200
FEWEST_SHARING = 10
FEWEST_COLUMNS = 8


def span(low: float, high: float) -> str:
    return f"{low + 0:.4g}" if low == high else f"{low + 0:.4g} to {high + 0:.4g}"


def row_note(
    modality: str, finding: str, patients: np.ndarray, kind: str, column: str | None = None, more: str = ""
) -> Note:
    """A finding that is told once, and also goes into each of these patients' rows."""
    return Note(
        f"{modality}: {finding}, for ",
        private(listing(patients, 4), counted(len(patients), "patient")),
        f".{more}",
        kind=kind,
        modality=modality,
        column=column,
        patients=patients,
        caution=f"{finding}." if column else f"{modality}: {finding}.",
    )


def range_notes(
    modality: str, columns: Sequence[str], ranges: Ranges, values: np.ndarray, patients: np.ndarray
) -> list[str]:
    """Values that were read as blank, and those beyond the training range."""
    notes: list[str] = []
    strays = np.zeros(len(values), dtype=int)
    for at, coded, impossible, beyond in ranges.departures(values):
        name, low, high = columns[at], ranges.low[at], ranges.high[at]
        strays[beyond] += 1
        if len(columns) > WIDE:
            past = np.maximum(low - values[beyond, at], values[beyond, at] - high)
            beyond = beyond[(past > (high - low) / 10) & (len(columns) <= MOST_NAMED)]
        for rows, finding, kind in (
            (coded, f"{name} holds a code for a missing value, and is read as blank", "missing_code"),
            (impossible, f"{name} is impossible, and is read as blank", "impossible_value"),
            (beyond, f"{name} is beyond the training range of {span(low, high)}", "beyond_range"),
        ):
            if len(rows):
                notes.append(row_note(modality, finding, patients[rows], kind, name))
    if len(columns) <= WIDE:
        # One tiny training value can stretch the range down to where centimetres pass for millimetres.
        amounts = (ranges.low >= 0) & (ranges.sizes[-1] < 40 * ranges.sizes[0])
        least = np.where(amounts, ranges.sizes[0] / 2, 0)
        tiny = (values < least) & (values > 0) & (values >= ranges.low)
        for at in np.flatnonzero(tiny.any(axis=0)).tolist():
            finding = f"{columns[at]} is far below nearly all training values"
            notes.append(row_note(modality, finding, patients[tiny[:, at]], "beyond_range", columns[at]))
    elif (many := strays > (~np.isnan(values)).sum(axis=1) / 10).any():
        finding = "over a tenth of the values are beyond their training range"
        notes.append(row_note(modality, finding, patients[many], "beyond_range"))
    return notes


def gap_notes(
    modality: str, noun: str, columns: int, absent: list[str], blank: np.ndarray | None, patients: np.ndarray
) -> list[str]:
    """Columns that the file lacks; or else, the patients for whom nearly all are blank."""
    if absent:
        lack = f"{modality} lacks {len(absent):,} of the model's {counted(columns, noun)}: {listing(absent)}."
        matters = columns <= MOST_NAMED or len(absent) > columns / 20
        return [
            Note(lack, kind="absent_column", modality=modality, patients=patients, caution=lack * matters)
        ]
    if blank is None or columns < FEWEST_COLUMNS:
        return []
    share = blank.mean(axis=1)
    sparse, finding = (share > 0.75) & (share < 1), "over three quarters of the values are blank"
    return [row_note(modality, finding, patients[sparse], "poor_coverage")] if sparse.any() else []


def shared_value(cells: np.ndarray) -> str | None:
    """The one value that all these training patients have, if they are enough for it to identify nobody."""
    counts = count_texts(cells)
    return next(iter(counts)) if len(counts) == 1 and counts.total() >= FEWEST_SHARING else None


def other_value_notes(
    modality: str, column: str, shared: str, cells: np.ndarray, patients: np.ndarray
) -> list[str]:
    """A model of women, or of stage I, does not read that column, but is no model of other patients."""
    positions, texts = distinct_texts(cells)
    rows = np.isin(positions, [at for at, text in enumerate(texts) if not same_value(column, text, shared)])
    finding = f"{column} was {shared} in every training patient, and is not here"
    return [row_note(modality, finding, patients[rows], "other_population", column)] if rows.any() else []


def unseen_note(
    modality: str, category: Category, cells: np.ndarray, unseen: list[str], patients: np.ndarray
) -> Note:
    positions, texts = distinct_texts(cells)
    rows = np.isin(positions, np.flatnonzero(np.isin(texts, unseen)))
    return Note(
        f"{modality}, {category.column}: ",
        private(listing(f'"{text}"' for text in unseen), counted(len(unseen), "value")),
        " was not learned in training and is treated as missing. "
        f"Known values: {listing(category.spellings, most=12)}.",
        kind="unseen_category",
        modality=modality,
        column=category.column,
        patients=patients[rows],
        caution=f"{category.column} has a value that the model never learned, and is read as blank.",
    )
