"""When each patient entered and left follow-up, in months, from times or from dates."""

from __future__ import annotations

import re
from datetime import date
from functools import reduce
from itertools import chain

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import MONTHS_IN, OutcomeSpec
from prognosa.cohort.tables.amounts import is_lower_bound
from prognosa.cohort.tables.cells import (
    column_key,
    tidied,
    tidy,
)
from prognosa.cohort.tables.dates import day_number, is_filled, orders_shown
from prognosa.cohort.tables.numbers import number_advice
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note
from prognosa.support.wording import counted
from prognosa.survival.censoring import first_supported_month
from prognosa.survival.outcome import Outcome

LONGEST_MONTHS = 1500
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


def _misordered_ends(rows: PatientRows, days: dict[str, np.ndarray], status: np.ndarray) -> list[str]:
    """The first of these dates that is filled in counts, so those of events must lead, the earliest first.

    The date of an event shows itself by being blank for the censored.
    """
    ended, censored = status > 0, status == 0
    if not (ended.any() and censored.any()):
        return []
    filled = {name: ~np.isnan(own) for name, own in days.items()}
    # 2 for a date that no censored patient has, 1 for one that few have, and 0 for a visit.
    rank = {
        name: int(own[ended].mean() > 2 * own[censored].mean()) * (2 - int(own[censored].any()))
        for name, own in filled.items()
    }
    problems, undated = [], ended.copy()
    for at, name in enumerate(days):
        for later in list(days)[at + 1 :]:
            gaps, either = days[later] - days[name], rank[name] == rank[later] == 2
            wrong = gaps < 0 if either else (np.abs(gaps) > 0) & (rank[later] > rank[name])
            if len(found := np.flatnonzero(undated & wrong)):
                problems.append(
                    f"{rows.where(found[0])}: the event would be dated by {name}, which comes first in end, "
                    f"although {later} is filled in and differs ({counted(len(found), 'such row')}). List "
                    f"{later} before {name}" + ", or give both as event if the earlier counts" * either + "."
                )
        undated &= ~filled[name]
    return problems


def _last_days(spec: OutcomeSpec, days: dict[str, np.ndarray]) -> np.ndarray:
    """The first that is filled in. Where dates are the events: the earliest of those, or else the latest."""
    choices = list(days.values())
    if spec.dated:
        by_key = {column_key(name): own for name, own in days.items()}
        earliest = np.fmin.reduce([by_key[column_key(name)] for name in spec.event])
        death = [by_key[column_key(spec.any_death)]] if spec.any_death and spec.is_end(spec.any_death) else []
        choices = [earliest, *death, np.fmax.reduce(choices)]
    return reduce(lambda found, later: np.where(np.isnan(found), later, found), choices)


def _months_from_dates(
    rows: PatientRows, spec: OutcomeSpec, status: np.ndarray, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    columns = {name: tidied(rows.sheet.cells(name)) for name in (spec.start, *spec.end, spec.entry) if name}
    every = dict.fromkeys(chain(*columns.values()))
    written = dict.fromkeys(filter(is_filled, every))
    shown, depends = orders_shown(written)
    if not spec.date_order and (len(shown) > 1 or (depends and not shown)):
        raise InputError(
            f"{rows.sheet.source}, {listing(columns)}: "
            + (
                f"the day comes first in {shown['day-first']}, but the month in {shown['month-first']}. "
                "Write every date as year-month-day."
                if shown
                else f"in {depends} either the day or the month could come first. "
                'Set date_order = "day-first" or "month-first" in [outcome].'
            )
        )
    order = spec.date_order or next(iter(shown), "day-first")
    day_of = {cell: day_number(cell, order) for cell in written}
    days = {}
    for name, cells in columns.items():
        days[name] = np.array([day_of.get(cell, np.nan) for cell in cells])
        findings.problems += [
            f'{rows.where(row, name)}: "{cells[row]}" is not a {order + " " if spec.date_order else ""}date. '
            "Write it as year-month-day, such as 2021-03-25."
            for row in np.flatnonzero(np.isnan(days[name]))
            if cells[row] in written
        ]
    ends = {name: days[name] for name in spec.end}
    findings.problems += [] if spec.dated else _misordered_ends(rows, ends, status)
    end = _last_days(spec, ends)
    elapsed = end - days[str(spec.start)]
    findings.problems += [
        f"{rows.where(row)}: follow-up is negative, ending {-elapsed[row]:g} days before {spec.start}. "
        "Check the order of the two dates."
        for row in np.flatnonzero(elapsed < 0)
    ]
    # Dates that were shifted for privacy may lie ahead, but then the start does too.
    years = elapsed / 365.25
    endless = (years > LONGEST_MONTHS / 12) | ((years > 60) & (end > date.today().toordinal()))
    findings.problems += [
        f"{rows.where(row)}: follow-up would last {years[row]:,.0f} years "
        f"({counted(int(endless.sum()), 'such row')}). Correct the date, or empty it if it stands for none."
        for row in np.flatnonzero(endless)[:1]
    ]
    waited = np.maximum(days[spec.entry or str(spec.start)] - days[str(spec.start)], 0)
    return np.where(elapsed >= 0, elapsed, np.nan)[:, None] * MONTHS_IN["days"], waited * MONTHS_IN["days"]


def read_months(
    rows: PatientRows, spec: OutcomeSpec, status: np.ndarray, findings: Findings
) -> tuple[np.ndarray, np.ndarray]:
    """The end of follow-up as (patients, time columns), and the entry. NaN is a blank."""
    if not spec.unit or not spec.time:
        return _months_from_dates(rows, spec, status, findings)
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
