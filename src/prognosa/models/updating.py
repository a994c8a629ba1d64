"""A new model that has also learned from new patients, without the earlier ones."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.features.combinations import still_unmet
from prognosa.models.estimator import Training
from prognosa.models.fitting import learnable, number_classes, training_cohort
from prognosa.models.learner import Learner
from prognosa.models.model import OTHER_DEATH_MODEL, Model
from prognosa.models.risk_scale import supported_months
from prognosa.support.errors import InputError, listing
from prognosa.survival.censoring import FEWEST_AT_RISK
from prognosa.survival.curves import SMALLEST_SURVIVAL, kaplan_meier, time_grid
from prognosa.survival.outcome import Outcome


def require_new_patients(model: Model, cohort: Cohort) -> None:
    """Learning from the same patients twice would count their evidence twice."""
    if share := model.share_seen(learnable(cohort)[0]):
        who = "these patients" if share > 0.95 else f"about {share:.0%} of these patients"
        lineage = listing(
            f"{trained_on.cohort} ({trained_on.patients} patients)"
            for trained_on in model.summary.learned_from
        )
        raise InputError(
            f"The model has already learned from {who}; it knows {lineage}. Give it new patients only."
        )


def update_model(
    model: Model, cohort: Cohort, settings: Mapping[str, Any] | None = None, seed: int = 0
) -> Model:
    """`cohort` must be prepared by the model. Risk groups and the reference patient keep their meaning."""
    resolved = Learner.of(model.learner, settings).settings
    cohort, notes = learnable(with_targets_of(model, cohort))
    if not len(cohort):
        raise InputError(
            f"No patient in {cohort.name} has an outcome or a label that the model can learn from."
        )
    preprocessors, moved = (
        dict(model.preprocessors),
        {name: np.arange(preprocessor.width) for name, preprocessor in model.preprocessors.items()},
    )
    for name, modality in cohort.modalities.items():
        preprocessors[name], moved[name] = preprocessors[name].extended(modality)
        if added := np.delete(np.array(preprocessors[name].names, dtype=object), moved[name]).tolist():
            notes.append(f"{name}: new categories are learned: {listing(added)}.")
    features, strata = replace(model, preprocessors=preprocessors).code(cohort), model.summary.strata

    if cohort.outcome is not None:
        cohort = replace(cohort, outcome=replace(cohort.outcome, strata=features.strata))

    scale, cohort_survival, incidence = (
        model.scale,
        model.summary.cohort_survival,
        model.summary.cohort_incidence,
    )
    if scale is not None and cohort.outcome is not None and cohort_survival is not None:
        outcome = cohort.outcome.take(cohort.outcome.known)
        later = time_grid(outcome)
        months = np.concatenate([scale.months, later[later > scale.months[-1]]])
        earlier_patients = sum(trained_on.patients for trained_on in model.summary.lineage)
        cohort_survival = _pooled_curve(cohort_survival, earlier_patients, outcome, months)
        if incidence is not None:
            incidence = np.pad(incidence, (0, len(months) - len(incidence)), "edge")
        strata = strata and strata.extended(outcome)
        start, supported = supported_months(outcome) if len(outcome) >= FEWEST_AT_RISK else (np.inf, 0.0)
        scale = replace(
            scale,
            start=min(scale.start, start),
            supported=max(scale.end, supported),
            months=months,
            typical=np.pad(scale.typical, (0, len(months) - len(scale.months)), "edge"),
        )
    months = np.empty(0) if scale is None else scale.months
    classes = number_classes(cohort, model.classes)
    training = Training(features, cohort.outcome, months, classes, len(model.classes), seed, model.device)
    estimator = model.estimator.update(training.cause_specific(), moved, resolved)
    other_death = model.other_death
    if other_death is not None:
        competing = training.of_competing() or replace(training, outcome=None, classes=None)
        other_death = other_death.update(competing, moved, Learner.of(OTHER_DEATH_MODEL).settings)
    summary = replace(
        model.summary,
        lineage=(*model.summary.lineage, training_cohort(cohort, features)),
        cohort_survival=cohort_survival,
        strata=strata,
        cohort_incidence=incidence,
        unmet=still_unmet(model.summary.unmet, features),
        simulated=model.summary.simulated or cohort.simulated,
        notes=(*notes, *estimator.notes()),
    )
    return replace(
        model,
        summary=summary,
        preprocessors=preprocessors,
        estimator=estimator,
        scale=scale,
        other_death=other_death,
    )


def with_targets_of(model: Model, cohort: Cohort) -> Cohort:
    """Only what the model predicts can teach it."""
    outcome, label = cohort.outcome, None
    if model.scale is None or (outcome is not None and not outcome.known.any()):
        outcome = None
    if outcome is not None and (mismatch := model.endpoint_mismatch(cohort)):
        raise InputError(
            f"{mismatch} Give the same endpoint; if it is the same, say so with endpoint in [outcome]."
        )
    if (classes := number_classes(cohort, model.classes)) is not None and cohort.label is not None:
        if unknown := sorted(set(cohort.label[cohort.labelled & (classes < 0)])):
            raise InputError(
                f"{cohort.name} has labels that the model does not predict: {listing(unknown)}. "
                f"Its classes are {listing(model.classes)}. Rename or blank them, or train a new model."
            )
        label = cohort.label
    return replace(cohort, outcome=outcome, label=label)


def _pooled_curve(
    earlier: np.ndarray, earlier_patients: int, outcome: Outcome, months: np.ndarray
) -> np.ndarray:
    """Both cohorts' hazards between knots, weighted by about how many of each were still alive."""
    curves = np.array(
        [np.pad(earlier, (0, len(months) - len(earlier)), "edge"), kaplan_meier(outcome, months)]
    )
    curves[:, 0] = 1
    followed = np.array([np.arange(1, len(months)) < len(earlier), months[:-1] < outcome.months.max()])
    entered = np.searchsorted(np.sort(outcome.opening), months[1:])
    weights = np.array([np.full(len(entered), earlier_patients), entered]) * curves[:, :-1] * followed + 1e-12
    kept = curves[:, 1:] / np.maximum(curves[:, :-1], SMALLEST_SURVIVAL)
    return np.concatenate([[1.0], np.cumprod(np.average(kept, axis=0, weights=weights))])
