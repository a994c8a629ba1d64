"""From a JSON body to patients that the model has checked."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.records import Records, cohort_of
from prognosa.cohort.tables.cells import categories, cell_text, column_key
from prognosa.models.forecast import DEFAULT_MONTHS
from prognosa.models.model import Model
from prognosa.support.errors import PROBLEMS_SHOWN, InputError, listing, suggestion
from prognosa.support.notes import Note
from prognosa.web import images, limits
from prognosa.web.fields import LONGEST_TEXT, Fields
from prognosa.web.refusal import FieldError, Refusal, refusal

ID_KEY, STRATUM_KEY = "patient_id", "stratum"

Month = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Months = Annotated[list[Month], Field(min_length=1, max_length=limits.MONTHS)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    patients: list[dict[str, Any]] = Field(min_length=1, max_length=limits.PATIENTS)


class PredictQuestion(Query):
    months: Months = Field([*map(float, DEFAULT_MONTHS)], description="When to give survival.")
    curves: bool = Field(False, description="Also give each whole curve with its band.")
    survived: Month = Field(0, description="The month at which the patients are known to be event-free.")


class ExplainQuestion(Query):
    patients: list[dict[str, Any]] = Field(min_length=1, max_length=limits.EXPLAINED_PATIENTS)
    months: Month | None = Field(None, description="Explain the chance of the event by this month.")
    contributions: bool = Field(True, description="Give every feature's contribution, not only the largest.")


class AdviseQuestion(Query):
    budget: float | None = Field(None, ge=0, allow_inf_nan=False, description="Mean burden a patient.")
    months: Month | None = Field(None, description="The month at which the reason gives survival.")
    threshold: float | None = Field(
        None, gt=0, lt=1, description="A risk at `months`. Tests are valued by the chance of crossing it."
    )


Asked = TypeVar("Asked", bound=Query)


def parse(kind: type[Asked], body: bytes) -> Asked:
    # orjson takes 9 ms for 1,000 patients, against pydantic's 21. pydantic reads NaN, and words the refusals.
    with suppress(orjson.JSONDecodeError, ValidationError):
        return kind.model_validate(orjson.loads(body))
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)[:PROBLEMS_SHOWN]
        raise Refusal(
            FieldError(each["loc"], f"{'.'.join(map(str, each['loc'])) or 'body'}: {each['msg']}.")
            for each in found
        ) from None


class Intake:
    """Checks requests against one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._labels = {ID_KEY} | ({STRATUM_KEY} if model.summary.strata else set())
        self._kinds = {name: preprocessor.kind for name, preprocessor in model.preprocessors.items()}
        self._fields = {name: Fields(preprocessor) for name, preprocessor in model.preprocessors.items()}

    def _records(self, patients: list[dict[str, Any]]) -> dict[str, dict[int, dict[str, Any]]]:
        """Each modality's records, by row."""
        records: dict[str, dict[int, dict[str, Any]]] = {name: {} for name in self._fields}
        problems: list[FieldError] = []
        for row, patient in enumerate(patients):
            for name, record in patient.items():
                if name in self._labels:
                    fault = type(record) not in (str, int) and f"{name} must be text or a whole number."
                elif name not in records:
                    shown = name[:LONGEST_TEXT]
                    fault = f'There is no modality "{shown}". {suggestion(shown, self._fields)}'
                elif isinstance(record, dict):
                    records[name][row], fault = record, False
                else:
                    fault = record is not None and f"{name} must be an object of columns and values, or null."
                if fault:
                    problems.append(FieldError(("patients", row, name), fault))
                    if len(problems) >= PROBLEMS_SHOWN:
                        raise Refusal(problems)
        if problems:
            raise Refusal(problems)
        if sum(len(own) * len(self._fields[name].known) for name, own in records.items()) > limits.CELLS:
            raise refusal(
                f"The request fills more than {limits.CELLS:,} cells. Send fewer patients.", "patients"
            )
        return records

    def _clean(
        self, given: dict[str, dict[int, dict[str, Any]]], thorough: bool = False
    ) -> tuple[dict[str, Records], list[str]]:
        """The records under the model's own column names, and notes on the columns that it ignores."""
        problems: list[FieldError] = []
        cleaned, notes = {}, list[str]()
        for name, by_row in given.items():
            fields, unused = self._fields[name], dict[str, None]()
            cleaned[name] = Records(by_row)
            if not thorough and all(by_row.values()) and fields.are_plain(cleaned[name]):
                continue
            cleaned[name] = Records(
                {
                    row: fields.clean(record, ("patients", row, name), problems, unused)
                    for row, record in by_row.items()
                    if len(problems) < PROBLEMS_SHOWN
                }
            )
            notes += [f"The model does not use these columns of {name}: {listing(unused)}."] * bool(unused)
        if problems:
            raise Refusal(problems)
        return cleaned, notes

    def _take_pixels(self, patients: list[dict[str, Any]]) -> dict[str, dict[int, np.ndarray]]:
        """Remove from each image's record what only networks read, and give it by modality and row."""
        pixels: dict[str, dict[int, np.ndarray]] = {name: {} for name in self.model.readers}
        for name, found in pixels.items():
            for row, patient in enumerate(patients):
                if (record := patient.get(name)) and isinstance(record, dict):
                    try:
                        found[row] = images.unpack(self.model, name, record.pop(images.PACKED_KEY, ""))
                    except InputError as error:
                        raise refusal(str(error), "patients", row, name, images.PACKED_KEY) from None
        return pixels

    def _lift_strata(self, patients: list[dict[str, Any]]) -> None:
        """A stratum may also come as a file gives it: as a column of one of the patient's tests."""
        if (strata := self.model.summary.strata) is None:
            return
        key = column_key(strata.column)
        for patient in patients:
            for record in [record for record in patient.values() if isinstance(record, dict)]:
                for column in [column for column in record if column_key(column) == key]:
                    patient.setdefault(STRATUM_KEY, cell_text(record.pop(column))[:LONGEST_TEXT])

    def read(self, question: Query) -> Cohort:
        """The patients as the model reads them. The cohort's notes say what was absent, unused or unusual."""
        patients = question.patients
        for label in self._labels:
            for patient in patients:
                if patient.get(label, "") is None:
                    del patient[label]
        pixels = self._take_pixels(patients)
        self._lift_strata(patients)
        by_modality = self._records(patients)
        records, notes = self._clean(by_modality)
        ids = [str(patient.pop(ID_KEY, row + 1)) for row, patient in enumerate(patients)]
        annotations = {}
        if strata := self.model.summary.strata:
            annotations[strata.column] = categories(
                [str(patient.pop(STRATUM_KEY, "")) for patient in patients]
            )
        try:
            cohort = cohort_of(records, self._kinds, ids)
            given = {name: modality for name, modality in cohort.modalities.items() if len(modality.rows)}
            for name in given.keys() & pixels.keys():
                extracted = np.array([pixels[name][row] for row in given[name].rows])
                given[name] = replace(given[name], extracted=extracted)
            # Naming only the modalities given spares a note on each test that has not been done yet.
            cohort, found = self.model.prepare(
                replace(cohort, modalities=given, annotations=annotations), list(given)
            )
        except InputError as error:
            self._clean(by_modality, thorough=True)
            shown = error.problems[:PROBLEMS_SHOWN]
            raise Refusal(FieldError(_path(note, ids, patients), note) for note in shown) from None
        return replace(cohort, notes=(*notes, *found))


def _path(problem: Note, ids: list[str], patients: list[dict[str, Any]]) -> tuple[str | int, ...]:
    """Where a column is judged as a whole, the patient named is the first who has the modality."""
    for row, patient in enumerate(patients):
        if (
            problem.modality
            and patient.get(problem.modality)
            and ids[row] in (problem.patients or [ids[row]])
        ):
            return ("patients", row, problem.modality, *filter(None, [problem.column]))
    return ("patients",)
