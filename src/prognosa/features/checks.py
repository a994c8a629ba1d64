"""Refusing new patients' values that would give a wrong forecast. `cautions` has the milder cases."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from prognosa.cohort.modality import Modality
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.numbers import parse_number
from prognosa.features.categories import Category, count_texts
from prognosa.features.cautions import MOST_NAMED, WIDE, row_note, span
from prognosa.features.preprocessor import Preprocessor
from prognosa.features.scales import chance_of, off_scale, off_scale_cells
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, Phrase, private
from prognosa.support.wording import counted

CELLS_NAMED = 5
FEWEST_UNREAD = 3
# Another hospital has other values in these, rightly.
_LOCAL = re.compile(
    r"^(study_)?site(_id)?$|cent(er|re)|hospital|(^|_)inst|batch|scanner|surgeon|country|^study|cohort"
)


def _if_right(modality: Modality, column: str) -> Phrase:
    return Phrase(f' If it is right, set allow = ["{column}"] in the modality "{modality.name}".', page="")


def _cell_problems(
    trained: Preprocessor,
    modality: Modality,
    values: np.ndarray,
    ids: np.ndarray,
    judged: np.ndarray,
) -> Iterator[Note]:
    ranges = trained.ranges
    assert ranges is not None
    for at, _, impossible, beyond in ranges.departures(values):
        if not judged[at]:
            continue
        name, known = trained.numbers.columns[at], span(ranges.low[at], ranges.high[at])
        # Slips that the training data had too are blanks, as they were there.
        impossible = impossible[~ranges.slipped[(values[impossible, at] > ranges.ceiling[at]) * 1, at]]
        odd = off_scale_cells(trained.numbers, ranges, at, values[beyond, at]) & (len(judged) <= MOST_NAMED)
        for rows, why, kind in (
            (impossible, "is impossible", "impossible_value"),
            (beyond[odd], "is on a different scale", "other_scale"),
        ):
            for row in rows[:CELLS_NAMED]:
                patient = ids[modality.rows[row]]
                more = len(rows) - CELLS_NAMED if row == rows[:CELLS_NAMED][-1] else 0
                yield Note(
                    modality.source or trained.name,
                    private(f", patient {patient}"),
                    f", {name}: {values[row, at]:.6g} {why}; training had {known}. Correct it or leave it "
                    "blank." + f" The same goes for {counted(more, 'more patient')}." * (more > 0),
                    _if_right(modality, name) if kind == "other_scale" else "",
                    kind=kind,
                    modality=trained.name,
                    column=name,
                    patients=[patient],
                )


def number_problems(trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
    """Columns in other units or codes, and then cells that cannot be."""
    names, ranges = trained.numbers.columns, trained.ranges
    if ranges is None or not names or not len(modality.rows):
        return []
    values = trained.raw_numbers(modality, ids)
    judged = np.ones(len(names), dtype=bool)
    if allowed := set(map(column_key, modality.allow)):
        judged = np.array([column_key(name) not in allowed for name in names])
    uncoded = ranges.cleaned(values, impossible=False)
    off = off_scale(trained.numbers, ranges, uncoded) & judged
    filled = (~np.isnan(uncoded[:100])).sum(axis=0)
    # Among hundreds of columns, a few patients are extreme in some. Other units would move many.
    if len(names) > WIDE and off.sum() < 0.1 * np.count_nonzero(filled):
        off &= filled >= (10 if len(names) > MOST_NAMED else 3)
    patient = private(f", patient {ids[modality.rows[0]]}") if len(values) == 1 else ""
    first, last = trained.numbers.quantiles[[0, -1]]
    problems: list[str] = [
        Note(
            modality.source or trained.name,
            patient,
            f", {names[at]} is on a different scale from the training data: "
            f"it is {span(*np.nanquantile(uncoded[:, at], (0.01, 0.99)))} here, against "
            f"{span(first[at], last[at])} for 98% in training. Convert it to the training data's units or "
            "codes, or leave the column out.",
            _if_right(modality, names[at]),
            kind="other_scale",
            modality=trained.name,
            column=names[at],
        )
        for at in np.flatnonzero(off)
    ]
    return [*problems, *_cell_problems(trained, modality, values, ids, judged & ~off)]


def _unseen(category: Category, counts: Counter[str]) -> list[str]:
    known = (*category.levels, "x", "-")
    return [text for text in counts if category.level_of(text) not in known and not category.is_code(text)]


def _holds_numbers(category: Category, counts: Counter[str], unseen: list[str]) -> bool:
    """Whether numbers stand where the model learned words, as sizes for classes, or 1 and 2 for a sex."""
    numbers = [text for text in unseen if parse_number(text) is not None]
    if category.scheme:  # A 9 among stages is only a blank.
        return len(numbers) > len(counts) / 2 and not set(numbers) <= {"9", "88", "99", "999"}
    return bool(numbers) and all(parse_number(level) is None for level in category.levels)


def _written_otherwise(category: Category, counts: Counter[str], unseen: list[str]) -> bool:
    """Whether far more values are unknown than the rare categories of training explain."""
    unread, total = sum(counts[text] for text in unseen), counts.total()
    if unread < FEWEST_UNREAD:
        return False
    # With one of two values unread, the model cannot tell the patients apart at all.
    least = 0.2 if len(category.levels) == len(counts) == 2 else 0.5
    rare = category.unseen_share + 0.02
    return unread > (least + rare / 2) * total and float(chance_of(unread, total, rare)) < 1e-4


def category_problems(trained: Preprocessor, modality: Modality) -> list[str]:
    """Columns that are there, but would be blank for most patients."""
    allowed, problems = set(map(column_key, modality.allow)), list[str]()
    for category, cells in zip(trained.categories, trained.category_cells(modality.table), strict=True):
        counts, key = count_texts(cells), column_key(category.column)
        if not (unseen := _unseen(category, counts)) or key in allowed or _LOCAL.search(key):
            continue
        if (numbers := _holds_numbers(category, counts, unseen)) or _written_otherwise(
            category, counts, unseen
        ):
            quoted = listing((f'"{text}"' for text in unseen), 4)
            problems.append(
                Note(
                    f"{modality.source or trained.name}, {category.column} holds {quoted}, which the model "
                    f"cannot read. It knows {listing(category.spellings, most=12)}. Write the values as in "
                    "training, or leave the column out.",
                    kind="unreadable_column" if numbers else "new_categories",
                    modality=trained.name,
                    column=category.column,
                )
            )
    return problems


def review_columns(trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
    """Refuses what is on another scale, impossible or unreadable."""
    if problems := number_problems(trained, modality, ids) + category_problems(trained, modality):
        raise InputError(*problems)
    return []


def review_measurements(trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
    """Our own measurements cannot be in other units, so those far from training's only get a caution."""
    values = trained.raw_numbers(modality, ids)
    first, last = trained.numbers.quantiles[[0, -1]]
    width = np.where(last > first, last - first, np.inf)
    far = (values < first - width) | (values > last + width)
    if not far.any():
        return []
    names = listing((trained.numbers.columns[at] for at in np.flatnonzero(far.any(axis=0))), 3)
    finding, patients = "some measurements are far outside the training range", ids[modality.rows]
    return [row_note(trained.name, finding, patients[far.any(axis=1)], "beyond_range", more=f" See {names}.")]
