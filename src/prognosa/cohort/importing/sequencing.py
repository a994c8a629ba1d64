"""Registries that enrol patients when their tumour is sequenced, often years after the diagnosis.

Nobody who died before then is in them. So follow-up either starts at sequencing, or starts at diagnosis with
entry delayed until sequencing.

[GENIE] github.com/Sage-Bionetworks/Genie, templates/public_data_guide_template.Rnw, "Clinical Data"
[MSK] github.com/clinical-data-mining/cdm-cbioportal-etl, docs/pipelines/timeline_deidentification.md
[cBioPortal] github.com/cBioPortal/cbioportal, docs/File-Formats.md, "Timeline Data"
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from prognosa.cohort.importing.endpoints import endpoint_names, events_of, follow_up, numbers_of
from prognosa.cohort.importing.study import Attributes, Download
from prognosa.cohort.importing.vocabulary import AGES_AT_SEQUENCING, ALIASES, DAYS_IN_YEAR, Role
from prognosa.cohort.spec import MONTHS_IN
from prognosa.cohort.tables.cells import cell_text
from prognosa.support.wording import counted

# MSK-CHORD's flags of a tumour site or a positive marker hold if any report ever said so.
_CHORD_COLUMNS = {"stage_highest_recorded", "current_age_deid", "num_icdo_dx", "prior_med_to_msk"}
_ORGANS = {"adrenal_glands", "bone", "cns_brain", "intra_abdominal", "liver", "lung", "lymph_nodes", "pleura"}
_EVER_POSITIVE = {*_ORGANS, "reproductive_organs", "other", "her2", "hr"}


def _by_patient(study: Download, *names: str) -> pd.Series | None:
    """A column's value for each patient, which in a table of samples is that of the chosen sample."""
    cells = next((cells for table in study.tables if (cells := table.column(*names)) is not None), None)
    return None if cells is None else cells[~cells.index.duplicated()]


def _derived(source: str, **columns: pd.Series) -> Attributes:
    """A table of values that were worked out. Only an age is offered as a feature."""
    frame = pd.DataFrame(columns).map(lambda value: cell_text(value) or None).astype(object)
    return Attributes(source, frame, {"age": "age"} if "age" in columns else {})


def _age_in_days(ages: pd.Series, latest: pd.Series) -> pd.Series:
    """An age in whole years is the middle of that year of life, or of the part of it before `latest`."""
    numbers = numbers_of(ages).reindex(latest.index)
    if numbers.median() > 150:
        return numbers
    first = numbers * DAYS_IN_YEAR
    if (numbers.dropna() % 1).any():
        return first
    return first + (latest - first).clip(0, DAYS_IN_YEAR) / 2


def _add_follow_up_from_ages(study: Download, sequenced: pd.Series, diagnosed: pd.Series | None) -> None:
    """[GENIE] gives ages: in days at death and last contact, and masked below 18 years and above 89."""
    status, contact = _by_patient(study, "dead", "vital_status"), _by_patient(study, "int_contact")
    if status is None or contact is None:
        return
    dead, death = events_of(status, "GENIE", study.notes), _by_patient(study, "int_dod")
    end = numbers_of(contact).where(
        dead.eq(0), np.nan if death is None else numbers_of(death).where(dead.eq(1))
    )
    start = entry = _age_in_days(sequenced, end)
    if diagnosed is not None:
        start = _age_in_days(diagnosed, entry)
        study.entry = (entry - start).clip(lower=0) * MONTHS_IN["days"]
    months = (end - start) * MONTHS_IN["days"]
    study.tables.append(_derived("INT_DOD and INT_CONTACT", os_months=months, os_status=dead))
    origin = "sequencing" if diagnosed is None else "diagnosis"
    study.notes.append(f"Follow-up is INT_DOD or INT_CONTACT, less the age at {origin}.")
    if blank := int(months.isna().sum()):
        study.notes.append(
            f"Blanked the outcome of {counted(blank, 'patient')} with a masked or unknown age."
        )
    if numbers_of(sequenced).median() <= 150:
        study.notes.append(
            "The age at sequencing is in whole years, so each time can be wrong by up to 6 months: do not "
            "rely on forecasts for the first year. AGE_AT_SEQ_REPORT_DAYS is used where a release has it."
        )


