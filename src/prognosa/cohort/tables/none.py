"""The word None among numbers: to Python it is a blank, and to a person who counts nodes it is zero."""

import re
from collections.abc import Sequence

import numpy as np

from prognosa.cohort.tables.cells import cell_text, column_key, objects, tidy
from prognosa.cohort.tables.column import Column, distinct, plain_numbers

NONE = "None"
NONE_ADVICE = '"None" could mean 0 or unknown. Write 0 for none, and leave an unknown value blank.'
_NEVER_ZERO = re.compile(r"(^|_)(age|grade|stage|size|diameter)(_|$)")
_COUNTED = re.compile(r"node|pack|cigar|metasta|lesion|cycle|dose|(^|_)(n|no|num|number|mets)(_|$)")


def is_none(cell: str) -> bool:
    return tidy(cell).lower() == "none"


def none_rows(column: Column, values: np.ndarray) -> Sequence[int]:
    """Where a column that was read as `values` says None."""
    if isinstance(column, np.ndarray) or plain_numbers(column) is not None or not np.isnan(values).any():
        return []
    written, codes = distinct(column)
    said = np.array(["non" in cell.lower() and is_none(cell) for cell in written], bool)
    return np.flatnonzero(said[codes]).tolist()  # type: ignore[no-any-return]


def lacks_its_zero(name: str, values: np.ndarray) -> bool:
    """Whether these look like amounts that could be zero, and none is.

    >>> lacks_its_zero("x", np.array([1, 1, 2, 5, np.nan])), lacks_its_zero("age", np.array([50, 61, np.nan]))
    (True, False)
    """
    found, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if not len(found) or found[0] <= 0 or _NEVER_ZERO.search(column_key(name)):
        return False
    falls_from_one = len(found) > 2 and found[counts.argmax()] == 1
    often_none = found[0] <= 5 and np.isnan(values).mean() > 0.25
    return bool(_COUNTED.search(column_key(name)) or falls_from_one or often_none)


def with_nones(values: np.ndarray, rows: Sequence[int]) -> np.ndarray:
    """As text, for a model to judge: it may have learned None as a level, or zero as a usual value."""
    cells = objects((cell_text(value) or None for value in values.tolist()), len(values))
    cells[rows] = NONE
    return cells
