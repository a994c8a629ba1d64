"""A table with a header, before any column has been given a type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import pandas as pd

from prognosa.cohort import limits
from prognosa.cohort.tables.amounts import Amounts, read_amounts
from prognosa.cohort.tables.cells import as_texts, categories, cell_text, column_key, tidy
from prognosa.cohort.tables.column import Column, plain_numbers, take
from prognosa.cohort.tables.none import lacks_its_zero, none_rows
from prognosa.cohort.tables.numbers import (
    Parsed,
    decimal_mark,
    has_decimal_comma,
    parse_numbers,
)
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notes import Note, Phrase


def which_sheet(finding: str, names: Sequence[str]) -> InputError:
    fix = Phrase(f'Name one beside the file, as in sheet = "{names[0]}".', page="Choose one.")
    return InputError(Note(f"{finding}: {listing(names)}. ", fix, kind="which_sheet", choices=names))


@dataclass(frozen=True)
class Sheet:
    """Each of `columns` is text as it was written, or a float array where the format had typed it.

    `lines` numbers each row as the user sees it, and `row_word` is what the user calls a row.
    """

    source: str
    header: list[str]
    columns: list[Column]
    lines: Sequence[int] | np.ndarray
    row_word: str = "line"
    decimal: str | None = None
    semicolons: bool = False

    @classmethod
    def from_rows(
        cls, source: str, header: list[str], rows: Iterable[tuple[int, list[str]]], row_word: str
    ) -> Sheet:
        filled = [(line, cells) for line, cells in rows if any(map(str.strip, cells))]
        limits.check_shape(source, len(filled), max((len(cells) for _, cells in filled), default=0))
        names_and_cells = list(zip_longest(header, *(cells for _, cells in filled), fillvalue=""))
        names = [tidy(column[0]) for column in names_and_cells]
        columns: list[Column] = [column[1:] for column in names_and_cells]
        return cls(source, names, columns, [line for line, _ in filled], row_word)

    @classmethod
    def from_frame(cls, source: str, frame: pd.DataFrame) -> Sheet:
        """The index is not read. Rows are numbered from 1."""
        columns: list[Column] = []
        for _, values in frame.items():
            # Whole numbers past 2**53 are identifiers, which a float would round.
            if values.dtype.kind in "fb" or (values.dtype.kind in "iu" and not (values > 2**53).any()):
                columns.append(values.to_numpy(dtype=float, na_value=np.nan))
            elif values.dtype.kind == "m":
                days = (values.dt.total_seconds() / 86_400).tolist()
                columns.append(["" if np.isnan(each) else f"{cell_text(each)} days" for each in days])
            else:
                columns.append(list(map(cell_text, np.where(values.isna(), None, values.astype(object)))))
        names = [tidy(cell_text(name)) for name in frame.columns]
        return cls(source, names, columns, range(1, len(frame) + 1), "row")

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(column_key(name), []).append(position)
        return positions

    @cached_property
    def none_is_blank(self) -> bool:
        """Whether None also stands where it cannot be a zero, as in a file that Python wrote."""
        for at, (name, column) in enumerate(zip(self.header, self.columns, strict=True)):
            values, unread = self.numbers_at(at)
            numeric = not unread and not np.isnan(values).all()
            if numeric and none_rows(column, values) and not lacks_its_zero(name, values):
                return True
        return False

    def has(self, name: str) -> bool:
        return column_key(name) in self._positions

    def position(self, name: str) -> int:
        """Where this column is, whatever its letter case and spacing."""
        found = self._positions.get(column_key(name))
        if not found:
            raise InputError(
                f'{self.source} has no column "{name}". {suggestion(name, filter(None, self.header))}'
            )
        found = [position for position in found if self.header[position] == name] or found
        if len(found) > 1 and len({tuple(as_texts(self.columns[position])) for position in found}) > 1:
            raise InputError(f'{self.source} has {len(found)} columns named "{name}". Rename or remove one.')
        return found[0]

    def cells(self, name: str) -> Sequence[str]:
        """A column as it was written."""
        return as_texts(self.columns[self.position(name)])

    def text(self, name: str) -> np.ndarray:
        """A column of categories, with None for a blank."""
        return categories(self.cells(name))

    def numbers(self, name: str) -> Parsed:
        return self.numbers_at(self.position(name))

    def numbers_at(self, position: int) -> Parsed:
        column = self.columns[position]
        if isinstance(column, np.ndarray):
            return Parsed(column)
        return parse_numbers(column, self.decimal_mark, semicolons=self.semicolons)

    def amounts(self, name: str) -> Amounts:
        """For a column in which `numbers` left cells unread."""
        return read_amounts(self.cells(name), self.decimal_mark, semicolons=self.semicolons)

    @cached_property
    def decimal_mark(self) -> str | None:
        if self.decimal:
            return self.decimal

        def start(columns: Iterable[Column]) -> str:
            return "\n".join("\n".join(c[:2000]) for c in columns if not isinstance(c, np.ndarray))

        if self.semicolons or has_decimal_comma(start(c for c in self.columns if plain_numbers(c) is None)):
            return decimal_mark(start(self.columns).replace(" ", "_"))
        return None

    def take(self, rows: Sequence[int] | np.ndarray) -> Sheet:
        rows = np.asarray(rows, dtype=int)
        columns = [take(column, rows) for column in self.columns]
        return replace(self, columns=columns, lines=np.asarray(self.lines)[rows])

    def where(self, row: int) -> str:
        return f"{self.source}, {self.row_word} {self.lines[row]}"
