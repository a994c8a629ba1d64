"""A study's follow-up for one endpoint, from whichever columns its source uses.

[cBioPortal] github.com/cBioPortal/cbioportal, docs/File-Formats.md, "Clinical patient columns"
[Xena] github.com/ucscXena/gitbookdocs, local-xena-hub/km-plots-using-data-from-a-local-xena-hub.md
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from prognosa.cohort.follow_up import FEWEST_BLANKS, one_sided_blanks
from prognosa.cohort.importing.study import Attributes, Download
from prognosa.cohort.spec import LONGEST_MONTHS, MONTHS_IN
from prognosa.cohort.tables.cells import value_key
from prognosa.cohort.tables.numbers import parse_numbers
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import counted

# Each endpoint's prefixes. TCGA's curated endpoints are "intervals", which cBioPortal renames.
ENDPOINTS = {
    "os": ("os", "os_dx"),
    "dss": ("dss", "css"),
    "pfs": ("pfs", "pfi"),
    "dfs": ("dfs", "dfi", "rfs"),
}
# How any endpoint's time and event are named after it: in [cBioPortal], in [Xena] and the TCGA-CDR, and in
# Xena before 2018.
_PAIRS = (("_months", "_status", "months"), ("_time", "", "days"), ("", "_ind", "days"))
_EVENT = {
    "1",
    "dead",
    "deceased",
    "died",
    "dod",
    "dead of disease",
    "recurred/progressed",
    "recurred",
    "progression",
    "dead with tumor",
    "died of disease",
    "progressed",
    "relapsed",
    "event",
}
_NO_EVENT = {
    "0",
    "alive",
    "living",
    "diseasefree",
    "not recurred",
    "censored",
    "alive or dead tumor free",
    "disease free",
}
COMPETING = 2
_OTHER_DEATH = r"(?i)other (?:cause|disease)|competing|no[nt].?cancer"
_DIED_OF_CANCER = {
    "died of disease": 1.0,
    "cancer related": 1.0,
    "died of other causes": COMPETING,
    "not cancer related": COMPETING,
}
_DAYS_TO_DEATH = ("days_to_death", "death_days_to")
_DAYS_TO_CONTACT = (
    *("days_to_last_follow_up", "days_to_last_followup", "days_last_followup", "days_to_follow_up"),
    *("last_contact_days_to", "days_to_last_known_alive"),
)


def numbers_of(cells: pd.Series) -> pd.Series:
    return pd.Series(parse_numbers([cell or "" for cell in cells], ".").values, index=cells.index)


def events_of(cells: pd.Series, source: str, notes: list[str]) -> pd.Series:
    """cBioPortal writes 1:DECEASED, where only the number before the colon counts."""
    codes = {cell: value_key(cell.partition(":")[0]) for cell in cells.dropna().unique()}
    meaning = {cell: float(code in _EVENT) for cell, code in codes.items() if code in _EVENT | _NO_EVENT}
    if strange := sorted(set(codes) - set(meaning)):
        notes.append(
            f"{source}: blanked {cells.name} where it is {listing(strange)}, whose meaning is not known."
        )
    return cells.map(meaning).astype(float)


class _Pair(NamedTuple):
    time: str
    event: str
    unit: str


def _pairs(table: Attributes) -> dict[str, _Pair]:
    """The endpoints whose time and event this table has, by prefix."""
    known = {prefix for prefixes in ENDPOINTS.values() for prefix in prefixes}
    found: dict[str, _Pair] = {}
    for time, event, unit in _PAIRS:
        for name in table.frame:
            prefix = name.removesuffix(time)
            if not name.endswith(time) or prefix + event not in table.frame or prefix in found:
                continue
            if table.column(name) is None or (events := table.column(prefix + event)) is None:
                continue
            # SMOKING_MONTHS and SMOKING_STATUS are no endpoint.
            coded = events_of(events, "", []).count() > events.count() / 2
            if prefix in known or (coded and time and not numbers_of(table.frame[name]).isna().all()):
                found[prefix] = _Pair(name, prefix + event, unit)
    return found


def endpoint_columns(table: Attributes) -> list[str]:
    return [name for pair in _pairs(table).values() for name in (pair.time, pair.event)]


def _prefixes(study: Download) -> list[str]:
    return list(dict.fromkeys(prefix for table in study.tables for prefix in _pairs(table)))


def prefix_of(study: Download, endpoint: str) -> str | None:
    return next(filter(_prefixes(study).__contains__, ENDPOINTS.get(endpoint, (endpoint,))), None)


def endpoint_names(study: Download) -> list[str]:
    """The four usual endpoints that the study has, and then its own."""
    usual = [name for name in ENDPOINTS if _follow_up(study, name, []) is not None]
    taken = {prefix_of(study, name) for name in ENDPOINTS}
    return [*usual, *(prefix for prefix in _prefixes(study) if prefix not in taken)]


def _months(table: Attributes, prefix: str, pair: _Pair) -> pd.Series:
    times = numbers_of(table.frame[pair.time])
    if (stated := table.column(f"{prefix}_unit", f"{pair.time}_unit")) is not None:
        units = stated.fillna(stated.dropna().iloc[0]).str.lower().str.removesuffix("s") + "s"
        return times * units.map(MONTHS_IN).to_numpy(dtype=float)
    # The public hubs count days, but [Xena] allows any unit.
    every = pd.concat([numbers_of(table.frame[each.time]) for each in _pairs(table).values()]).dropna()
    too_short = every.max() < (600 if (every % 1 > 0).mean() > 0.5 else 200)
    if pair.unit == "days" and times.count() >= 20 and too_short:
        written = table.written[pair.time]
        raise InputError(
            f"{table.source}: {written} is at most {times.max():g}, so it may not be in days. Add a column "
            f"{prefix.upper()}.unit that says days, months or years."
        )
    return times * MONTHS_IN[pair.unit]


def _paired(table: Attributes, prefix: str | None, notes: list[str]) -> Iterator[pd.DataFrame]:
    if prefix is not None and (pair := _pairs(table).get(prefix)):
        months, events = _months(table, prefix, pair), table.frame[pair.event]
        other_death = events.str.contains(_OTHER_DEATH, na=False)
        status = events_of(events.mask(other_death), table.source, notes)
        status = status.mask(other_death, 1 if prefix in ENDPOINTS["os"] else COMPETING)
        rows = pd.DataFrame(
            {"months": months.to_numpy(), "event": status.to_numpy()},
            months.index,
        )
        by_patient = rows.groupby(level=0)
        conflicting = by_patient.nunique().max(axis=1) > 1
        if conflicting.any():
            notes.append(
                f"{table.source}: blanked the outcome of "
                f"{counted(int(conflicting.sum()), 'patient')} whose "
                f"rows disagree: {listing(conflicting.index[conflicting], most=50)}."
            )
        agreed = by_patient.first()
        agreed.loc[conflicting] = np.nan
        yield agreed


def _from_vital_status(study: Download, notes: list[str]) -> pd.DataFrame | None:
    """Across all of a patient's rows: the day of death if any records a death, or else the latest contact."""

    def latest(names: tuple[str, ...]) -> pd.Series | None:
        found = [
            numbers_of(table.frame[name]) for table in study.tables for name in names if name in table.frame
        ]
        return pd.concat(found).groupby(level=0).max() if found else None

    status = [
        events_of(cells, table.source, notes)
        for table in study.tables
        if (cells := table.column("vital_status")) is not None
    ]
    death, contact = latest(_DAYS_TO_DEATH), latest(_DAYS_TO_CONTACT)
    if not status or contact is None:
        return None
    dead = pd.concat(status).groupby(level=0).max()
    death = (contact * np.nan if death is None else death).reindex(dead.index)
    if (undated := dead.eq(1) & death.isna()).any():
        notes.append(
            "Blanked the outcome of those dead with no day of death: "
            f"{listing(dead.index[undated], most=50)}."
        )
    if (revived := dead.eq(0) & death.notna()).any():
        notes.append(
            "Blanked the outcome of those alive with a day of death: "
            f"{listing(dead.index[revived], most=50)}."
        )
    days = death.where(dead.eq(1), contact.reindex(dead.index)).mask(revived)
    return pd.DataFrame({"months": days * MONTHS_IN["days"], "event": dead})


