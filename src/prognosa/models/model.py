"""A trained model: it turns a cohort into a forecast, from whichever modalities are present."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort, as_names, require_cohort
from prognosa.cohort.endpoints import Endpoint
from prognosa.cohort.kinds import kind_of
from prognosa.features.combinations import Combination, combination_notes
from prognosa.features.features import Features
from prognosa.features.preprocessor import Preprocessor
from prognosa.models.attachments import Attachments
from prognosa.models.competing import CompetingRisks
from prognosa.models.estimator import Estimator
from prognosa.models.fingerprint import CohortFingerprint
from prognosa.models.forecast import Forecast, no_data_note
from prognosa.models.label_skill import LabelSkill
from prognosa.models.learner import REGION_NETWORKS, Learner
from prognosa.models.matching import cohort_of_frame, match_modalities, split_columns
from prognosa.models.migration import from_format_1
from prognosa.models.risk_scale import RiskScale
from prognosa.models.strata import Strata
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notebook import notebook_table
from prognosa.support.output import forcing, note_input
from prognosa.support.state import from_state, load_state, save_state

if TYPE_CHECKING:
    from prognosa.imaging.reader import ImageReader

FORMAT_VERSION = 2
OTHER_DEATH_MODEL = "bayes"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingCohort:
    """One cohort that a model learned from. `known` counts the values in each column of its narrow tables."""

    cohort: str
    patients: int
    events: int
    patients_with: dict[str, int]
    fingerprint: CohortFingerprint = field(repr=False)
    known: dict[str, dict[str, int]] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, repr=False)
class Summary:
    """`lineage` starts with the training cohort and gains an entry with each update.

    `cohort_survival` is the training patients' Kaplan-Meier curve on the model's grid. With competing
    events, `cohort_incidence` is their Aalen-Johansen curve. `description` says whom
    the model is for. `unmet` are pairs of common findings that no training patient had together.
    `borrowed` are the cohorts behind its priors.
    """

    definition: Endpoint
    simulated: bool
    seed: int
    lineage: tuple[TrainingCohort, ...]
    cohort_survival: np.ndarray | None
    priors: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    strata: Strata | None = None
    cohort_incidence: np.ndarray | None = None
    description: str = ""
    unmet: tuple[Combination, ...] = ()
    label_skill: LabelSkill | None = None
    borrowed: tuple[TrainingCohort, ...] = ()

    @property
    def learned_from(self) -> tuple[TrainingCohort, ...]:
        return (*self.lineage, *self.borrowed)

    @property
    def endpoint(self) -> str:
        return self.definition.label

    @property
    def disease_specific(self) -> bool:
        return self.definition.disease_specific

    def __repr__(self) -> str:
        cohorts = (
            f"{each.cohort} ({each.patients:,} patients, {each.events:,} events)" for each in self.lineage
        )
        return f"{self.endpoint or 'a label'}, from {', then '.join(cohorts)}"


@dataclass(frozen=True, repr=False)
class Model:
    """A trained model, from `prognosa.train` or `prognosa.load`.

    Attributes
    ----------
    summary : Summary
        Whom it learned from, and which endpoint.
    classes : tuple of str
        The subtypes that it predicts, if any.
    attachments : dict
        Its advice policy, its cross-validated accuracy and what the last update changed, where it has them.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> prognosa.train(cohort).classes
    ('adenocarcinoma', 'squamous')
    """

    learner: Learner
    summary: Summary
    preprocessors: dict[str, Preprocessor]
    estimator: Estimator
    scale: RiskScale | None
    classes: tuple[str, ...] = ()
    other_death: Estimator | None = None
    readers: dict[str, ImageReader] = field(default_factory=dict)
    attachments: Attachments = field(default_factory=Attachments)
    device: str = "auto"

    @property
    def name(self) -> str:
        """Such as "bayes"."""
        return self.learner.name

    @property
    def settings(self) -> dict[str, Any]:
        """All of the model's settings, defaults included."""
        return self.learner.settings.model_dump(mode="json")

    def __repr__(self) -> str:
        return f"<Model {self.name} of {self.summary!r}>"

    def _repr_html_(self) -> str:
        rows = [
            {"modality": name, "kind": each.kind, "reads": listing(each.columns), "burden": each.burden}
            for name, each in self.preprocessors.items()
        ]
        return notebook_table(self, pd.DataFrame(rows))

    def predict(
        self, cohort: Cohort | pd.DataFrame, modalities: Iterable[str] | None = None, *, survived: float = 0
    ) -> Forecast:
        """Check the patients against the training data, then forecast. Notes are logged as warnings.

        Parameters
        ----------
        cohort : Cohort or DataFrame
            A frame has a row a patient, and columns named as in training. Write `modality:column` for a
            name that two modalities share.
        modalities : names, optional
            Use only these.
        survived : float, optional
            The month at which the patients are known to be event-free. See `Forecast.given_survival`.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> import prognosa
        >>> model = prognosa.train(prognosa.simulate(200).cohort.only("clinical"))
        >>> young, old = model.predict(pd.DataFrame({"age": [45, 80]})).survival(36)
        >>> bool(young > old)
        True
        """
        cohort, notes = self.prepare(cohort, modalities)
        forecast = self.forecast(cohort).with_notes(*cohort.notes, *notes).given_survival(survived)
        for note in forecast.notes:
            log.warning("%s", note)
        return forecast

    def prepare(
        self, cohort: Cohort | pd.DataFrame, modalities: Iterable[str] | None = None, learning: bool = False
    ) -> tuple[Cohort, list[str]]:
        """The cohort as this model reads it, images measured, and notes.

        Refuses what would give a wrong forecast. When `learning`, a column of new categories is welcome.
        """
        frame = isinstance(cohort, pd.DataFrame)
        cohort = cohort_of_frame(cohort, self.preprocessors) if frame else require_cohort(cohort)
        cohort = self.set_strata_aside(cohort)
        cohort = split_columns(cohort, self.preprocessors) if frame else cohort
        wanted = list(self.preprocessors) if modalities is None else as_names(modalities, self.preprocessors)
        if unknown := [name for name in wanted if name not in self.preprocessors]:
            raise InputError(
                f'The model has no modality "{unknown[0]}". {suggestion(unknown[0], self.preprocessors)}'
            )
        used, notes = match_modalities(self.preprocessors, cohort, wanted)
        problems = []
        for name in used:
            trained = self.preprocessors[name]
            if name in self.readers:
                from prognosa.modalities.images import measured

                pixels = self.estimator.reads_pixels
                used[name], unreadable = measured(self.readers[name], used[name], cohort.ids, pixels, trained)
                notes += unreadable
            try:
                notes += kind_of(trained.kind).review(trained, used[name], cohort.ids)
            except InputError as error:
                problems += [p for p in error.problems if not (learning and p.kind == "new_categories")]
        if problems:
            raise InputError(*problems)
        return replace(cohort, modalities=used), notes

    def set_strata_aside(self, cohort: Cohort) -> Cohort:
        return cohort if self.summary.strata is None else self.summary.strata.set_aside(cohort)

    @property
    def ranked(self) -> Estimator:
        """The estimator whose curves are ranked, explained and advised on."""
        if self.other_death is None or self.scale is None or not self.scale.of_incidence:
            return self.estimator
        return CompetingRisks(self.estimator, self.other_death)

    def share_seen(self, cohort: Cohort) -> float:
        """About what share of these patients the model learned from."""
        patients = cohort if cohort.trainable.all() else cohort.take(cohort.trainable)
        return max(trained_on.fingerprint.share_known(patients) for trained_on in self.summary.learned_from)

    def endpoint_mismatch(self, cohort: Cohort) -> str | None:
        """Why the cohort's outcome is not the one that the model learned, if the two say so."""
        ours, theirs = self.summary.definition, cohort.endpoint
        if cohort.outcome is None or self.scale is None or not ours.mismatch(theirs):
            return None
        return (
            f"The model learned {ours.label} ({ours.survival}), but {cohort.name} has "
            f"{theirs.label} ({theirs.survival})."
        )

    def code(self, cohort: Cohort) -> Features:
        features, strata = Features.code(self.preprocessors, cohort), self.summary.strata
        if strata is None:
            return features
        found = strata.find(cohort)
        return replace(features, strata=found, notes=(*features.notes, *strata.notes(found, cohort.ids)))

    def forecast(self, cohort: Cohort, bands: bool = True) -> Forecast:
        """Forecast without checks or logging, for a prepared cohort or a fold of the training one."""
        return self.forecast_coded(self.code(cohort), cohort.ids, bands)

    def notes_on(self, features: Features, ids: np.ndarray) -> tuple[str, ...]:
        """What weakens the forecasts of these coded patients."""
        notes = (*features.notes, *combination_notes(self.summary.unmet, features, ids))
        if self.summary.label_skill is not None:
            notes += tuple(self.summary.label_skill.notes())
        if self.preprocessors and (bare := ids[~features.present.any(axis=1)]).size:
            notes += (no_data_note(bare),)
        return notes

    def forecast_coded(self, features: Features, ids: np.ndarray, bands: bool = True) -> Forecast:
        other = None if self.other_death is None else self.other_death.estimate(features, bands)
        return Forecast(
            ids,
            tuple(self.preprocessors),
            features.present,
            self.estimator.estimate(features, bands, self.device),
            self.scale,
            self.classes,
            other,
            self.summary.definition,
            self.notes_on(features, ids),
        )

    def attention(self, cohort: Cohort) -> pd.DataFrame:
        """How each pathway divides its attention among a patient's regions, in a network that has both.

        Parameters
        ----------
        cohort
            Patients with images.

        Returns
        -------
        DataFrame
            `patient_id`, `pathway`, `modality`, `region`, its `share` of the tissue, and `attention`. Both
            sum to 1 over a patient's regions. `Explained.tiles` gives each tile's `region`. It is the
            attention of the network's first member.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(100).cohort.only("clinical")
        >>> prognosa.train(cohort).attention(cohort)
        Traceback (most recent call last):
        prognosa.support.errors.InputError: bayes has no attention over regions. Train porpoise, ...
        """
        cohort = self.prepare(cohort)[0]
        if (table := self.estimator.attention(self.code(cohort), self.device)) is None:
            raise InputError(
                f"{self.name} has no attention over regions. Train {', '.join(REGION_NETWORKS[:-1])} or "
                f"{REGION_NETWORKS[-1]} on a cohort with images."
            )
        table.insert(0, "patient_id", cohort.ids[table.pop("patient")])
        return table

    def training_curve(self) -> pd.DataFrame:
        """A network's losses after each epoch of its training, or of its last update.

        Returns
        -------
        DataFrame
            `epoch`, `training_loss`, `held_out_loss`, and whether that epoch's weights were `kept`.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(100).cohort.only("clinical")
        >>> len(prognosa.train(cohort, "mlp", settings={"width": 8, "epochs": 3}).training_curve())
        3
        """
        if (curve := self.estimator.training_curve()) is None:
            raise InputError(f"This {self.name} model has no training curve. Train a network, such as mlp.")
        return curve

    def save(self, path: str | Path, *, force: bool = False) -> None:
        """Write a folder that holds no pickle and no patient's rows. `prognosa.load` opens it.

        Parameters
        ----------
        path
            The folder. An earlier model there is replaced.
        force
            Also replace a model.json that is edited, or is no model's.

        Examples
        --------
        >>> import tempfile
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     prognosa.train(cohort).save(folder)
        ...     Path(folder, "model.json").exists()
        True
        """
        if not self.learner.built_in:
            raise InputError(
                f"{self.name} is not one of Prognosa's own models, and a saved model holds no code. Keep the "
                "script that trains it, or save a built-in model such as bayes."
            )
        state = {
            "name": self.name,
            "settings": self.settings,
            "summary": self.summary,
            "classes": self.classes,
            "scale": self.scale,
            "schema": list(self.preprocessors.values()),
            "estimator": self.estimator.state(),
            "other_death": None if self.other_death is None else self.other_death.state(),
            "readers": {name: reader.state() for name, reader in self.readers.items()},
            "attachments": self.attachments,
        }
        with forcing(force):
            save_state(path, "model", FORMAT_VERSION, state)

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Model:
        state = load_state(path, "model", FORMAT_VERSION, [from_format_1])
        for file in Path(path).glob("model.*"):
            note_input(file)
        readers = {}
        if state["readers"]:
            from prognosa.imaging.reader import ImageReader

            readers = {
                name: ImageReader.from_state(saved, device) for name, saved in state["readers"].items()
            }
        learner, other = Learner.of(state["name"], state["settings"]), state["other_death"]
        return cls(
            learner,
            from_state(Summary, state["summary"]),
            {saved["name"]: Preprocessor.from_state(saved) for saved in state["schema"]},
            learner.estimator.from_state(state["estimator"]),
            None if state["scale"] is None else from_state(RiskScale, state["scale"]),
            tuple(state["classes"]),
            None
            if other is None
            else Learner.of("km" if "curves" in other else OTHER_DEATH_MODEL).estimator.from_state(other),
            readers,
            state["attachments"],
            device,
        )


def as_models(given: Iterable[Model | str | Path] | Model | str | Path) -> list[Model]:
    return [as_model(each) for each in ([given] if isinstance(given, Model | str | Path) else given)]


def as_model(given: Model | str | Path, device: str = "auto") -> Model:
    if isinstance(given, str | Path):
        return Model.load(given, device)
    if not isinstance(given, Model):
        raise InputError(
            f"Expected a Model or its folder, not a {type(given).__name__}. Make one with train."
        )
    return given
