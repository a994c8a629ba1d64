"""Everything that an evaluation found, as the plain data of metrics.json. The report shows nothing else."""

import math
import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from prognosa.evaluation import sample_size
from prognosa.evaluation.arms import BASELINE, NULL_MODEL
from prognosa.evaluation.bootstrap import Interval
from prognosa.evaluation.centres import centres
from prognosa.evaluation.characteristics import ColumnGroup, hazard_ratios, sources, table_one
from prognosa.evaluation.hazard_ratios import median_with_limits, risk_groups, score_rows
from prognosa.evaluation.held_out import HeldOut
from prognosa.evaluation.net_benefit import net_benefits
from prognosa.evaluation.reliability import calibration, decision_curve, dependent_entry
from prognosa.evaluation.scoring import LabelScorer, Scores, SurvivalScorer
from prognosa.evaluation.study import Study
from prognosa.evaluation.subgroups import subgroups
from prognosa.evaluation.verdict import cautions, verdicts
from prognosa.models.forecast import Forecast
from prognosa.support.notes import Note, worded
from prognosa.support.state import to_state
from prognosa.support.threads import one_thread
from prognosa.support.version import __version__
from prognosa.survival.concordance import concordance

HEADLINES = ("harrell_c", "brier_skill", "mean_class_auc", "accuracy")
SPREAD = (0.05, 0.25, 0.5, 0.75, 0.95)


def plain(value: Any) -> Any:
    """JSON values only, with null for what could not be computed."""
    return _finite(to_state(value))


def _finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _finite(value.tolist())
    return [_finite(item) for item in value] if isinstance(value, list) else value


@one_thread("blas")
def all_metrics(study: Study) -> dict[str, Any]:
    found, listed = verdicts(study), sources(study)
    survival = None if study.survival is None else _survival(study, study.survival, listed)
    models = {name: _model(study, name) for name in study.arms} | _comparator_scores(study)
    for name, by_month in ({} if survival is None else survival["calibration"]).items():
        models[name] |= {f"ici_{own['month']:g}": own["ici"] for own in by_month}
    metrics = {
        "verdict": " ".join(verdict.sentence for verdict in found),
        "verdicts": found,
        "cautions": [worded(caution, "report") for caution in cautions(study)],
        "primary": study.primary.arm.name,
        "models": models,
        "added_value": _added_value(study),
        "comparators": _comparators(study),
        "sites": study.sites and vars(study.sites) | {"telling": study.sites.telling},
        "differences": _differences(study),
        "ablation": _ablation(study),
        "survival": survival,
        "label": None if study.labels is None else _label(study, study.labels),
        "modality_weights": _modality_weights(study),
        "subgroups": subgroups(study),
        "centres": centres(study),
        "cohort": _cohort(study),
        "characteristics": table_one(study, listed),
        "sample_size": None if survival is None else _sample_size(study, survival),
        "design": _design(study),
        "unavailable": list(_unavailable(study)),
        "notes": _notes(study),
    }
    complete: dict[str, Any] = plain(metrics)
    return complete


def _model(study: Study, name: str) -> dict[str, Any]:
    arm, scores = study.arms[name].arm, study.scores[name]
    found = {
        "model": arm.model,
        "built_in": arm.learner.built_in,
        "inputs": arm.inputs,
        "priors": arm.lenders,
    }
    return found | {key: study.estimate(scores, key) for key in scores}


def _added_value(study: Study) -> dict[str, Any]:
    """Survival's test, with the label's inside it; or else the label's."""
    first, *second = study.added_value.values()
    return vars(first) | {
        "baseline": None if study.baseline is None else study.baseline.inputs,
        "within": study.compared_within,
        "label": second[0] if second else None,
    }


def _comparator_scores(study: Study) -> dict[str, Any]:
    about = {"model": "comparator", "built_in": False, "inputs": "", "priors": ""}
    return {
        name: about | {key: study.estimate(found.theirs, key) for key in found.theirs}
        for name, found in study.contests.items()
    }


def _comparators(study: Study) -> dict[str, Any]:
    """Who has each comparator, and the primary model's scores on them."""
    return {
        name: {
            "patients": len(found.survival.reference),
            "events": found.survival.reference.event.sum(),
            "primary": {key: study.estimate(found.ours, key) for key in found.ours},
        }
        for name, found in study.contests.items()
    }


def _sample_size(study: Study, found: dict[str, Any]) -> dict[str, Any] | None:
    survival, primary = study.survival, study.primary.arm.name
    if survival is None or not found["calibration"].get(primary) or not survival.reference.event.any():
        return None
    month, patients = survival.horizons.months[-1], len(survival.reference)
    if study.trained is not None:
        own: dict[str, Interval] = found["calibration"][primary][-1]
        own = own | {"harrell_c": study.estimate(study.scores[primary], "harrell_c")}
        needs = sample_size.for_validation(patients, own)
        return {"month": month, "patients": patients, **needs} if needs["needed"] else None
    baseline = sample_size.parameters_of(study.coded.baseline)
    parameters = {primary: baseline + sample_size.parameters_of(study.coded.added), BASELINE: baseline}
    models = {}
    for name in (name for name in parameters if name in study.arms):
        pooled = study.arms[name].first_repeat(survival.scored)
        score = np.log(pooled.gather(lambda forecast: forecast.cause_specific().hazard_ratio))
        models[name] = sample_size.for_development(
            parameters[name], score, survival.outcome.take(pooled.patients), month
        )
    patients = int(survival.outcome.known.sum())
    return {"month": month, "patients": patients, "needed": models[primary]["needed"], "models": models}


