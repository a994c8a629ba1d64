"""Follow-up times, events and labels from a table's columns."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from prognosa.cohort.event_codes import CENSORED, COMPETING, EVENT, read_status
from prognosa.cohort.findings import Findings, about_patients
from prognosa.cohort.follow_up import (
    FEWEST_BLANKS,
    bounded_events,
    closed_on_a_year,
    one_sided_blanks,
    read_months,
    steady_entry,
    undeclared_entries,
)
from prognosa.cohort.identifiers import Identifiers
from prognosa.cohort.patients import PatientRows, differ, first_rows
from prognosa.cohort.spec import LabelSpec, OutcomeSpec
from prognosa.cohort.tables.cells import (
    as_texts,
    categories,
    column_key,
)
from prognosa.cohort.tables.column import Column, distinct, plain_numbers, take
from prognosa.support.errors import listing
from prognosa.support.notes import Note, private
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

# A feature with more different numbers than this is a measurement, not codes for groups of patients.
MOST_LEVELS = 50


@dataclass(frozen=True)
class Targets:
    """What one file says of each of its patients: `values` to learn from, and its other columns."""

    source: str
    ids: list[str]
    values: dict[str, np.ndarray]
    spare: dict[str, Column]

    def take(self, rows: np.ndarray) -> Targets:
        return Targets(
            self.source,
            Identifiers.of(self.ids).take(rows),
            {name: values[rows] for name, values in self.values.items()},
            {name: take(column, rows) for name, column in self.spare.items()},
        )

    def annotations(self, features: Collection[str]) -> dict[str, np.ndarray]:
        """The other columns as categories, less the measurements that a modality holds as `features`."""
        return {
            name: categories(as_texts(column))
            for name, column in self.spare.items()
            if name not in features or not _many_values(column)
        }


def _many_values(column: Column) -> bool:
    numbers = plain_numbers(column)
    return len(distinct(as_texts(column))[0] if numbers is None else np.unique(numbers[:2000])) > MOST_LEVELS


def spare_columns(rows: PatientRows, used: Collection[str]) -> dict[str, Column]:
    skipped = {rows.id_column, "", *map(column_key, used)}
    named = zip(rows.sheet.header, rows.sheet.columns, strict=True)
    return {name: cells for name, cells in named if column_key(name) not in skipped}


def _targets(rows: PatientRows, first: np.ndarray, values: dict[str, np.ndarray], used: list[str]) -> Targets:
    return Targets(
        rows.sheet.source,
        Identifiers.of(rows.ids).take(first),
        {name: column[first] for name, column in values.items()},
        {
            name: column if len(first) == len(column) else take(column, first)
            for name, column in spare_columns(rows, used).items()
        },
    )


def _first_to_happen(ends: np.ndarray, statuses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One time and status from (patients, columns) of each. An event wins a tie with a competing one.

    A patient who had none is followed for as long as every column was. A blank time for something that
    happened, or a blank status where nothing did, leaves the outcome blank.
    """
    event, competing = (np.where(statuses == code, ends, np.inf).min(axis=1) for code in (EVENT, COMPETING))
    first = np.minimum(event, competing)
    none = np.isinf(first)
    months = np.where(none, np.fmin.reduce(ends, axis=1) + statuses.sum(axis=1), first)
    return months, np.select([none, event <= competing], [CENSORED, EVENT], COMPETING)


def _left_out(rows: PatientRows, chosen: np.ndarray, why: str, kind: str, advice: str = "") -> list[Note]:
    places = (f"{rows.ids[row]} ({rows.sheet.row_word} {rows.sheet.lines[row]})" for row in chosen)
    finding = f"{rows.sheet.source}: {counted(len(chosen), 'patient')} {why}, left out of training"
    who, patients = private(f": {listing(places, most=4)}"), [rows.ids[row] for row in chosen]
    return [Note(finding, who, f".{advice}", kind=kind, patients=patients)] if patients else []


def _one_sided_blanks(rows: PatientRows, months: np.ndarray, statuses: np.ndarray) -> list[str]:
    advice = "Give one column that holds the time to the event or to the last visit."
    return [f"{rows.sheet.source}: {found} {advice}"] if (found := one_sided_blanks(months, statuses)) else []


def _blank_statuses(
    rows: PatientRows, spec: OutcomeSpec, ends: np.ndarray, statuses: np.ndarray
) -> list[str]:
    """A status is often filled in only when the event happened, which would leave out every survivor."""
    own = statuses[:, : len(spec.event)]
    blanks = (np.isnan(own) & ~np.isnan(ends)).sum(axis=0)
    counts = zip(spec.event, blanks, (own == CENSORED).sum(axis=0), (own == EVENT).sum(axis=0), strict=True)
    return [
        f"{rows.sheet.source}: {column} is blank for {blank:,} patients who have a follow-up time, and "
        f"{censored:,} are marked as without the event. Leaving them out would make every forecast wrong. If "
        'a blank means no event, fill those cells in, or add "" to censored_value. If their outcome is '
        "unknown, empty their time too."
        for column, blank, censored, events in counts
        if events and blank >= FEWEST_BLANKS and blank > censored
    ]


