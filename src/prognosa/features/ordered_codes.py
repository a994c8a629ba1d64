"""Stage, T, N, M, grade and residual tumour, as clinicians write them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from prognosa.features.adverse import words_of

ROMAN = {"i": 1, "ii": 2, "iii": 3, "iv": 4}
# Without a telling column name, a value must carry its scheme's prefix.
PREFIXES = {
    "T": r"[ycpra]{0,2}t",
    "N": r"[ycpra]{0,2}n",
    "M": r"[ycpra]{0,2}m",
    "R": r"r",
    "stage": r"(?:figo |ajcc |pathologic |clinical )?stage",
    "grade": r"(?:who )?(?:grade|g)",
}
NAME_HINTS = {
    **{
        letter: rf"^[cp]?{lower}$|\b[cp]?{lower} ?(?:stage|category)|"
        rf"\b(?:stage|pathologic|clinical|path) p?{lower}\b"
        for letter, lower in zip("TNM", "tnm", strict=True)
    },
    "R": r"residual|resection|margin",
    "stage": r"\b[cp]?stage\b|\bfigo\b",
    "grade": r"\bgrad(?:e|ing)\b",
}
GRADE_WORDS = {"low": 1, "well": 1, "intermediate": 2, "moderate": 2, "high": 3, "poor": 3, "undiff": 4}
CODE = r"[ :_.]*(iv|i{1,3}(?!s)|[0-5](?!\d|\.0*[1-9])|is|a|x) ?(mi|[a-d])?[1-3]?(?:\b.*)?"
HIGHEST_CODE = 5
LEAST_SHARE_UNDERSTOOD = 0.7


class Code(NamedTuple):
    """`level` is the main step, such as 3 for IIIB. `rank` also orders the substeps. X has neither."""

    level: int | None
    rank: float | None


NOT_ASSESSED = Code(None, None)


@lru_cache(maxsize=4096)
def parse_code(scheme: str, text: str, bare: bool = True) -> Code | None:
    """Read one value, or give None. `bare` accepts it without the scheme's prefix.

    >>> parse_code("stage", "Stage IIIb") == parse_code("stage", "3B") == Code(3, 3.1)
    True
    """
    text = " ".join(text.casefold().split())
    if match := re.fullmatch(f"(?:{PREFIXES[scheme]}){'?' if bare else ''}{CODE}", text):
        main, substep = match.groups()
        if main == "x":
            return NOT_ASSESSED
        if main in ("is", "a"):
            return Code(0, 0.0) if scheme in ("T", "stage") and not substep else None
        level = ROMAN.get(main) or int(main)
        return Code(level, level + {"mi": -0.4, "a": -0.15, "b": 0.1, "c": 0.3, "d": 0.4, None: 0.0}[substep])
    if scheme == "grade" and bare:
        for word, level in GRADE_WORDS.items():
            if text.startswith(word):
                return Code(level, float(level))
    return None


@lru_cache(maxsize=32768)
def hinted_scheme(column: str) -> str | None:
    """The scheme that a column's name points to."""
    words = words_of(column)
    return next((scheme for scheme, hint in NAME_HINTS.items() if re.search(hint, words)), None)


def holds_codes(column: str, numbers: np.ndarray) -> bool:
    """Whether a numeric column is an ordered code, such as a stage written 1 to 4."""
    return bool(hinted_scheme(column) and np.isin(numbers[~np.isnan(numbers)], range(HIGHEST_CODE + 1)).all())


def find_scheme(column: str, counts: Mapping[str, int]) -> str | None:
    """The scheme in which most of a column's values are written, if any."""
    hinted, total = hinted_scheme(column), sum(counts.values())
    # R1, G2 and M1 also name regions, groups and machines, so those need the column's name too.
    for scheme in dict.fromkeys(filter(None, [hinted, "stage", "T", "N"])):
        codes = {text: parse_code(scheme, text, scheme == hinted) for text in counts}
        understood = sum(counts[text] for text, code in codes.items() if code)
        levels = {code.level for code in codes.values() if code} - {None}
        if understood >= LEAST_SHARE_UNDERSTOOD * total and len(levels) > 1:
            return scheme
    return None
