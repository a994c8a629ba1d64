"""Follow-up from columns of dates: which date ends it, and which could not."""

from __future__ import annotations

from datetime import date
from functools import reduce
from itertools import chain

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import LONGEST_MONTHS, MONTHS_IN, OutcomeSpec
from prognosa.cohort.tables.cells import (
    column_key,
    tidied,
)
from prognosa.cohort.tables.dates import day_number, is_filled, orders_shown
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import counted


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


def months_from_dates(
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
