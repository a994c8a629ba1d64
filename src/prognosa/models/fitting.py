"""Training a model. Everything that is learned is learned here, from the patients given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.modality import Table
from prognosa.features.combinations import unmet_combinations
from prognosa.features.features import Features
from prognosa.models.competing import CompetingRisks
from prognosa.models.estimator import Training
from prognosa.models.fingerprint import NOBODY, CohortFingerprint
from prognosa.models.label_skill import LabelSkill
from prognosa.models.learner import DEFAULT_MODEL, Learner, ModelChoice
from prognosa.models.model import OTHER_DEATH_MODEL, Model, Summary, TrainingCohort
from prognosa.models.risk_scale import RiskScale
from prognosa.models.strata import Strata
from prognosa.support.devices import DEVICES
from prognosa.support.errors import InputError, listing
from prognosa.support.threads import one_thread
from prognosa.support.wording import counted
from prognosa.survival.curves import aalen_johansen, kaplan_meier, time_grid
from prognosa.survival.outcome import Outcome

if TYPE_CHECKING:
    from prognosa.imaging.reader import ImageReader

FEWEST_PATIENTS = 10
MOST_CLASSES = 30
NARROW = 60
PATIENTS_FOR_CUTS = 5000
PATIENTS_FOR_SKILL = 3000
ENOUGH_HELD_OUT = 100


@one_thread("blas")
def fit_model(
    cohort: Cohort,
    model: ModelChoice = DEFAULT_MODEL,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    priors: Sequence[Model] = (),
    *,
    kept: bool = True,
) -> Model:
    """Train on the patients who have an outcome or a label. Only unreadable images are logged.

    A model that is not `kept`, such as a fold's, does not spend time on recognising its patients later.
    """
    learner = Learner.of(model, settings)
    if device not in DEVICES:
        raise InputError(f'The device is "{device}". Choose from: {listing(DEVICES)}.')
    if priors and not learner.estimator.takes_priors:
        raise InputError(f"{learner.name} cannot start from a prior. Use the default model, {DEFAULT_MODEL}.")
    if not learner.estimator.predicts_classes:
        if cohort.outcome is None:
            raise InputError(f"{learner.name} predicts survival only, and {cohort.name} has no [outcome].")
        cohort = replace(cohort, label=None)
    cohort, notes = learnable(cohort.in_id_order())
    _require_enough(cohort)
    _require_design(learner, cohort.outcome)
    listed, (cohort, readers) = cohort, with_images_read(cohort, device, [learner])
    unreadable = [
        f"{lost} patients' {name} could not be used."
        for name in readers
        if (lost := len(listed.modalities[name].rows) - len(cohort.modalities[name].rows))
    ]
    features = replace(Features.fit(cohort), strata=None if cohort.outcome is None else cohort.outcome.strata)
    if not features.blocks and learner.name != "km":
        raise InputError(
            f"{cohort.name} has no column that varies between patients. Add a modality that does."
        )
    classes = () if cohort.label is None else tuple(sorted(set(cohort.label[cohort.labelled])))
    outcome = None if cohort.outcome is None else cohort.outcome.take(cohort.outcome.known)
    months = np.empty(0) if outcome is None else time_grid(outcome)
    training = Training(
        features, cohort.outcome, months, number_classes(cohort, classes), len(classes), seed, device
    )
    training = replace(training, secondary_outcomes=cohort.secondary_outcomes)
    if cohort.secondary_outcomes and not learner.estimator.takes_secondary_outcomes and learner.name != "km":
        notes.append(f"{learner.name} does not learn from secondary outcomes; {DEFAULT_MODEL} does.")
    if priors:
        from prognosa.models.borrowing import borrow

        training = replace(training, priors=tuple(borrow(prior, features) for prior in priors))
    estimator = learner.fit(training.cause_specific())

    scale = other_death = None
    if (competing := training.of_competing()) is not None:
        other_death = (learner if learner.name == "km" else Learner.of(OTHER_DEATH_MODEL)).fit(competing)
    if outcome is not None:
        stride = -(-features.size // PATIENTS_FOR_CUTS)
        sample = features if stride == 1 else features.take(np.arange(0, features.size, stride))
        ranked = estimator if other_death is None else CompetingRisks(estimator, other_death)
        curves = ranked.survival(sample, device)
        assert curves is not None
        scale = RiskScale.fit(months, curves, outcome)
    summary = Summary(
        replace(cohort.endpoint, competing=other_death is not None),
        cohort.simulated,
        seed,
        (training_cohort(cohort, features, kept),),
        None if outcome is None else kaplan_meier(outcome, months),
        tuple(prior.summary.lineage[0].cohort for prior in priors),
        (*notes, *unreadable, *features.notes, *_coding_notes(features), *estimator.notes()),
        None if outcome is None else Strata.of(cohort.strata_column, outcome),
        None if outcome is None or other_death is None else aalen_johansen(outcome, months)[0],
        description=cohort.description,
        unmet=unmet_combinations(features),
        borrowed=tuple(each for prior in priors for each in prior.summary.learned_from),
    )
    return Model(
        learner,
        summary,
        features.preprocessors,
        estimator,
        scale,
        classes,
        other_death,
        readers,
        {},
        device,
    )


def with_label_skill(model: Model, cohort: Cohort, seed: int) -> Model:
    """The model, knowing how its label does on patients who are held out of smaller fits of the same kind."""
    if not model.classes or cohort.label is None:
        return model
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(cohort.labelled))[:PATIENTS_FOR_SKILL]
    rows = rows[np.argsort(cohort.label[rows].astype(str), kind="stable")]
    patients = with_images_read(cohort.take(rows), model.device, [model.learner])[0]
    patients = replace(patients, outcome=None, secondary_outcomes=(), strata_column=None)
    true, third = cohort.label[rows], np.arange(len(rows)) % 3
    tested = third < (1 if len(rows) > 3 * ENOUGH_HELD_OUT else 3)
    named, held_out = np.empty(len(rows), dtype=object), True
    try:
        for part in np.unique(third[tested]):
            fitted = fit_model(
                patients.take(third != part), model.learner, None, seed, model.device, kept=False
            )
            named[third == part] = fitted.forecast(patients.take(third == part), bands=False).label
    except InputError:  # Too few to hold any out.
        named, held_out = model.forecast(patients, bands=False).label, False
    skill = LabelSkill.of(named[tested], true[tested], held_out)
    return replace(model, summary=replace(model.summary, label_skill=skill))


def learnable(cohort: Cohort) -> tuple[Cohort, list[str]]:
    """Without the patients who have neither outcome nor label."""
    if cohort.outcome is None and cohort.label is None:
        raise InputError(
            f"{cohort.name} has nothing to learn from. Add an [outcome] or a [label] to cohort.toml."
        )
    blank = ~cohort.trainable
    if not blank.any():
        return cohort, []
    return cohort.take(~blank), [
        f"Left out of training: {counted(int(blank.sum()), 'patient')} with a blank outcome."
    ]


def _require_enough(cohort: Cohort) -> None:
    if len(cohort) < FEWEST_PATIENTS:
        raise InputError(
            f"{cohort.name} has {len(cohort)} patients to train on; it needs {FEWEST_PATIENTS} or more."
        )
    if (outcome := cohort.outcome) is not None:
        if not outcome.event[outcome.known].any():
            raise InputError(
                f"{cohort.name} has no events to learn from. Check event and event_value in [outcome]."
            )
        if not np.nanmax(outcome.months) > 0:
            raise InputError(f"Every follow-up time in {cohort.name} is zero. Check time in [outcome].")
    if (
        cohort.label is not None
        and not 2 <= (count := len(set(cohort.label[cohort.labelled]))) <= MOST_CLASSES
    ):
        raise InputError(
            f"The label of {cohort.name} has {count} classes among the training patients; it needs 2 to "
            f"{MOST_CLASSES}. Check column in [label]."
        )


def _require_design(learner: Learner, outcome: Outcome | None) -> None:
    if outcome is None or learner.estimator.takes_entry_and_strata:
        return
    if keys := [key for key in ("entry", "strata") if getattr(outcome, key) is not None]:
        raise InputError(
            f"{learner.name} cannot allow for {' or '.join(keys)}, so its curves would be wrong. Use one of "
            f"Prognosa's own models, such as {DEFAULT_MODEL}."
        )


def with_images_read(
    cohort: Cohort, device: str, learners: Sequence[Learner]
) -> tuple[Cohort, dict[str, ImageReader]]:
    """Only a cohort with images pays for loading their readers."""
    if all(modality.images is None for modality in cohort.modalities.values()):
        return cohort, {}
    from prognosa.modalities.images import read_images

    return read_images(cohort, device, any(each.estimator.reads_pixels for each in learners))


def number_classes(cohort: Cohort, classes: tuple[str, ...]) -> np.ndarray | None:
    if cohort.label is None or not classes:
        return None
    position = {name.casefold(): at for at, name in enumerate(classes)}
    return np.array([position.get((label or "").casefold(), -1) for label in cohort.label])


def training_cohort(cohort: Cohort, features: Features, kept: bool = True) -> TrainingCohort:
    events = 0 if cohort.outcome is None else int(cohort.outcome.event[cohort.outcome.known].sum())
    patients_with = {name: len(block.rows) for name, block in features.blocks.items()}
    if not kept:
        return TrainingCohort(cohort.name, len(cohort), events, patients_with, NOBODY, {})
    known = {name: _known(m.table) for name, m in cohort.modalities.items() if len(m.table.columns) <= NARROW}
    return TrainingCohort(
        cohort.name, len(cohort), events, patients_with, CohortFingerprint.of(cohort), known
    )


def _known(table: Table) -> dict[str, int]:
    numbers = dict(zip(table.number_columns, (~np.isnan(table.numbers)).sum(axis=0).tolist(), strict=True))
    return numbers | {name: int(np.count_nonzero(cells)) for name, cells in table.text.items()}


def _coding_notes(features: Features) -> list[str]:
    notes = []
    for name, block in features.blocks.items():
        if constant := block.preprocessor.constant:
            notes.append(f"{name}: dropped as constant or unique to each patient: {listing(constant)}.")
        if block.imputed is not None and block.imputed.any():
            gappy = dict.fromkeys(
                block.preprocessor.sources[at] for at in np.flatnonzero(block.imputed.any(axis=0))
            )
            notes.append(f"{name}: blanks are imputed from the patient's other columns in {listing(gappy)}.")
    return notes