def read_outcome(rows: PatientRows, spec: OutcomeSpec, findings: Findings) -> Targets:
    """`values` are `Outcome`'s fields but for the strata, which any table may hold."""
    rows = rows.merged
    size, status_columns = len(rows.ids), [*spec.event, *filter(None, [spec.any_death])]
    ends, entry = np.full((size, len(spec.time) or 1), np.nan), np.zeros(size)
    statuses = np.full((size, len(status_columns)), np.nan)
    for at, column in enumerate(status_columns):
        with findings.gathering():
            statuses[:, at] = read_status(rows, column, spec, findings)
    with findings.gathering():
        ends, entry = read_months(rows, spec, statuses.max(axis=1), findings)
    findings.problems += bounded_events(rows, spec, statuses)
    names = np.array([*(spec.time or ["the dates"]), spec.entry, *status_columns])
    table = np.column_stack([ends, entry, statuses])
    first = first_rows(
        rows.ids, lambda a, b: names[differ(table[a], table[b])].tolist(), rows.sheet.where, findings
    )
    months, status = _first_to_happen(ends, statuses[:, : len(spec.event)])
    if spec.any_death:
        status[(status == CENSORED) & (statuses[:, -1] > CENSORED)] = COMPETING
    findings.problems += [
        f"{rows.where(row, spec.entry)}: entry at month {entry[row]:.4g} is after follow-up ended, at month "
        f"{months[row]:.4g}. Count both from the same start, or remove a patient who never came under "
        "observation."
        for row in np.flatnonzero(entry > months)
    ]
    findings.problems += _one_sided_blanks(rows, ends[first, 0], statuses[first, 0]) * (ends.shape[1] == 1)
    findings.problems += _blank_statuses(rows, spec, ends[first], statuses[first])
    findings.notes += _left_out(
        rows, first[np.isnan(months[first])], "with a blank time or event", "blank_outcome"
    )
    findings.notes += undeclared_entries(rows, spec, months)
    months = closed_on_a_year(months, status == CENSORED) if spec.time else months
    if (last := spec.last_month) is not None:
        status[months > last], months = CENSORED, np.minimum(months, last)
    if spec.entry:
        entry = steady_entry(entry, months, status != CENSORED)
    no_entry, no_time = np.isnan(entry) & ~np.isnan(months), (entry > 0) & (entry >= months)
    advice = " Write 0 for a patient who was followed from the start." * bool(spec.time)
    findings.notes += _left_out(
        rows, first[no_entry[first]], f"with a blank {spec.entry}", "blank_entry", advice
    )
    findings.notes += _left_out(
        rows,
        first[no_time[first]],
        "with no follow-up after entry, or while hardly anyone had entered",
        "never_at_risk",
    )
    known = ~(np.isnan(months) | no_entry | no_time)
    findings.notes += [
        f"{rows.sheet.source}: 1 in {column} is read as the event, but in a column with that name 1 often "
        "means censored. Check the number of events."
        for column in spec.event
        if "censor" in column.lower() and spec.event_value == ("1",)
    ]
    values = {"months": np.where(known, months, np.nan), "event": known & (status == EVENT)}
    if spec.competes:
        values["other_death"] = known & (status == COMPETING)
    if (entry[known] > 0).any():
        values["entry"] = np.where(known, entry, np.nan)
    return _targets(rows, first, values, [name for name in spec.columns if name != spec.strata])


def in_design_of(main: Outcome, secondary: Outcome) -> Outcome:
    """A patient had to reach their entry to be in the study, so no endpoint counts the time before it."""
    if main.entry is None:
        return replace(secondary, strata=main.strata)
    entry = main.entry if secondary.entry is None else np.maximum(main.entry, secondary.entry)
    seen = (secondary.months > entry) | ((entry == 0) & secondary.known)
    months, entry = (np.where(seen, times, np.nan) for times in (secondary.months, entry))
    return Outcome(months, secondary.event & seen, entry=entry, strata=main.strata)


def read_label(rows: PatientRows, spec: LabelSpec, findings: Findings) -> Targets:
    rows = rows.merged
    label = rows.sheet.text(spec.column)
    repeats = Findings(findings.problems)  # A manifest repeats a patient for each image, which needs no note.
    first = first_rows(
        rows.ids, lambda a, b: [spec.column] * (label[a] != label[b]), rows.sheet.where, repeats
    )
    if blank := [rows.ids[row] for row in first if label[row] is None]:
        findings.notes.append(
            about_patients(
                f"{rows.sheet.source}: {counted(len(blank), 'patient')} with a blank {spec.column}",
                blank,
                kind="blank_label",
            )
        )
    return _targets(rows, first, {"label": label}, [spec.column])
