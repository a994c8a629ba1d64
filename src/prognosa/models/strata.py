"""The strata that a model has baseline hazards for, and finding new patients' own."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.strata import find_strata
from prognosa.cohort.tables.cells import column_key
from prognosa.support.errors import listing
from prognosa.support.notes import Note, private
from prognosa.support.wording import counted
from prognosa.survival.baseline import own_baselines
from prognosa.survival.outcome import Outcome


@dataclass(frozen=True)
class Strata:
    """`names` are the values of `column` that have a baseline of their own."""

    column: str
    names: tuple[str, ...]

    @classmethod
    def of(cls, column: str | None, outcome: Outcome) -> Strata | None:
        return None if outcome.strata is None else cls(column or "stratum", tuple(own_baselines(outcome)))

    def extended(self, outcome: Outcome) -> Strata:
        return replace(self, names=tuple(sorted({*self.names, *own_baselines(outcome)})))

    def find(self, cohort: Cohort) -> np.ndarray:
        """Each patient's, with an empty name where no table says."""
        declared = None if cohort.outcome is None else cohort.outcome.strata
        if declared is not None and column_key(cohort.strata_column or "stratum") == column_key(self.column):
            return declared
        found = find_strata(self.column, len(cohort), cohort.annotations, cohort.modalities.values())
        return declared if declared is not None and not found.any() else found

    def set_aside(self, cohort: Cohort) -> Cohort:
        """With the column moved out of the modalities' tables, so that no choice among them loses it."""
        key, modalities = column_key(self.column), {}
        for name, modality in cohort.modalities.items():
            rest = [column for column in modality.table.columns if column_key(column) != key]
            if len(rest) == len(modality.table.columns):
                modalities[name] = modality
            elif rest:
                modalities[name] = replace(modality, table=modality.table.select(rest))
        annotations = {name: cells for name, cells in cohort.annotations.items() if column_key(name) != key}
        found = self.find(cohort)
        annotations[self.column] = np.where(found == "", None, found)  # type: ignore[call-overload]
        return replace(cohort, modalities=modalities, annotations=annotations)

    def notes(self, strata: np.ndarray, ids: np.ndarray) -> list[Note]:
        known = set(self.names)
        blank, notes = ~strata.astype(bool), []
        unseen = ~blank & np.array([name not in known for name in strata], dtype=bool)
        for chosen, kind, finding in (
            (blank, "no_stratum", f"no {self.column}"),
            (unseen, "unseen_stratum", f"a value of {self.column} that training lacked, or had too few of"),
        ):
            if chosen.any():
                sequel = "the baseline hazard is that of all strata pooled."
                notes.append(
                    Note(
                        f"{counted(int(chosen.sum()), 'patient')} with {finding}",
                        private(f" ({listing(ids[chosen], 4)})"),
                        f": {sequel} The model knows {listing(self.names)}.",
                        kind=kind,
                        column=self.column,
                        patients=ids[chosen],
                        caution=f"With {finding}, {sequel}",
                    )
                )
        return notes