def _days(timelines: Sequence[Attributes], event: str) -> list[Attributes]:
    """The rows of one type of event, with `day` as a number."""
    found = []
    for table in timelines:
        kinds = table.frame.reindex(columns=["event_type", "subtype"]).fillna("").map(str.lower)
        rows = kinds["event_type"].eq(event) & kinds["subtype"].isin(["", "primary", event])
        if rows.any() and "start_date" in table.frame:
            frame = table.frame[rows.to_numpy()]
            frame = frame.assign(day=numbers_of(frame["start_date"]).to_numpy()).dropna(subset="day")
            found.append(replace(table, frame=frame.sort_values("day", kind="stable")))
    return found


def _add_entry_from_timelines(study: Download, timelines: Sequence[Attributes], chord: bool) -> bool:
    """Day 0 is the diagnosis in [cBioPortal], and sequencing at [MSK]. Returns whether it is sequencing."""
    sequenced = [table.frame["day"] for table in _days(timelines, "sequencing")]
    first = pd.concat(sequenced).groupby(level=0).min() if sequenced else None
    diagnoses = _days(timelines, "diagnosis")
    if first is not None and first.median() > 0:
        if not diagnoses or diagnoses[0].frame["day"].abs().groupby(level=0).min().median() == 0:
            entry = first.clip(lower=0) * MONTHS_IN["days"]
            overall = follow_up(study, "os", [])
            # Where many would enter after their last day, the times do not count from the timeline's day 0.
            if overall is not None and (entry.reindex(overall.index) <= overall["months"]).mean() > 0.75:
                study.entry = entry
        return False
    if not chord and (first is None or first.median() != 0):
        return False
    for table in diagnoses[:1]:
        # Of several cancers, the one that was sequenced is most likely the latest.
        before = table.frame[table.frame["day"] <= 0]
        latest = before[~before.index.duplicated(keep="last")]
        if len(latest) > len(study.patients) / 2 and latest["day"].median() < 0:
            study.entry = study.before_day_0 = latest["day"].abs() * MONTHS_IN["days"]
            stages = {name: written for name, written in table.written.items() if "stage" in name}
            study.tables.append(Attributes(table.source, latest[list(stages)], stages))
            return False
    return True


def add_sequencing(study: Download, timelines: Sequence[Attributes], says_from_sequencing: bool) -> None:
    """Set when follow-up starts, and sort the columns whose meaning depends on that."""
    chord = any(not _CHORD_COLUMNS.isdisjoint(table.frame) for table in study.tables)
    for table in study.tables:
        if chord or len(_ORGANS.intersection(table.frame)) > 2:
            table.roles.update(dict.fromkeys(_EVER_POSITIVE if chord else _ORGANS, Role.LATER))
    sequenced, diagnosed = _by_patient(study, *AGES_AT_SEQUENCING), _by_patient(study, "age", *ALIASES["age"])
    if endpoint_names(study):
        from_sequencing = _add_entry_from_timelines(study, timelines, chord)
        if says_from_sequencing and study.before_day_0 is None:
            from_sequencing, study.entry = True, None
    else:
        from_sequencing = diagnosed is None
        if sequenced is not None:
            _add_follow_up_from_ages(study, sequenced, diagnosed)
    if from_sequencing and endpoint_names(study):
        study.notes.append(
            "Follow-up starts at sequencing, so forecasts count from then, not from diagnosis."
        )
    if from_sequencing and sequenced is not None and diagnosed is None:
        study.tables.append(_derived("the age at sequencing", age=sequenced))