def _from_cause_of_death(study: Download, notes: list[str]) -> pd.DataFrame | None:
    causes = [
        cells.dropna().str.lower().map(_DIED_OF_CANCER).dropna()
        for table in study.tables
        for name in ("cause_of_death", "vital_status")
        if (cells := table.column(name)) is not None
    ]
    if not any(len(cause) for cause in causes) or (overall := _follow_up(study, "os", notes)) is None:
        return None
    of_cancer = pd.concat(causes).groupby(level=0).max().reindex(overall.index)
    return overall.assign(event=overall["event"].where(overall["event"].ne(1), of_cancer))


def _sources(study: Download, endpoint: str, notes: list[str]) -> list[pd.DataFrame]:
    """What each table says of the endpoint, blanks and all. Narrow ones, made for it, come first."""
    prefix = prefix_of(study, endpoint)
    tables = sorted(study.tables, key=lambda table: table.frame.shape[1])
    found: list[pd.DataFrame | None] = [rows for table in tables for rows in _paired(table, prefix, notes)]
    if endpoint == "os" and (derived := _from_vital_status(study, [] if found else notes)) is not None:
        # Where the source has worked out a patient's endpoint, a blank there was meant.
        listed = [patient for rows in found if rows is not None for patient in rows.index]
        found.append(derived[~derived.index.isin(listed)])
    elif endpoint == "dss" and not found:
        found.append(_from_cause_of_death(study, notes))
    return [rows for rows in found if rows is not None]


