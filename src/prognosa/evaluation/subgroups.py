"""Results by sex, age, race, site and the like, and by which data a patient had."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.tables.cells import column_key
from prognosa.evaluation.arms import BASELINE
from prognosa.evaluation.bootstrap import Interval, interval
from prognosa.evaluation.columns import BLANK, MOST_SHOWN, Column, column_names, find_column
from prognosa.evaluation.reliability import predicted_risks
from prognosa.evaluation.study import Study
from prognosa.support.errors import InputError, suggestion

USUAL = (
    "sex|gender",
    "age",
    "race",
    "ethnicity",
    "stage",
    "site|centre|center|hospital|institution",
)
FEWEST_EVENTS = 10
FEWEST_LABELLED = 10


def check_columns(cohort: Cohort, names: list[str], purpose: str) -> tuple[str, ...]:
    if unknown := [name for name in names if find_column(cohort, name) is None]:
        known = column_names(cohort)
        raise InputError(
            *(f'{cohort.name} has no column "{n}" {purpose}. {suggestion(n, known)}' for n in unknown)
        )
    return tuple(names)


def _usual_columns(cohort: Cohort) -> Iterator[str]:
    """For each usual subgroup, the column with the shortest name that holds its word."""
    names = sorted(column_names(cohort), key=len)
    for words in USUAL:
        pattern = re.compile(rf"(?:^|[\W_])(?:{words})(?:$|[\W_])", re.IGNORECASE)
        yield from [name for name in names if pattern.search(name)][:1]


def _divided(column: Column) -> dict[str, np.ndarray]:
    """Everyone is in some subgroup. A measurement with many values is halved near its median."""
    if not column.is_measurement or len(np.unique(column.cells[~column.blank])) <= MOST_SHOWN:
        return column.common_levels(with_blank=True)
    cut = float(f"{np.nanmedian(column.cells):.{2 if np.nanmedian(column.cells) < 1000 else 4}g}")
    return {
        f"under {cut:g}": column.cells < cut,
        f"{cut:g} or more": column.cells >= cut,
        BLANK: column.blank,
    }


def _splits(study: Study, patients: np.ndarray) -> Iterator[tuple[str, str, dict[str, np.ndarray]]]:
    """Each way to divide these patients: its column and title, with a mask over them for each subgroup."""
    cohort = study.cohort
    for name in {column_key(name): name for name in (*_usual_columns(cohort), *study.subgroups)}.values():
        # The centres have a table of their own.
        if column_key(name) != column_key(study.group_by or "") and (found := find_column(cohort, name)):
            yield found.name, found.title, _divided(found.take(patients))
    if used := list(study.primary.arm.data):
        complete = np.all([cohort.has(name)[patients] for name in used], axis=0)
        yield "modalities", "modalities", {"all present": complete, "some absent": ~complete}


def subgroups(study: Study) -> list[dict[str, Any]]:
    """Survival is scored if the cohort has it, and otherwise the label."""
    task = study.survival or study.labels
    assert task is not None
    patients = np.flatnonzero(task.scored)
    found = []
    for column, title, levels in _splits(study, patients):
        levels = {name: patients[inside] for name, inside in levels.items() if inside.any()}
        if len(levels) > 1:
            rows = [{"group": name, **scores_among(study, own)} for name, own in levels.items()]
            found.append({"column": column, "title": title, "rows": rows})
    return found


def scores_among(study: Study, patients: np.ndarray, fewest_events: int = FEWEST_EVENTS) -> dict[str, Any]:
    members = np.zeros(len(study.cohort), dtype=bool)
    members[patients] = True
    row: dict[str, Any] = {"patients": len(patients)}
    if (survival := study.survival) is not None:
        row["events"] = int(survival.outcome.event[patients].sum())
        if row["events"] < fewest_events:
            return row | {"unavailable": f"fewer than {fewest_events} events"}
        metric, score = "harrell_c", survival.concordance_among
        if survival.horizons.months:
            month = survival.horizons.middle
            risks = predicted_risks(survival, study.primary, month)
            row["observed_over_expected"] = risks.take(members[risks.patients]).observed_over_expected
    else:
        assert study.labels is not None
        if len(patients) < FEWEST_LABELLED:
            return row | {"unavailable": f"fewer than {FEWEST_LABELLED} patients"}
        metric, score = "accuracy", study.labels.accuracy_among
    ours = score(study.primary, members)
    row[metric] = interval(ours)
    if BASELINE in study.arms:
        gain = interval(ours - score(study.arms[BASELINE], members), study.folds.widening)
        # Widening can carry a small group's limits past what two shares can differ by.
        row["gain"] = Interval(*np.clip([gain.value, gain.low, gain.high], -1, 1).tolist())
    return row
