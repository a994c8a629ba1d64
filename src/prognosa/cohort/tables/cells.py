"""Text as people type it: spaces, letter case, and codes for a missing value."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from prognosa.cohort.tables.column import distinct
from prognosa.support.output import unguarded

MISSING = frozenset(
    {
        "",
        ".",
        "?",
        "--",
        "---",
        "na",
        "n/a",
        "n.a.",
        "<na>",
        "nan",
        "nat",
        "null",
        "missing",
        "unknown",
        "unk",
    }
    | {"not available", "not applicable", "not reported", "not evaluated", "not assessed", "not recorded"}
    | {"[not available]", "[not applicable]", "[not reported]", "[not evaluated]", "[unknown]"}
    | {"blank(s)", "not collected", "not released"}
    | {"[discrepancy]", "[pending]", "[completed]", "[redacted]"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
# These say that someone looked and could not tell, which an empty cell does not.
UNKNOWN = frozenset({"?", "unk", "unknown", "[unknown]"})
# Among words these can be real answers (no treatment, a negative stain); among numbers they cannot.
MISSING_AMONG_NUMBERS = frozenset({"-", "\N{EN DASH}", "\N{EM DASH}", "none", "nd", "n.d."})

_INVISIBLE = dict.fromkeys(map(ord, "\0\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}"))
_BETWEEN_WORDS = re.compile(r"[\s_.]+")
_POSITIVE = re.compile(r"pos(itive)?|y(es)?|present|detected|mut(ant|ated)?", re.IGNORECASE)
_NEGATIVE = re.compile(r"neg|n$|no\b|absent|wt$|wild")
_WHOLE = re.compile(r"(-?)0*(\d+?)(?:\.0*)?")
_ENSEMBL_VERSION = re.compile(r"(?<![a-z0-9])(ens[a-z]*[gtp]\d{11})[._]\d+", re.IGNORECASE)


class Label(str):
    """A value label from SPSS, Stata or SAS, which remembers the `code` that the file stores for it."""

    code: str


def without_version(name: str) -> str:
    """An Ensembl identifier names the same gene in every release, whatever its version.

    >>> without_version("ENSG00000141510.17"), without_version("ENSG00000002586.20_PAR_Y")
    ('ENSG00000141510', 'ENSG00000002586_PAR_Y')
    """
    return name if len(name) < 17 else _ENSEMBL_VERSION.sub(r"\1", name)


def tidy(cell: str) -> str:
    """One space between words, none around them, and no apostrophe that only guarded a formula.

    >>> tidy("  Stage\N{NO-BREAK SPACE} II "), tidy("'=x")
    ('Stage II', '=x')
    """
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFKC", cell).translate(_INVISIBLE).replace("\N{MINUS SIGN}", "-")
    elif " " not in cell and "'" not in cell:
        return cell
    return unguarded(" ".join(cell.split()))


def is_missing(tidied: str) -> bool:
    return tidied.lower() in MISSING


def column_key(name: str) -> str:
    """What two spellings of one column's name share.

    >>> column_key("T Stage") == column_key("t_stage") == column_key("T.stage")
    True
    """
    key = without_version(name).casefold()
    return key if key.isalnum() else _BETWEEN_WORDS.sub("_", tidy(key).replace("-", "_")).strip("_")


def value_key(tidied: str) -> str:
    """What two spellings of one category or code share.

    >>> value_key("Dead."), value_key("1.0"), value_key("TRUE")
    ('dead', '1', '1')
    """
    key = tidied.casefold().rstrip(".")
    if whole := _WHOLE.fullmatch(key):
        return whole[1] + whole[2]
    return {"true": "1", "false": "0"}.get(key, key)


def cell_text(value: object) -> str:
    """A typed cell, as from a workbook or JSON, in writing that no decimal convention can misread.

    >>> cell_text(7.0), cell_text(1.234), cell_text(None)
    ('7', '1.2340', '')
    """
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        text = str(value).removesuffix(".0").replace("nan", "")
        return text + "0" * (text[-4:-3] == "." and text[-3:].isdigit())
    return "" if value is None else str(value)


def as_texts(column: Sequence[str] | np.ndarray) -> Sequence[str]:
    return [cell_text(value) for value in column.tolist()] if isinstance(column, np.ndarray) else column


def objects(items: Iterable[object], count: int) -> np.ndarray:
    return np.fromiter(items, dtype=object, count=count)


def tidied(cells: Sequence[str]) -> list[str]:
    written, codes = distinct(cells)
    return objects(map(tidy, written), len(written))[codes].tolist()  # type: ignore[no-any-return]


def categories(cells: Sequence[str]) -> np.ndarray:
    """Tidied text with None for a blank. Spellings of one value all become its commonest spelling."""
    written, codes = distinct(cells)
    texts, counts = list(map(tidy, written)), np.bincount(codes).tolist()
    # A dash stands for "no entry" unless it is the opposite of a plus, or of the only other value.
    words = {text for text in texts if not is_missing(text)}
    if "-" in words and "+" not in "".join(words):
        others = {"pos" if _POSITIVE.fullmatch(text) else value_key(text) for text in words - {"-"}}
        if len(others) > 1 or any(map(_NEGATIVE.match, others)):
            words.discard("-")
    commonest: dict[str, str] = {}
    spelling = {
        text: commonest.setdefault(value_key(text), text)
        for _, text in sorted(zip(map(int.__neg__, counts), texts, strict=True))
        if text in words
    }
    return objects(map(spelling.get, texts), len(texts))[codes]  # type: ignore[no-any-return]
