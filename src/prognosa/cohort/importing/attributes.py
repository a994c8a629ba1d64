"""From a source's clinical tables to one row a patient, with only what was known at diagnosis."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from prognosa.cohort.columns import holds_dates, meant_as_numbers, table_of
from prognosa.cohort.importing.endpoints import endpoint_columns
from prognosa.cohort.importing.study import Attributes, Download, is_tumour
from prognosa.cohort.importing.vocabulary import (
    ALIASES,
    DAYS_IN_YEAR,
    DAYS_TO_BIRTH,
    SITE_COLUMNS,
    Role,
    role_of,
)
from prognosa.cohort.leaks import find_leaks
from prognosa.cohort.spec import MONTHS_IN
from prognosa.cohort.tables.amounts import read_amounts
from prognosa.cohort.tables.numbers import Parsed, parse_numbers
from prognosa.support.errors import listing
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

_AGES = ("age", *ALIASES["age"], *DAYS_TO_BIRTH)
_UNINFORMATIVE = "blank or the same for everyone"
# On these scales the end value means "dead", and comes from a follow-up form.
_DEAD_SCORES = ((re.compile("karnofsky|kps"), 0), (re.compile("ecog|eastern_cancer"), 5))


@dataclass
class ImportedColumns:
    """Columns by patient. `unrecognised` are among `clinical`, for the user to let in."""

    clinical: dict[str, pd.Series] = field(default_factory=dict)
    genomics: dict[str, pd.Series] = field(default_factory=dict)
    unrecognised: list[str] = field(default_factory=list)
    site: pd.Series | None = None
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def _per_patient(table: Attributes, name: str, role: Role, disagreeing: list[str]) -> pd.Series:
    cells = table.frame[name]
    if table.tissues is not None:
        # Beside samples, Xena repeats the patient's own attributes, which hold whatever the tissue.
        of_specimen = role is Role.MOLECULAR or "sample_id" in table.frame.columns[:2]
        cells = cells[is_tumour(table.tissues)] if of_specimen else cells
        return cells[~cells.index.duplicated()].dropna()
    cells = cells.dropna()
    if cells.index.is_unique:
        return cells
    by_patient = cells.groupby(level=0)
    agrees = by_patient.nunique() == 1
    if not agrees.all():
        disagreeing.append(table.written[name])
    return by_patient.first()[agrees]


def _typed(name: str, cells: pd.Series, notes: list[str]) -> pd.Series:
    """Numbers where the column is a measurement, with any stray text in it blanked."""
    texts = cells.tolist()
    parsed = parse_numbers(texts, ".")
    numbers = pd.Series(parsed.values, index=cells.index)
    if parsed.unread:
        amounts = read_amounts(texts, ".")
        left = Parsed(amounts.values, amounts.unread)
        measured = amounts.is_measurement or meant_as_numbers(texts, parsed)
        if name == "age" and not amounts.unread:
            measured = True
        if not measured or (amounts.unread and not meant_as_numbers(texts, left)):
            return cells
        if amounts.mixed_units():
            notes.append(f"{name}: left out, because {amounts.mixed_units()}")
            return numbers[:0]
        numbers[:] = amounts.values
        if name == "age" and amounts.unit in MONTHS_IN:
            numbers = (numbers * MONTHS_IN[amounts.unit] / 12).round(2)
        if amounts.reading():
            notes.append(f"{name}: {amounts.reading()}.")
        if amounts.unread:
            notes.append(f"{name}: blanked what is not a number: {listing(sorted(amounts.unread))}.")
    elif numbers.isna().all():
        return cells
    for scale, dead in _DEAD_SCORES:
        if scale.search(name) and numbers.eq(dead).any():
            notes.append(
                f"{name}: blanked {counted(int(numbers.eq(dead).sum()), 'score')} of {dead}, which "
                "means dead."
            )
            numbers = numbers.mask(numbers.eq(dead))
    return numbers.dropna()


def _fault(name: str, values: pd.Series, outcome: pd.DataFrame | None) -> str | None:
    distinct = values.nunique()
    cells = values.to_numpy(dtype=float if values.dtype.kind == "f" else object)
    if distinct < 2:
        return _UNINFORMATIVE
    if holds_dates(name, cells) or (cells.dtype == object and distinct > max(20, len(values) / 3)):
        return "free text or dates"
    if outcome is not None:
        known = outcome.reindex(values.index)
        follow_up = Outcome(known["months"].to_numpy(), known["event"].eq(1).to_numpy())
        if find_leaks(table_of({name: cells}, len(cells)), follow_up):
            return "copies of the outcome"
    return None


def _ages(study: Download) -> pd.Series:
    """Years, from the first of the age columns that has the patient: the GDC fills each for only some."""
    ages = pd.Series(dtype=float)
    for name in _AGES:
        for table in study.tables:
            if table.follow_up_only or name in table.roles or table.column(name) is None:
                continue
            numbers = _typed("age", _per_patient(table, name, Role.CLINICAL, []), study.notes)
            if numbers.dtype == object:
                continue
            # The GDC counts age_at_diagnosis in days, even for infants.
            of_gdc = name == "age_at_diagnosis" and (
                "diagnoses" in table.written[name] or "days_to_last_follow_up" in table.frame
            )
            if name in DAYS_TO_BIRTH or (numbers.max() if of_gdc else numbers.abs().median()) > 150:
                numbers = numbers.abs() / DAYS_IN_YEAR
                numbers = np.floor(numbers) if len(ages) and not (ages % 1).any() else numbers.round(2)
            ages = ages.combine_first(numbers) if len(ages) else numbers
    return ages


def _common_names(table: Attributes) -> dict[str, str]:
    """The columns that get a name shared by all sources."""
    renamed = dict.fromkeys(ALIASES["sex"], "sex")
    for common, aliases in ALIASES.items():
        if (cells := table.column(common, *aliases)) is not None:
            renamed[str(cells.name)] = common
    return renamed


def baseline_features(study: Download, outcome: pd.DataFrame | None) -> ImportedColumns:
    features = ImportedColumns()
    found: dict[str, tuple[Role, str, pd.Series]] = {}
    ages = _ages(study)
    for table in study.tables:
        renamed = _common_names(table)
        roles = table.roles | dict.fromkeys(endpoint_columns(table), Role.LATER)
        gene_columns = any(name.islower() for name in table.written.values())
        disagreeing: list[str] = []
        for name, written in table.written.items():
            role = Role.CLINICAL if name in renamed else role_of(written, gene_columns=gene_columns)
            role = roles.get(name, role)
            if table.column(name) is None:
                features.left_out[_UNINFORMATIVE].append(written)
            elif name in SITE_COLUMNS and features.site is None:
                features.site = _per_patient(table, name, role, disagreeing)
            elif name in _AGES and name not in roles and len(ages) and not table.follow_up_only:
                if "age" in found or (
                    name in DAYS_TO_BIRTH and table.column("age", *ALIASES["age"]) is not None
                ):
                    features.left_out["other forms of age, which only fill its blanks"].append(written)
                else:
                    found["age"] = Role.CLINICAL, written, ages
            elif table.follow_up_only or role in (Role.LATER, Role.ADMINISTRATIVE):
                features.left_out[(role if role is Role.ADMINISTRATIVE else Role.LATER).value].append(written)
            else:
                common = renamed.get(name, name)
                values = _per_patient(table, name, role, disagreeing)
                if common in found:
                    values = pd.concat([found[common][2], values])
                found[common] = (role, written, values[~values.index.duplicated()])
        if disagreeing:
            study.notes.append(
                f"{table.source}: blanked {listing(disagreeing)} where a patient's rows disagree."
            )
    for name, (role, written, cells) in found.items():
        values = cells if cells.dtype.kind == "f" else _typed(name, cells, study.notes)
        if fault := _fault(name, values, outcome):
            features.left_out[fault].append(written)
            continue
        (features.genomics if role is Role.MOLECULAR else features.clinical)[name] = values
        if role is Role.UNRECOGNISED:
            features.unrecognised.append(name)
    return features
