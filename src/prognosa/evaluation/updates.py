"""How far an update moved forecasts, and how they score before and after it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.evaluation.folds import DEFAULT_FOLDS, Fold, make_folds
from prognosa.models.attachments import SurvivalShift, UpdateEffect, UpdateSummary
from prognosa.models.fitting import number_classes
from prognosa.models.forecast import Forecast
from prognosa.models.model import Model
from prognosa.models.updating import update_model
from prognosa.support.parallel import parallel_map
from prognosa.survival.brier import brier_skill
from prognosa.survival.censoring import last_supported_month
from prognosa.survival.concordance import concordance
from prognosa.survival.curves import interpolate

FEWEST_TO_SCORE = 25
MONTHS_SCORED = 9

Pieces = list[tuple[np.ndarray, Forecast]]
"""Forecasts with their patients' positions; together they cover a cohort once."""


def measure_update(
    before: Model,
    after: Model,
    patients: Cohort,
    reference: Cohort | None,
    settings: Mapping[str, Any] | None,
    seed: int,
) -> UpdateSummary:
    """The updated model has seen the new patients, so each is scored by an update made without them."""
    new = _effect(*_forecasts(before, after, patients), "too few to score", {})
    if len(patients) >= FEWEST_TO_SCORE and (
        patients.outcome is None or patients.outcome.event.sum() >= DEFAULT_FOLDS
    ):
        folds = make_folds(patients, DEFAULT_FOLDS, 1, seed)
        work = partial(_update_without, before, patients, settings, seed)
        pieces = list(parallel_map(work, folds, "Scoring the update"))
        earlier = [(rows, before.forecast(patients.take(rows), bands=False)) for rows, _ in pieces]
        new |= {
            "scored": "each scored by an update that left them out; C is the mean of five folds",
            "scores": _paired(before, earlier, pieces, patients),
        }
    if reference is None:
        return {"new": new, "reference": None}
    seen = after.share_seen(reference)
    scored = "the model was trained on them, so both scores flatter it" if seen else "seen by neither model"
    old, now = _forecasts(before, after, reference)
    everyone = np.arange(len(reference))
    scores = _paired(before, [(everyone, old)], [(everyone, now)], reference)
    return {"new": new, "reference": _effect(old, now, scored, scores)}


def _update_without(
    model: Model, patients: Cohort, settings: Mapping[str, Any] | None, seed: int, fold: Fold
) -> tuple[np.ndarray, Forecast]:
    updated = update_model(model, patients.take(fold.train), settings, seed)
    return fold.test, updated.forecast(patients.take(fold.test), bands=False)


def _forecasts(before: Model, after: Model, cohort: Cohort) -> tuple[Forecast, Forecast]:
    return before.forecast(cohort, bands=False), after.forecast(cohort, bands=False)


def _effect(old: Forecast, new: Forecast, scored: str, scores: dict[str, list[float]]) -> UpdateEffect:
    moved: SurvivalShift | None = None
    if old.scale is not None:
        month = min(36.0, old.scale.horizon, old.scale.end)
        change = np.abs(new.spared(month) - old.spared(month))
        regrouped = np.mean(old.risk_group != new.risk_group)
        moved = {
            "month": month,
            "mean": float(change.mean()),
            "most": float(change.max()),
            "new_risk_group": float(regrouped),
        }
    new_label = float(np.mean(old.label != new.label)) if old.classes else None
    return {"moved": moved, "new_label": new_label, "scored": scored, "scores": scores}


def _paired(before: Model, earlier: Pieces, after: Pieces, cohort: Cohort) -> dict[str, list[float]]:
    old, new = held_out_scores(before, earlier, cohort), held_out_scores(before, after, cohort)
    return {key: [old[key], new[key]] for key in old if np.isfinite([old[key], new[key]]).all()}


def held_out_scores(model: Model, pieces: Pieces, cohort: Cohort) -> dict[str, float]:
    """C within each piece, skill against `model`'s training Kaplan-Meier curve, and accuracy."""
    scores = {}
    rows = np.concatenate([rows for rows, _ in pieces])
    outcome, cohort_survival = cohort.outcome, model.summary.cohort_survival
    if outcome is not None and model.scale is not None and cohort_survival is not None:
        within = [
            concordance(outcome.take(at[outcome.known[at]]), f.risk[outcome.known[at]]) for at, f in pieces
        ]
        scores["c_index"] = float(np.mean([value for value in within if np.isfinite(value)] or np.nan))
        known = outcome.known[rows]
        followed = outcome.take(rows[known]).cause_specific()
        last = min(last_supported_month(followed), model.scale.horizon)
        if last > 0:
            months = np.linspace(last / 5, last, MONTHS_SCORED)
            survival = np.vstack([forecast.cause_specific().spared(months) for _, forecast in pieces])[known]
            plain = np.repeat(
                interpolate(model.scale.months, cohort_survival[None], months), len(followed), axis=0
            )
            scores["brier_skill"] = brier_skill(followed, survival, plain, months)
    if (classes := number_classes(cohort, model.classes)) is not None and (
        labelled := classes[rows] >= 0
    ).any():
        predicted = np.concatenate([forecast.probabilities.argmax(axis=1) for _, forecast in pieces])
        scores["accuracy"] = float(np.mean((predicted == classes[rows])[labelled]))
    return scores