def _differences(study: Study) -> dict[str, Any]:
    """Each model asked for less each reference, and each further model less the primary one."""
    found: dict[str, Any] = {}
    for held_out in study.asked:
        name = held_out.arm.name
        others = [] if name == NULL_MODEL else [*study.references, study.primary.arm.name]
        ours = study.scores[name]
        found[name] = {
            other: {key: study.difference(ours, study.scores[other], key) for key in ours}
            for other in others
            if other != name
        }
    found[study.primary.arm.name] |= {
        name: {key: study.difference(own.ours, own.theirs, key) for key in own.ours}
        for name, own in study.contests.items()
    }
    return found


def _ablation(study: Study) -> dict[str, Any]:
    full = study.scores[study.primary.arm.name]
    keys = [key for key in HEADLINES if key in full]

    def gain(ours: Scores, theirs: Scores) -> dict[str, Any]:
        return {key: study.difference(ours, theirs, key) for key in keys}

    found = {}
    for name, roles in study.ablation.items():
        first = next(iter(study.ablation.values()))["alone"]
        found[name] = {
            **{role: {key: study.estimate(scores, key) for key in keys} for role, scores in roles.items()},
            "gain_when_added": gain(roles["added"], first) if "added" in roles else None,
            "loss_when_left_out": gain(full, roles["left_out"]),
        }
    return found


def _survival(study: Study, survival: SurvivalScorer, listed: list[ColumnGroup]) -> dict[str, Any]:
    horizons = survival.horizons
    drawn = {name: held_out for name, held_out in study.arms.items() if name != NULL_MODEL}
    if study.primary.arm.name in drawn:
        drawn = {study.primary.arm.name: study.primary, **drawn}
    # Net benefit can be compared only on the same patients.
    complete = {name: own for name, own in study.contests.items() if own.survival is survival}
    deciding = {
        month: drawn | {name: own.held_out for name, own in complete.items() if month in own.months}
        for month in horizons.months
        if drawn
    }
    by_fold = {name: list(_by_fold(survival, held_out)) for name, held_out in drawn.items()}
    return {
        "horizons": horizons.months,
        "last_supported_month": horizons.limit,
        "brier_window": horizons.window[[0, -1]] if horizons.months else None,
        "subgroup_month": horizons.middle if horizons.months else None,
        "competing_risks": survival.outcome.other_death is not None,
        "entry_effect": effect._asdict() if (effect := dependent_entry(survival, study.primary)) else None,
        "by_fold": by_fold,
        "by_repeat": {
            name: pd.DataFrame(rows).groupby("repeat")["harrell_c"].mean().tolist()
            for name, rows in by_fold.items()
        },
        "risk_groups": risk_groups(survival, study.primary, study.folds.widening),
        "calibration": {
            name: [calibration(survival, held_out, month) for month in horizons.months]
            for name, held_out in drawn.items()
        }
        | {
            name: [calibration(own.survival, own.held_out, month, other_cause=False) for month in own.months]
            for name, own in study.contests.items()
            if own.months and drawn
        },
        "decision_curves": [decision_curve(survival, arms, month) for month, arms in deciding.items()],
        "net_benefit": list(net_benefits(study, survival, deciding)),
        "hazard_ratios": {
            "scores": score_rows(survival, study.primary),
            **hazard_ratios(study, survival, listed),
        },
    }


def _by_fold(survival: SurvivalScorer, held_out: HeldOut) -> Iterator[dict[str, Any]]:
    for fold, forecast in held_out:
        kept = survival.scored[fold.test]
        outcome = survival.outcome.take(fold.test[kept])
        counts = {"patients": len(outcome), "events": outcome.event.sum()}
        yield {
            "repeat": fold.repeat,
            "fold": fold.name,
            **counts,
            "harrell_c": concordance(outcome, forecast.risk[kept]),
        }


def _label(study: Study, labels: LabelScorer) -> dict[str, Any]:
    return {
        "classes": labels.classes,
        "patients": np.bincount(labels.truth[labels.scored], minlength=len(labels.classes)),
        "confusion": labels.confusion(study.primary),
    }


def _modality_weights(study: Study) -> dict[str, Any]:
    """Each modality's weight, and any uncertainty, among the patients who have it."""
    return {
        held_out.arm.name: {
            name: weights for name in held_out.arm.data if (weights := _weights(study, held_out, name))
        }
        for held_out in study.asked
        if len(held_out.arm.data) > 1
    }


