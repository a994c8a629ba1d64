"""A modality's table: which columns are used, and whether each holds numbers or categories."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.identifiers import Identifiers
from prognosa.cohort.leaks import is_row_number
from prognosa.cohort.modality import Table
from prognosa.cohort.patients import PatientRows, differ, first_rows
from prognosa.cohort.spec import ModalitySpec
from prognosa.cohort.tables.amounts import Amounts, read_amounts
from prognosa.cohort.tables.cells import as_texts, categories, column_key, is_missing, objects, tidy
from prognosa.cohort.tables.column import Column, distinct, plain_numbers
from prognosa.cohort.tables.dates import looks_like_date
from prognosa.cohort.tables.none import NONE_ADVICE, lacks_its_zero, none_rows, with_nones
from prognosa.cohort.tables.numbers import Parsed, is_ambiguous, number_advice
from prognosa.cohort.units import split_unit
from prognosa.support.errors import listing, suggestion
from prognosa.support.notes import Note
from prognosa.support.wording import counted

CELLS_NAMED = 5
# Columns become rows this many at a time, so that the work stays in the processor's cache.
ROWS_TURNED = 1000
_UNNAMED = re.compile(r"|unnamed:_\d+")
_REDCAP = re.compile(r"redcap_(event_name|repeat_instrument|repeat_instance|survey_identifier)|\w+_complete")
_NAMED_DATE = re.compile(r"(^|_)date(_|$)")
_UNIT = r"%|°c|[cmkμn]?[mgl][23]?(?:/\w+)?|i?u/\w+|cc|gy|lbs?|y|yrs?|mos?|(?:year|month|week|day)s?"
# 173 cm, $20, and an accountant's negatives: (1.5) and 1.5-.
_DRESSED_NUMBER = re.compile(rf"[<>~]? ?-?[\d.,]+ ?(?:{_UNIT})|[$€£] ?[\d.,]+|\([\d.,]+\)|[\d.,]+-", re.I)
_SHORT_CODE = re.compile(r"\S{1,4}|(?:stage|grade) \S{1,4}", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """One modality as its file has it, before the join: an entry of `table` or `images` for each of `ids`."""

    source: str
    ids: list[str]
    table: Table
    images: np.ndarray | None = None
    units: dict[str, str] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> Part:
        images = None if self.images is None else self.images[rows]
        return Part(
            self.source, Identifiers.of(self.ids).take(rows), self.table.take(rows), images, self.units
        )


def chosen_columns(
    names: Sequence[str], spec: ModalitySpec, source: str, findings: Findings, *, training: bool
) -> list[int]:
    """Positions of the names that `columns` and `exclude` leave in use."""
    if spec.columns is None and not (spec.exclude or spec.allow or spec.categorical):
        return list(range(len(names)))
    keys = [column_key(name) for name in names]
    known = set(keys)
    for setting in ("columns", "exclude", "allow", "categorical") if training else ():
        absent = [name for name in getattr(spec, setting) or () if column_key(name) not in known]
        findings.problems += [
            f'{source} has no column "{name}", which {spec.name} lists under {setting}. '
            f"{suggestion(name, names)}"
            for name in absent[:CELLS_NAMED]
        ]
    wanted = known if spec.columns is None else set(map(column_key, spec.columns))
    wanted = wanted - set(map(column_key, spec.exclude))
    return [position for position, key in enumerate(keys) if key in wanted]


def meant_as_numbers(cells: Sequence[str], parsed: Parsed) -> bool:
    """Whether a column with some text in it is a damaged measurement, not codes such as 1, 2, 3a."""
    numbers = parsed.values[~np.isnan(parsed.values)]
    written, codes = distinct(cells)
    texts = int(np.array([cell in parsed.unread for cell in written], bool)[codes].sum())
    if len(numbers) >= texts:
        small_codes = set(numbers.tolist()) <= set(range(10))
        typed_as_codes = all(_SHORT_CODE.fullmatch(tidy(cell)) for cell in parsed.unread)
        return not small_codes or (not typed_as_codes and texts <= 0.2 * len(numbers))
    if all(map(is_ambiguous, parsed.unread)) or len(set(numbers.tolist())) > max(10, len(parsed.unread) / 3):
        return True
    amounts = [cell for cell in map(tidy, parsed.unread) if _DRESSED_NUMBER.fullmatch(cell)]
    return len(amounts) >= 0.9 * len(parsed.unread) and len(set(amounts)) > 5


def _refuse_text(
    rows: PatientRows, name: str, cells: Sequence[str], parsed: Parsed, findings: Findings
) -> None:
    bad = [row for row, cell in enumerate(cells) if cell in parsed.unread]
    problems = [f"{rows.where(row, name)}: {number_advice(cells[row])}" for row in bad[:CELLS_NAMED]]
    if len(bad) > CELLS_NAMED:
        problems[-1] += f" The same goes for {counted(len(bad) - CELLS_NAMED, 'more row')}."
    problems[-1] += f' If the column holds categories, set categorical = ["{name}"].'
    findings.problems += problems


def _amounts(
    rows: PatientRows, name: str, cells: Sequence[str], parsed: Parsed, findings: Findings
) -> Amounts | None:
    """A measurement that has units, bounds or words for blank; or None for categories and for a problem."""
    written = distinct(cells)[0]
    if (
        not any(character.isdigit() for cell in written[:200] for character in cell[:20])
        and np.isnan(parsed.values).all()
    ):
        return None
    amounts = read_amounts(cells, rows.sheet.decimal_mark, semicolons=rows.sheet.semicolons)
    where = f"{rows.sheet.source}, {name}"
    left = Parsed(amounts.values, amounts.unread)
    if amounts.unread and amounts.is_measurement and meant_as_numbers(cells, left):
        _refuse_text(rows, name, cells, left, findings)
    elif amounts.unread or not (amounts.is_measurement or meant_as_numbers(cells, parsed)):
        if meant_as_numbers(cells, parsed):
            _refuse_text(rows, name, cells, left if amounts.unread else parsed, findings)
    elif mixed := amounts.mixed_units():
        findings.problems.append(
            f'{where}: {mixed} If the column holds categories, set categorical = ["{name}"].'
        )
    elif amounts.unit and (named := split_unit(name)[1]) and named != amounts.unit:
        findings.problems.append(
            f"{where}: the cells are in {amounts.unit}, but the heading says {named}. Correct one of them."
        )
    else:
        findings.notes.append(Note(f"{where}: {amounts.reading()}.", kind="amounts", column=name))
        return amounts
    return None


def _flag_words(column: Column) -> frozenset[str]:
    written = () if plain_numbers(column) is not None else distinct(as_texts(column))[0]
    together = "".join(written).lower()
    if "true" not in together and "false" not in together:
        return frozenset()
    return frozenset(cell for cell in written if len(cell) < 8 and cell.strip().lower() in ("true", "false"))


def typed_column(rows: PatientRows, position: int, findings: Findings | None) -> tuple[np.ndarray, str]:
    """Floats if every cell is a number or blank, and otherwise categories; and the unit in the cells.

    With `findings`, text among measurements is read or is a problem. Without, the model that knows the
    column judges it.
    """
    parsed = rows.sheet.numbers_at(position)
    if flags := _flag_words(rows.sheet.columns[position]):
        # Only a model knows whether true can be 1 in this column. Among measurements it cannot.
        cells = as_texts(rows.sheet.columns[position])
        if findings is None:
            written, codes = distinct(cells)
            kept = (None if is_missing(cell) else cell for cell in map(tidy, written))
            return objects(kept, len(written))[codes], ""
        if not parsed.unread and (np.abs(parsed.values - 0.5) > 0.5).any():
            _refuse_text(rows, rows.sheet.header[position], cells, Parsed(parsed.values, flags), findings)
    if not parsed.unread and (nones := none_rows(rows.sheet.columns[position], parsed.values)):
        if findings is None and not np.isnan(parsed.values).all():
            return with_nones(parsed.values, nones), ""
        if findings is not None and lacks_its_zero(name := rows.sheet.header[position], parsed.values):
            findings.problems += [f"{rows.where(nones[0], name)}: {NONE_ADVICE}"] * (
                not rows.sheet.none_is_blank
            )
    if not parsed.unread and not (np.isnan(parsed.values[:50]).all() and np.isnan(parsed.values).all()):
        return parsed.values, ""
    cells = as_texts(rows.sheet.columns[position])
    if not parsed.unread and all(is_missing(tidy(cell)) for cell in distinct(cells)[0]):
        return parsed.values, ""
    name = rows.sheet.header[position]
    if parsed.unread and findings is not None and (amounts := _amounts(rows, name, cells, parsed, findings)):
        return amounts.values, amounts.unit
    return categories(cells), ""


def redcap_columns(header: Sequence[str]) -> set[str]:
    """What a REDCap export says of its own events and forms."""
    if not any(name.startswith("redcap_") for name in header):
        return set()
    return set(filter(_REDCAP.fullmatch, header))


def holds_dates(name: str, values: np.ndarray) -> bool:
    if _NAMED_DATE.search(column_key(name)):
        return True
    written = [cell for cell in values[:200] if cell][:5] if values.dtype == object else []
    return bool(written) and all(map(looks_like_date, written))


def blank_infinities(numbers: np.ndarray, names: Sequence[str], source: str, findings: Findings) -> None:
    infinite = np.isinf(numbers)
    if infinite.any():
        zeros = np.isneginf(numbers).sum(axis=0)
        if len(logged := np.flatnonzero((zeros >= 5) & (zeros >= 0.05 * len(numbers)))):
            findings.problems.append(
                f"{source} has many values of -inf, in {listing(names[at] for at in logged.tolist())}. As "
                "blanks they would count as average, but the logarithm of 0 is the lowest value. Take "
                "log(x + 1) instead."
            )
        numbers[infinite] = np.nan
        findings.notes.append(
            f"{source}: {counted(int(infinite.sum()), 'infinite value')} read as blank, in "
            f"{listing(names[position] for position in np.flatnonzero(infinite.any(axis=0)).tolist())}."
        )


def table_of(columns: dict[str, np.ndarray], rows: int) -> Table:
    numeric = {name: values for name, values in columns.items() if values.dtype != object}
    numbers = np.empty((rows, len(numeric)))
    for start in range(0, rows if numeric else 0, ROWS_TURNED):
        band = slice(start, start + ROWS_TURNED)
        numbers[band] = np.array([values[band] for values in numeric.values()]).T
    text = {name: values for name, values in columns.items() if name not in numeric}
    return Table(tuple(columns), tuple(numeric), numbers, text)


def read_columns(
    rows: PatientRows, spec: ModalitySpec, targets: Collection[str], findings: Findings, *, training: bool
) -> Part:
    """`targets` are the outcome and label columns, where this file holds them too."""
    rows = rows.merged
    sheet = rows.sheet
    of_forms = redcap_columns(sheet.header)
    target_keys, categorical, allowed = (
        set(map(column_key, names)) for names in (targets, spec.categorical, spec.allow)
    )
    columns: dict[str, np.ndarray] = {}
    units: dict[str, str] = {}
    left_out: dict[str, list[str]] = {}
    repeated: set[str] = set()
    for position in chosen_columns(sheet.header, spec, sheet.source, findings, training=training):
        name = sheet.header[position]
        key = column_key(name)
        if key == rows.id_column:
            continue
        if _UNNAMED.fullmatch(key):
            if any(map(str.strip, as_texts(sheet.columns[position]))):
                left_out.setdefault("it has no name", []).append(f"column {position + 1}")
        elif key in target_keys and key not in allowed:
            left_out.setdefault("it is part of an outcome, the strata or the label", []).append(name)
        elif name in of_forms and key not in allowed:
            left_out.setdefault("it is REDCap's record of its own forms", []).append(name)
        elif name in columns:
            repeated.add(name)
        else:
            mistyped = Findings()
            if key in categorical:
                values, unit = categories(as_texts(sheet.columns[position])), ""
            else:
                values, unit = typed_column(rows, position, mistyped if training else None)
            if training and key not in allowed and holds_dates(name, values):
                left_out.setdefault("dates can give away the follow-up", []).append(name)
            elif training and key not in allowed and is_row_number(name, values):
                left_out.setdefault("row numbers can stand for the date or the outcome", []).append(name)
            else:
                columns[name] = values
                units |= {name: unit} if unit else {}
                findings.problems += mistyped.problems
                findings.notes += mistyped.notes
    for name in sorted(repeated):
        with findings.gathering():
            sheet.position(name)  # Refuses two columns of one name unless they agree.
    findings.notes += [
        f"{sheet.source}: left out {listing(names)}: {why}." for why, names in left_out.items()
    ]
    if training and not columns:
        findings.problems.append(
            f"{sheet.source} leaves {spec.name} no column to use. Check columns and exclude."
        )
    table = table_of(columns, len(sheet))
    blank_infinities(table.numbers, table.number_columns, sheet.source, findings)

    def differences(first: int, second: int) -> list[str]:
        changed = np.flatnonzero(differ(table.numbers[first], table.numbers[second]))
        texts = [name for name, cells in table.text.items() if cells[first] != cells[second]]
        return [table.number_columns[position] for position in changed] + texts

    first = first_rows(rows.ids, differences, sheet.where, findings)
    ids = Identifiers.of(rows.ids).take(first)
    return Part(sheet.source, ids, table if len(first) == len(table) else table.take(first), units=units)
