"""Numbers as people write them, with either decimal mark and with thousands separators."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prognosa.cohort.tables.cells import MISSING, MISSING_AMONG_NUMBERS, tidy
from prognosa.cohort.tables.column import Cells, distinct
from prognosa.support.notes import Note, Phrase

PLAIN = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?|inf|infinity)").fullmatch
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+(?:[{mark}]\d+)?")
    for mark, other in (".,", ",.")
}
# A number that shows the decimal mark, because that mark could not be separating thousands.
_SHOWS_MARK = {
    mark: re.compile(
        rf"(?<![^\s;|\"])[+-]?(?:\d*[{mark}](?:\d{{1,2}}|\d{{4,}})|(?:0|\d{{4,}})?[{mark}]\d{{3}}"
        rf"|\d{{1,3}}(?:[{other}]\d{{3}})+[{mark}]\d+|\d{{1,3}}(?:[{other}]\d{{3}}){{2,}})"
        r"(?:[eE][+-]?\d+)?(?![^\s;|\"])"
    )
    for mark, other in (".,", ",.")
}
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(MISSING | MISSING_AMONG_NUMBERS, math.nan)
# The usual spellings of a blank, which Arrow reads without us. None needs a closer look: it may be a zero.
_PLAIN_BLANKS = (MISSING | MISSING_AMONG_NUMBERS) - {"none"}
BLANKS = sorted({case(word) for word in _PLAIN_BLANKS for case in (str, str.upper, str.title)} | {"'--"})


class Parsed(NamedTuple):
    """`values` has NaN for a blank, and also for each cell listed in `unread`."""

    values: np.ndarray
    unread: frozenset[str] = frozenset()


def has_decimal_comma(text: str) -> bool:
    """Whether any comma could be part of a number: a quick test that spares most tables a closer look."""
    return "," in text and bool(re.search(r",\d", text))


def decimal_mark(text: str) -> str | None:
    """The decimal mark that the numbers in this text show, or None if they show neither or both.

    >>> decimal_mark("1,234 2,5"), decimal_mark("1,234 2.5"), decimal_mark("1,234")
    (',', '.', None)
    """
    shown = [mark for mark, pattern in _SHOWS_MARK.items() if mark in text and pattern.search(text)]
    return shown[0] if len(shown) == 1 else None


def is_ambiguous(cell: str) -> bool:
    """Whether this could be a thousand times larger or smaller, as 1,234 can."""
    return any(grouped.fullmatch(tidy(cell)) for grouped in _GROUPED.values())


def parse_number(cell: str, mark: str | None = None) -> float | None:
    """The number in a cell, NaN if it is blank, or None if it holds anything else.

    >>> parse_number("1.234,5", ","), parse_number("[Not Available]"), parse_number("1,234")
    (1234.5, nan, None)
    """
    if mark != "," and PLAIN(cell):
        return float(cell)
    text = tidy(cell).lower()
    if text in _WORDS:
        return _WORDS[text]
    if mark is None and "," in text:
        mark = decimal_mark(text)
        if mark is None:
            return None
    mark = mark or "."
    if _GROUPED[mark].fullmatch(text):
        text = re.sub(rf"[^\d{mark}+-]", "", text)
    if mark == ",":
        text = text.replace(",", ".")
    return float(text) if PLAIN(text) else None


def cast_numbers(text: pa.ChunkedArray, mark: str | None = None) -> np.ndarray | None:
    """The numbers, if every cell is a plain number or a usual blank."""
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    # A cast is slow to fail, so a few cells go first.
    for part in (text[:200], text) if len(text) > 1000 else (text,):
        blank = pc.is_in(part, _arrow_blanks())
        try:
            filled = pc.if_else(blank, "nan", part) if pc.any(blank).as_py() else part
            numbers = filled.cast(pa.float64())
        except pa.ArrowInvalid:
            return None
    return np.require(numbers.to_numpy(), requirements="W")


@cache
def _arrow_blanks() -> pa.Array:
    return pa.array(BLANKS)


def parse_numbers(cells: Sequence[str], mark: str | None = None, *, semicolons: bool = False) -> Parsed:
    """`mark` is the decimal mark of the table around these cells. What they show themselves comes first.

    `semicolons` between cells suggest a country where 1.250 is over a thousand, unless a number settles it.
    """
    doubtful = semicolons and mark is None
    if isinstance(cells, Cells) and not doubtful:
        if cells.numbers is not None and mark != ",":
            return Parsed(cells.numbers)
        if not cells.repeats and (plain := cast_numbers(cells.arrow, mark)) is not None:
            return Parsed(plain)
    written, codes = distinct(cells)
    joined = "\n".join(written)
    if has_decimal_comma(joined) or mark == ",":
        own = decimal_mark(joined)
        mark = own or (None if _SHOWS_MARK[","].search(joined) else mark)
    doubtful = doubtful and mark is None and "." in joined and decimal_mark(joined) is None
    numbers = [
        None if doubtful and "." in cell and is_ambiguous(cell) else parse_number(cell, mark)
        for cell in written
    ]
    unread = frozenset(cell for cell, number in zip(written, numbers, strict=True) if number is None)
    return Parsed(np.array(numbers, dtype=float)[codes], unread)


def number_advice(cell: str) -> str:
    """Why a cell was not read as a number, and the fix."""
    if is_ambiguous(cell):
        return Note(
            f'in "{tidy(cell)}" the mark could start the decimals or separate thousands. ',
            Phrase('Set decimal = "," or decimal = "." beside the file\'s name, or retype', page="Retype"),
            " the number.",
        )
    return f'"{tidy(cell)[:60]}" is not a number. Leave only the number in the cell, or empty it.'
