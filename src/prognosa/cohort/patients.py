"""Which rows belong to which patient, within a file and between files."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prognosa.cohort.findings import Findings
from prognosa.cohort.identifiers import Identifiers, id_key, sort_key
from prognosa.cohort.tables.cells import as_texts, column_key, is_missing, objects, tidy
from prognosa.cohort.tables.column import Column, distinct, plain_numbers, take
from prognosa.cohort.tables.numbers import parse_numbers
from prognosa.cohort.tables.sheet import Sheet
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, Phrase, private
from prognosa.support.wording import counted

SUMMARY_ROWS = frozenset({"total", "totals", "grand total", "sum", "mean", "average", "median"})
_NO_IDENTIFIER = frozenset({"", "na", "n/a", "nan", "null", "#n/a", "#ref!"})


def join_ids(files: Sequence[Sequence[str]]) -> tuple[np.ndarray, list[np.ndarray]]:
    """All patients in sorted order, and the position among them of each file's rows.

    Spellings with one key are one patient, unless some file uses two of them.
    """
    lists = [Identifiers.of(ids) for ids in files]
    # Most often, the files list the same patients in the same order.
    same = [next(at for at, other in enumerate(lists) if other is ids or other == ids) for ids in lists]
    kept = [lists[at] for at in sorted(set(same))]
    every = kept[0] if len(kept) == 1 else Identifiers(chain(*kept))
    names, ranks = objects(every, len(every)), every.ranks
    starts = np.cumsum([len(ids) for ids in kept])[:-1]

    def first_spellings() -> np.ndarray:
        spelling = np.empty(ranks.max(initial=-1) + 1, int)
        spelling[ranks[::-1]] = np.arange(len(ranks))[::-1]
        return spelling

    first = first_spellings()
    if len(first) < len(names) and (names[first[ranks]] != names).any():
        shared = np.zeros(len(first), bool)
        for ids, places in zip(kept, np.split(ranks, starts), strict=True):
            shared[
                np.bincount(list(dict(zip(ids, places, strict=True)).values()), minlength=len(first)) > 1
            ] = True
        if shared.any():
            keys = [
                f"{id_key(name)}\0{name}" if shared[rank] else sort_key(name)
                for name, rank in zip(every, ranks, strict=True)
            ]
            ranks = np.unique(objects(keys, len(keys)), return_inverse=True)[1]
            first = first_spellings()
        for row in np.flatnonzero(names[first[ranks]] != names):  # The spelling that kept its zeros is shown.
            shown = first[ranks[row]]
            if every[row].startswith("0") and len(every[row].partition(".")[0]) > len(
                every[shown].partition(".")[0]
            ):
                first[ranks[row]] = row
    positions = dict(zip(sorted(set(same)), np.split(ranks, starts), strict=True))
    return names[first], [positions[at] for at in same]


def find_patients(cohort_ids: Sequence[str] | np.ndarray, wanted: Iterable[str]) -> np.ndarray:
    """The position in a cohort of each wanted patient, or -1.

    >>> find_patients(["007", "B"], ["b", "7", "C"]).tolist()
    [1, 0, -1]
    """
    everyone, (ours, theirs) = join_ids([list(cohort_ids), [tidy(identifier) for identifier in wanted]])
    position = np.full(len(everyone), -1)
    position[ours] = np.arange(len(ours))
    return position[theirs]


@dataclass(frozen=True)
class PatientRows:
    """The rows of a sheet that belong to patients, and whose each is."""

    sheet: Sheet
    id_column: str
    ids: list[str]

    def where(self, row: int | np.integer, column: str | None = None) -> str:
        return f"{self.sheet.where(int(row))} (patient {self.ids[int(row)]})" + (
            f", {column}" if column else ""
        )

    @cached_property
    def merged(self) -> PatientRows:
        """With each blank filled from the patient's other rows, as a REDCap export needs.

        Rows whose filled cells agree become equal, and `first_rows` then keeps one.
        """
        if not Identifiers.of(self.ids).has_repeats:
            return self
        patient = distinct(self.ids)[1]
        columns = [take(column, filling_rows(patient, _blank(column))) for column in self.sheet.columns]
        return replace(self, sheet=replace(self.sheet, columns=columns))


def _blank(column: Column) -> np.ndarray:
    if (numbers := plain_numbers(column)) is not None:
        return np.isnan(numbers)
    written, codes = distinct(as_texts(column))
    return np.array([is_missing(tidy(cell)) for cell in written], bool)[codes]


def filling_rows(patient: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Each row itself or, if it is blank, its patient's first row that is not.

    >>> filling_rows(np.array([0, 0, 1, 1]), np.array([True, False, True, True])).tolist()
    [1, 1, 2, 3]
    """
    rows = np.arange(len(patient))
    first = np.full(len(patient), -1)
    first[patient[~blank][::-1]] = rows[~blank][::-1]
    return np.where(blank & (first[patient] >= 0), first[patient], rows)


