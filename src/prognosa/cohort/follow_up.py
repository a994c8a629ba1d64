"""When each patient entered and left follow-up, in months, from times or from dates."""

from __future__ import annotations

import re

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.follow_up_dates import months_from_dates
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import LONGEST_MONTHS, MONTHS_IN, OutcomeSpec
from prognosa.cohort.tables.amounts import is_lower_bound
from prognosa.cohort.tables.cells import (
    column_key,
    tidy,
)
from prognosa.cohort.tables.numbers import number_advice
from prognosa.support.errors import listing
from prognosa.support.notes import Note
from prognosa.support.wording import counted
from prognosa.survival.censoring import first_supported_month
from prognosa.survival.outcome import Outcome

FEWEST_LATE = 10
FEWEST_BLANKS = 5
ENTRY = re.compile(
    r"(^|_)(entry|enter|t?start|delay|trunc\w*|enrol\w*|consent|seq(uencing|uenced)?)(time)?(_|$)"
)
_UNIT_IN_NAME = re.compile(r"(?:^|[_(])(day|week|month|year)s?(?:[_)]|$)")


def units_in_name(column: str) -> list[str]:
    return [f"{word}s" for word in _UNIT_IN_NAME.findall(column_key(column))]


def _amounts_of_time(rows: PatientRows, time: str, unit: str, findings: Findings) -> np.ndarray:
    """Times such as "14 months", "<1" and "Not documented". The unit is declared, so no cell needs one."""
    cells, where = rows.sheet.cells(time), f"{rows.sheet.source}, {time}"
    amounts = rows.sheet.amounts(time)
    findings.problems += [
        f"{rows.where(row, time)}: {number_advice(cell)}"
        for row, cell in enumerate(cells)
        if cell in amounts.unread
    ]
    if others := [cell for found, cell in amounts.units.items() if found not in ("", unit)]:
        findings.problems.append(
            f'{where}: "{others[0]}" is not in {unit}, which is the unit in [outcome]. '
            "Give every time in that unit."
        )
    elif amounts.reading():
        findings.notes.append(Note(f"{where}: {amounts.reading()}.", kind="amounts", column=time))
    return amounts.values


def bounded_events(rows: PatientRows, spec: OutcomeSpec, statuses: np.ndarray) -> list[str]:
    """A time of "60+" suits a censored patient. For one who had the event, it does not say when."""
    problems = []
    for at, time in enumerate(spec.time):
        if rows.sheet.has(time) and rows.sheet.numbers(time).unread:
            cells = rows.sheet.cells(time)
            problems += [
                f'{rows.where(row, time)}: "{tidy(cells[row])}" does not say when the event happened. Give '
                "the time, or count the patient as censored then."
                for row in np.flatnonzero(statuses[:, at] > 0).tolist()
                if is_lower_bound(cells[row])
            ]
    return problems


def _months_from_time(
    rows: PatientRows, time: str, unit: str, findings: Findings, *, entry: bool = False
) -> np.ndarray:
    values, unread = rows.sheet.numbers(time)
    if unread:
        values = _amounts_of_time(rows, time, unit, findings)
    if entry:  # Whoever entered before the start was under observation all along.
        values = np.maximum(values, 0)
    for row in np.flatnonzero(values < 0):
        findings.problems.append(
            f"{rows.where(row, time)}: {values[row]:g} is negative. Check the order of the two dates, "
            "or empty the cell."
        )
    named = units_in_name(time)
    months = values * MONTHS_IN[unit]
    if named and unit not in named:
        findings.problems.append(
            f'{rows.sheet.source}: the column {time} is named for {listing(named)}, but unit is "{unit}". '
            "Correct the unit, or rename the column."
        )
    elif len(endless := np.flatnonzero(months > LONGEST_MONTHS)):
        findings.problems.append(
            f"{rows.where(endless[0], time)}: {values[endless[0]]:g} {unit} is longer than a life "
            f"({counted(len(endless), 'such row')}). Check the unit, and empty any code for a missing time."
        )
    return np.where((months >= 0) & (months <= LONGEST_MONTHS), months, np.nan)


def read_months(
    rows: PatientRows, spec: OutcomeSpec, status: np.ndarray, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """The end of follow-up as (patients, time columns), and the entry. NaN is a blank."""
    if not spec.unit or not spec.time:
        return months_from_dates(rows, spec, status, findings)
    ends = np.column_stack([_months_from_time(rows, time, spec.unit, findings) for time in spec.time])
    if not spec.entry:
        return ends, np.zeros(len(ends))
    return ends, _months_from_time(rows, spec.entry, spec.unit, findings, entry=True)


def one_sided_blanks(months: np.ndarray, statuses: np.ndarray) -> str:
    """A time such as days to death is blank for the living. Leaving them out would bend every curve."""
    blank = np.isnan(months)
    for side, who in ((0, "without the event"), (1, "with the event")):
        ours, theirs = blank[statuses == side], blank[statuses == 1 - side]
        if ours.sum() >= FEWEST_BLANKS and len(theirs) and ours.mean() > 0.25 + 2 * theirs.mean():
            return (
                f"the time is blank for {ours.sum():,} of the {len(ours):,} patients {who}, and for "
                f"{theirs.sum():,} of the other {len(theirs):,}. Leaving them out would make every "
                "forecast wrong."
            )
    return ""


def closed_on_a_year(months: np.ndarray, censored: np.ndarray) -> np.ndarray:
    """A study that was cut at 1,825 or 1,826 days was cut at five years, and can be scored at month 60."""
    last = np.fmax.reduce(months, initial=0)
    year, closing = 12 * np.ceil(last / 12), censored & (months == last)
    return np.where(closing, year, months) if closing.sum() > 1 and last > 0.999 * year else months


def steady_entry(entry: np.ndarray, months: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """If an event came while hardly anyone had entered, nobody counts as under observation until enough had.

    One death among the first two to enter would otherwise halve every curve for good.
    """
    seen = (entry < months) | ((entry == 0) & (months == 0))
    start = first_supported_month(Outcome(months[seen], ended[seen], entry=entry[seen]))
    early = seen & (months <= start)
    return (
        np.maximum(entry, start) if start and ended[early].any() and early.sum() < seen.sum() / 4 else entry
    )


def undeclared_entries(rows: PatientRows, spec: OutcomeSpec, months: np.ndarray) -> list[str]:
    """Notes on columns that are named like an entry and never pass the exit, as only an entry would not."""
    notes = []
    for name in rows.sheet.header if spec.unit and not spec.entry else ():
        if ENTRY.search(column_key(name)) and column_key(name) not in map(column_key, spec.columns):
            entry = rows.sheet.numbers_at(rows.sheet.header.index(name)).values * MONTHS_IN[str(spec.unit)]
            if (entry > months / 4).sum() >= FEWEST_LATE and not (entry > months).any():
                notes.append(
                    f"{rows.sheet.source}: {name} looks like delayed entry. If patients came under "
                    f'observation only then, add entry = "{name}" to [outcome], or survival is overstated.'
                )
    return notes