def _weights(study: Study, held_out: HeldOut, modality: str) -> dict[str, Any]:
    def read(forecast: Forecast) -> np.ndarray:
        values = np.full((len(forecast), 2), np.nan)
        if modality in forecast.modalities:
            at, uncertainties = forecast.modalities.index(modality), forecast.estimate.uncertainties
            values[:, 0] = forecast.weights[:, at]
            values[:, 1] = np.nan if uncertainties is None else uncertainties[:, at]
            values[~forecast.present[:, at]] = np.nan
        return values

    values = held_out.first_repeat(study.scorer.tested).gather(read).T
    return {
        key: {"patients": len(known), "mean": known.mean(), "percentiles": np.quantile(known, SPREAD)}
        for key, row in zip(("weight", "uncertainty"), values, strict=True)
        if len(known := row[np.isfinite(row)])
    }


def _cohort(study: Study) -> dict[str, Any]:
    cohort, tested = study.cohort, study.scorer.tested
    used = [name for name in cohort.modalities if any(name in h.arm.data for h in study.arms.values())]
    having = {name: cohort.has(name)[tested] for name in used}
    found = {
        "name": cohort.name,
        "simulated": cohort.simulated or bool(study.trained and study.trained.simulated),
        "endpoint": cohort.endpoint.label,
        "disease_specific": cohort.endpoint.disease_specific,
        "patients": len(cohort),
        "blank": (~cohort.trainable).sum(),
        "not_tested": (cohort.trainable & ~tested).sum(),
        "tested": tested.sum(),
        "complete": np.all([np.ones(tested.sum(), bool), *having.values()], axis=0).sum(),
        "modalities": {
            name: {
                "kind": cohort.modalities[name].kind,
                "columns": len(cohort.modalities[name].table.columns),
                "patients": present.sum(),
            }
            for name, present in having.items()
        },
        "labelled": None if study.labels is None else study.labels.scored.sum(),
    }
    if study.survival is not None:
        outcome = study.survival.reference
        followed, *limits = vars(median_with_limits(outcome.of_censoring())).values()
        found |= {
            "with_outcome": len(outcome),
            "events": outcome.event.sum(),
            "other_deaths": None if outcome.other_death is None else outcome.other_death.sum(),
            "words": replace(cohort.endpoint, competing=outcome.other_death is not None).words(),
            "entered_late": None if outcome.entry is None else (outcome.entry > 0).sum(),
            "strata_column": cohort.strata_column,
            "strata": len(outcome.by_stratum()) or None,
            "median_follow_up_months": followed,
            "median_follow_up_limits": limits,
            "median_months": median_with_limits(outcome),
        }
    return found


def _design(study: Study) -> dict[str, Any]:
    packages = ["numpy", "scipy", "pandas"]
    if any(held_out.arm.learner.estimator.reads_pixels for held_out in study.asked):
        packages.append("torch")
    trained = study.trained
    return {
        "external": trained is not None,
        "description": study.folds.description,
        "repeats": max(fold.repeat for fold in study.folds),
        "seed": study.seed,
        "resamples": study.scorer.counts.shape[1] - 1,
        "widening": study.folds.widening,
        "settings": study.settings,
        "trained_on": [
            {"cohort": trained_on.cohort, "patients": trained_on.patients, "events": trained_on.events}
            for trained_on in (() if trained is None else trained.lineage)
        ],
        "versions": {
            "prognosa": __version__,
            "python": platform.python_version(),
            **{package: str(import_module(package).__version__) for package in packages},
        },
    }


def _unavailable(study: Study) -> Iterator[str]:
    if study.survival is not None:
        horizons, outcome = study.survival.horizons, study.survival.reference
        for month in horizons.unsupported:
            yield (
                f"Nothing is scored at {month:g} months: follow-up supports months {horizons.start:.3g} to "
                f"{math.floor(10 * horizons.limit) / 10:g} in every fold."
            )
        for month in horizons.months:
            if not outcome.event[outcome.months <= month].any():
                yield f"Month {month:g} has no AUC or calibration slope: nobody had the event by then."
        for name, own in study.contests.items():
            if lost := [
                month for month in study.cohort.comparators[name].survival if month not in own.months
            ]:
                yield f"{name} has no Brier score or calibration at month {lost[0]:g}, which is not scored."
    for name in study.cohort.comparators.keys() - study.contests.keys():
        yield f"{name} is not scored: no tested patient who has it had the event."
    if study.ablate and not study.ablation:
        yield "There is no ablation, because the model has fewer than two modalities."
    for name, reason in study.failures.items():
        yield f"{name} could not be fitted. {reason}"


def _notes(study: Study) -> list[str]:
    found = (note for held_out in study.asked for forecast in held_out.forecasts for note in forecast.notes)
    # Single patients' cautions are in their rows, and the common ones at the top.
    fitting = (note for note in found if not (isinstance(note, Note) and note.caution))
    notes = [*study.cohort.notes, *study.folds.notes, *study.notes, *fitting]
    return list(dict.fromkeys(worded(note, "report") for note in notes))