def with_row_names(sheet: Sheet, id_column: str) -> Sheet:
    """R and pandas write row names under no heading. Unless they are numbers, they name the patients."""
    if sheet.has(id_column) or not len(sheet) or sheet.header[0]:
        return sheet
    numbered = all(cell.strip().isdigit() or not cell for cell in as_texts(sheet.columns[0][:100]))
    return sheet if numbered else replace(sheet, header=[id_column, *sheet.header[1:]])


def patient_rows(sheet: Sheet, id_column: str, findings: Findings) -> PatientRows:
    """Set aside rows of units, totals, footnotes and repeated headers."""
    sheet = with_row_names(sheet, id_column)
    try:
        ids = Identifiers.tidied(sheet.cells(id_column))
    except InputError as error:
        fix = Phrase('name it with id = "...".', page="choose it, or add one.")
        need = f"{error} Every table needs the column that identifies patients; "
        raise InputError(Note(need, fix, kind="which_id", choices=filter(None, sheet.header))) from None
    if not ids:
        raise InputError(f"{sheet.source} has a header but no patients. Export it again.")
    heading = sheet.header[sheet.position(id_column)]

    def other_cells(row: int) -> list[str]:
        columns = (column if (known := plain_numbers(column)) is None else known for column in sheet.columns)
        cells = (as_texts(column[row : row + 1])[0].strip() for column in columns)
        return [cell for cell in cells if cell and tidy(cell) != ids[row]]

    skipped = {}
    odd = pc.is_in(pc.utf8_lower(ids.arrow), pa.array([*_NO_IDENTIFIER, heading.lower()]))
    for row in sorted({*pc.indices_nonzero(odd).to_pylist(), *range(len(ids))[-5:]}):
        identifier = ids[row]
        if identifier.lower() in _NO_IDENTIFIER:
            cells = other_cells(row)
            if not cells or (row == 0 and np.isnan(parse_numbers(cells).values).all()):
                skipped[row] = "it has no patient and no numbers"
            elif any(cell.lower().rstrip(":") in SUMMARY_ROWS for cell in cells):
                skipped[row] = "it is a summary"
            else:
                skipped[row] = ""
                findings.problems.append(
                    f"{sheet.where(row)} has no {heading}. Fill it in, or remove the row."
                )
        elif identifier == heading:
            skipped[row] = "it repeats the header"
        elif row >= len(ids) - 5:
            if identifier.lower().rstrip(":") in SUMMARY_ROWS:
                skipped[row] = "it is a summary"
            elif " " in identifier and " " not in ids[0] and not other_cells(row):
                skipped[row] = "it is a footnote"
    findings.notes += [f"{sheet.where(row)} was left out: {why}." for row, why in skipped.items() if why]
    if skipped:
        kept = np.delete(np.arange(len(ids)), list(skipped))
        sheet, ids = sheet.take(kept), ids.take(kept)
    return PatientRows(sheet, column_key(id_column), ids)


def first_rows(
    ids: Sequence[str],
    differences: Callable[[int, int], Sequence[str]],
    where: Callable[[int], str],
    findings: Findings,
) -> np.ndarray:
    """One row for each patient. A repeat is dropped if it agrees, and is a problem if it differs."""
    if not Identifiers.of(ids).has_repeats:
        return np.arange(len(ids))
    first: dict[str, int] = {}
    agreeing = []
    for row, identifier in enumerate(ids):
        earlier = first.setdefault(identifier, row)
        if earlier == row:
            continue
        if columns := differences(earlier, row):
            findings.problems.append(
                f"{where(row)}: patient {identifier} has an earlier row ({where(earlier)}) that differs in "
                f"{listing(columns)}. Keep one row for each patient."
            )
        else:
            agreeing.append(row)
    if repeated := dict.fromkeys(ids[row] for row in agreeing):
        findings.notes.append(
            Note(
                f"{where(agreeing[0])}: {counted(len(agreeing), 'row')} merged with a patient's earlier "
                "row, with which no filled cell disagrees",
                private(f" ({listing(repeated)})"),
                ".",
                kind="repeated_row",
                patients=repeated,
            )
        )
    return np.array(list(first.values()), dtype=int)


def differ(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first != second) & ~(np.isnan(first) & np.isnan(second))
