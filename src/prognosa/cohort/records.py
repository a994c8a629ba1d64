"""A cohort from plain dictionaries, as a web request has them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from prognosa.cohort.assembly import has_values
from prognosa.cohort.cohort import Cohort
from prognosa.cohort.columns import table_of
from prognosa.cohort.kinds import kind_of
from prognosa.cohort.modality import Modality, Table
from prognosa.cohort.tables.cells import categories, cell_text, is_missing, objects, tidy
from prognosa.cohort.tables.none import none_rows, with_nones
from prognosa.cohort.tables.numbers import parse_numbers
from prognosa.support.errors import InputError, suggestion

_PLAIN_TYPES = {float, int, bool, type(None)}


def _column(values: list[Any], where: str) -> np.ndarray:
    types = set(map(type, values))
    if not types <= _PLAIN_TYPES | {str}:
        raise InputError(f"{where} holds a list or an object. Give a number, text or null.")
    if str not in types:
        return np.array(values, dtype=float)
    cells = [value if type(value) is str else cell_text(value) for value in values]
    numbers, unread = parse_numbers(cells)
    if unread or (np.isnan(numbers).all() and not all(is_missing(tidy(cell)) for cell in cells)):
        return categories(cells)
    return with_nones(numbers, nones) if (nones := none_rows(cells, numbers)) else numbers


class Records:
    """One modality's records, by patient's position, laid out once as a flat list of cells."""

    def __init__(self, by_row: Mapping[int, Mapping[str, Any]]) -> None:
        self.rows = [row for row, record in by_row.items() if record]
        self._records = [by_row[row] for row in self.rows]
        layouts = dict.fromkeys(map(tuple, self._records))
        self.columns, self._alike = tuple(dict.fromkeys(chain.from_iterable(layouts))), len(layouts) == 1

    @cached_property
    def cells(self) -> list[Any]:
        cells: list[Any] = []
        for record in self._records:
            cells += record.values() if self._alike else map(record.get, self.columns)
        return cells

    @cached_property
    def types(self) -> set[type]:
        return set(map(type, self.cells))

    def by_column(self) -> Iterator[tuple[str, list[Any]]]:
        return ((name, self.cells[at :: len(self.columns)]) for at, name in enumerate(self.columns))

    def table(self, modality: str, verbatim: bool) -> Table:
        if self.types <= _PLAIN_TYPES and not verbatim:
            numbers = np.fromiter(self.cells, float, len(self.cells))
            return Table(self.columns, self.columns, numbers.reshape(len(self.rows), -1))
        columns = {
            name: objects((cell_text(cell).strip() or None for cell in cells), len(cells))
            if verbatim
            else _column(cells, f"{modality}, {name}")
            for name, cells in self.by_column()
        }
        return table_of(columns, len(self.rows))


def cohort_from_records(
    patients: Sequence[Mapping[str, Mapping[str, Any] | None]],
    kinds: Mapping[str, str],
    ids: Sequence[str] | None = None,
) -> Cohort:
    """Each patient is {modality: {column: value}}; `kinds` names the modalities that a model has.

    Cells are cleaned as a file's are. Patients keep their order, and without `ids` are numbered from 1.
    """
    for name in {name for patient in patients for name in patient} - set(kinds):
        raise InputError(f'There is no modality "{name}". {suggestion(name, kinds)}')
    given = {
        name: Records({row: each.get(name) or {} for row, each in enumerate(patients)}) for name in kinds
    }
    return cohort_of(given, kinds, [str(row + 1) for row in range(len(patients))] if ids is None else ids)


def cohort_of(given: Mapping[str, Records], kinds: Mapping[str, str], ids: Sequence[str]) -> Cohort:
    modalities = {}
    for name, records in given.items():
        if not records.rows:
            continue
        try:
            kind, table = kinds[name], records.table(name, kind_of(kinds[name]).entry == "text")
        except OverflowError:
            raise InputError(f"{name} holds a number that is too large. Correct it, or give null.") from None
        largest = np.finfo(np.float32).max
        for position in np.flatnonzero((np.abs(table.numbers) > largest).any(axis=0)):
            raise InputError(
                f"{name}, {table.number_columns[position]} is too large. Correct it, or give null."
            )
        table = replace(table, numbers=table.numbers.astype(kind_of(kind).dtype, copy=False))
        modality = Modality(name, kind, np.array(records.rows), table, source=name)
        present = has_values(table)
        modalities[name] = modality if present.all() else modality.keep(np.flatnonzero(present))
    return Cohort(objects(ids, len(ids)), modalities, name="request")