def bias_in(study: Download, endpoint: str) -> str:
    """Why the patients who have both a time and a status cannot stand for the study, if they cannot."""
    rows = pd.concat(_sources(study, endpoint, [])).groupby(level=0).first()
    timed = rows["event"][rows["months"].notna()]
    # A cause of death is often unknown, whoever died.
    if endpoint != "dss" and (blank := int(timed.isna().sum())) >= max(FEWEST_BLANKS, 0.2 * len(timed)):
        return (
            f"the status is blank or not understood for {blank:,} of the {len(timed):,} patients who have a "
            "time. Leaving them out could make every forecast wrong. Write it as 1 or 0."
        )
    found = one_sided_blanks(rows["months"].to_numpy(), rows["event"].to_numpy())
    return found and f"{found} Add those times; the GDC keeps last contacts in follow_up.tsv."


def _follow_up(study: Download, endpoint: str, notes: list[str]) -> pd.DataFrame | None:
    """A patient's outcome is from the first table that has one."""
    complete = [rows.dropna() for rows in _sources(study, endpoint, notes)]
    if not any(len(rows) for rows in complete):
        return None
    outcome = pd.concat(complete)
    outcome = outcome[~outcome.index.duplicated()]
    impossible = ~outcome["months"].between(0, LONGEST_MONTHS)
    if impossible.any():
        shown = (
            f"{patient} ({months:.4g} months)" for patient, months in outcome["months"][impossible].items()
        )
        notes.append(f"Blanked outcomes whose time is negative or impossible: {listing(shown, most=50)}.")
    return outcome[~impossible]


def follow_up(study: Download, endpoint: str, notes: list[str]) -> pd.DataFrame | None:
    """`months` and `event` by patient, for those who have both. None if the study lacks this endpoint.

    `event` is 1, 0 or `COMPETING`. If entry is delayed, there is also `entry`.
    """
    outcome = _follow_up(study, endpoint, notes)
    if outcome is None or study.entry is None:
        return outcome
    if study.before_day_0 is not None:
        outcome = outcome.assign(months=outcome["months"] + study.before_day_0)
    delayed = outcome.assign(entry=study.entry)
    unobserved = ~(delayed["entry"] <= delayed["months"])
    notes.append("Follow-up starts at diagnosis, and each patient enters when their tumour was sequenced.")
    if unobserved.any():
        notes.append(
            f"Blanked the outcome of {counted(int(unobserved.sum()), 'patient')} who left follow-up before "
            f"sequencing, or who lacks one of these days: {listing(delayed.index[unobserved], most=50)}."
        )
    return delayed[~unobserved]
