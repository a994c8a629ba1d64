"""Cross-validating models on a cohort, and validating a saved model on another."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort, as_names, require_cohort
from prognosa.evaluation import external
from prognosa.evaluation.arms import (
    BASELINE,
    NO_PRIOR,
    NULL_MODEL,
    Arm,
    Models,
    baseline_arm,
    model_arms,
    with_priors,
)
from prognosa.evaluation.checkpoint import resumable
from prognosa.evaluation.columns import find_column
from prognosa.evaluation.folds import DEFAULT_FOLDS, FoldsChoice, make_folds
from prognosa.evaluation.held_out import CrossValidation, HeldOut
from prognosa.evaluation.metrics import HEADLINES, all_metrics, plain
from prognosa.evaluation.reliability import calibration
from prognosa.evaluation.study import Study, primary_arm
from prognosa.evaluation.subgroups import check_columns
from prognosa.evaluation.treatment import MOST_ARMS
from prognosa.evaluation.tuned import without_searched
from prognosa.evaluation.verdict import cautions, verdicts
from prognosa.models.attachments import Accuracy
from prognosa.models.fitting import learnable, with_images_read
from prognosa.models.forecast import DEFAULT_MONTHS, Months, checked_months
from prognosa.models.learner import DEFAULT_MODEL
from prognosa.models.model import Model, as_model, as_models
from prognosa.support import layouts
from prognosa.support.errors import InputError, listing
from prognosa.support.notebook import notebook_table
from prognosa.support.output import check_output, forcing

MOST_HORIZONS = 8
SMALLEST_SAVED_GROUP = 20

Names = str | Iterable[str]
Thresholds = float | str | Sequence[float]

log = logging.getLogger(__name__)


class Evaluation:
    """Held-out forecasts and what they show. Baselines, scores and intervals are worked out on first use.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> scores = prognosa.evaluate(cohort, folds=2).scores.set_index(["model", "metric"])
    >>> bool(scores.loc[("bayes", "harrell_c"), "low"] > 0.5)
    True
    """

    def __init__(self, study: Study) -> None:
        self._study = study

    def __repr__(self) -> str:
        study = self._study
        models = ", ".join(held_out.arm.name for held_out in study.asked)
        return f"<Evaluation of {models} on {study.cohort.name}: {study.folds.description}>"

    def _repr_html_(self) -> str:
        headlines = self.scores[self.scores["metric"].isin(HEADLINES)]
        return f"{notebook_table(self, headlines)}<p>{escape(self.verdict)}</p>"

    @property
    def models(self) -> dict[tuple[str, int, int | str], Model]:
        """With `keep_models`, each fold's model, by the `model`, `repeat` and `fold` of `predictions`."""
        if not all(held_out.models for held_out in self._study.asked):
            raise InputError("The folds' models were not kept. Give evaluate keep_models=True.")
        return {
            (held_out.arm.name, fold.repeat, fold.name): model
            for held_out in self._study.asked
            for fold, model in zip(held_out.folds, held_out.models, strict=True)
        }

    def _frame(self, arms: Iterable[HeldOut]) -> pd.DataFrame:
        return pd.concat([held_out.to_frame(self._study.months) for held_out in arms], ignore_index=True)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The columns of `predict` for each model asked for, with `model`, `repeat` and `fold`."""
        return self._frame(self._study.asked)

    @cached_property
    def baseline_predictions(self) -> pd.DataFrame:
        """The same for the baseline, or for Kaplan-Meier if the model has no more data than the baseline."""
        study = self._study
        return self._frame([study.arms[name] for name in study.references[:1]] or study.asked)

    @cached_property
    def verdict(self) -> str:
        """Whether the added data beat the baseline, by how much and how surely."""
        found = " ".join(verdict.sentence for verdict in verdicts(self._study))
        for caution in cautions(self._study):
            if caution not in self._study.folds.notes:  # Those were told before the fits.
                log.warning("%s", caution)
        return found

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. Each score has a `value`, and 95% limits `low` and `high`."""
        with resumable():
            return all_metrics(self._study)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each model and score: `model`, `metric`, `value`, `low` and `high`."""
        study = self._study
        rows = [
            {"model": name, "metric": metric, **vars(study.estimate(scores, metric))}
            for name, scores in study.scores.items()
            for metric in scores
        ]
        return pd.DataFrame(rows)

    @cached_property
    def summary(self) -> Accuracy:
        """A few JSON values on the primary model's accuracy, with nothing about any one patient."""
        study = self._study
        ours = study.scores[study.primary.arm.name]
        first = verdicts(study)[0]
        found: Accuracy = plain(
            {
                "model": study.primary.arm.name,
                "design": study.folds.description,
                "patients": len(study.folds.tested),
                "events": None if study.survival is None else study.survival.reference.event.sum(),
                "verdict": self.verdict,
                "answer": first.answer,
                "gain": first.difference,
                "baseline": None
                if first.reference is None
                else study.arms[first.reference].arm.inputs or None,
                **{key: study.estimate(ours, key) for key in HEADLINES if key in ours},
                "calibration": self._calibration(),
            }
        )
        return found

    def _calibration(self) -> dict[str, Any] | None:
        """It is saved with a model, so a group that is small enough to point to a patient is left out."""
        survival = self._study.survival
        if survival is None or not survival.horizons.months:
            return None
        found = calibration(survival, self._study.primary, survival.horizons.middle)
        groups = [
            {key: group[key] for key in ("predicted", "observed")}
            for group in found["groups"]
            if group["patients"] >= SMALLEST_SAVED_GROUP
        ]
        return {key: found[key] for key in ("month", "predicted", "observed")} | {"groups": groups}

    def report(self, path: str | Path, *, manuscript: bool = False, force: bool = False) -> Path:
        """Write report.html, metrics.json, predictions, tables and figures into a folder.

        Parameters
        ----------
        path
            The folder. A path that ends in .html gets the page alone, which is complete in itself, and one
            that ends in .docx the Word document alone.
        manuscript
            Add to a folder report.docx, each figure as PDF and PNG, and the TRIPOD+AI checklist.
        force
            Also replace files there that Prognosa did not write, or that were edited since.

        Returns
        -------
        Path
            The page.
        """
        from prognosa.report.evaluation import write_evaluation

        with forcing(force), resumable():
            check_output(path, layouts.EVALUATION)
            return write_evaluation(path, self._study, self.metrics, self._forecast_files, manuscript)

    def _forecast_files(self) -> dict[str, pd.DataFrame]:
        baseline = {"baseline_predictions.csv": self.baseline_predictions} if self._study.references else {}
        return {"predictions.csv": self.predictions, **baseline}


def _horizons(months: Months, cohort: Cohort) -> tuple[float, ...]:
    """Those asked for, and any at which a comparator gives survival."""
    asked = tuple(dict.fromkeys(checked_months(months).tolist()))
    if not 1 <= len(asked) <= MOST_HORIZONS or 0 in asked:
        raise InputError(f"Give 1 to {MOST_HORIZONS} months above zero to score at, such as 12,36,60.")
    given = (
        month for comparator in require_cohort(cohort).comparators.values() for month in comparator.survival
    )
    return tuple(dict.fromkeys([*asked, *given]))


def _thresholds(given: Thresholds) -> tuple[float, ...]:
    listed = as_names(given) if isinstance(given, str) else np.atleast_1d(given).tolist()
    try:
        risks = [float(str(each).rstrip("% ")) / (100 if "%" in str(each) else 1) for each in listed]
    except ValueError:
        risks = [np.nan]
    if len(risks) > MOST_HORIZONS or not all(0 < risk < 1 for risk in risks):
        raise InputError(f"Give up to {MOST_HORIZONS} thresholds, each a risk such as 0.2 or 20%.")
    return tuple(dict.fromkeys(risks))


def _check_names(cohort: Cohort, arms: Iterable[Arm], treatment: str | None) -> None:
    if taken := cohort.comparators.keys() & {BASELINE, NO_PRIOR, NULL_MODEL, *(arm.name for arm in arms)}:
        raise InputError(f'A comparator is called "{min(taken)}", as is a model in the results. Rename it.')
    check_columns(cohort, [treatment] if treatment else [], "for the treatment")
    if (
        treatment
        and (column := find_column(cohort, treatment))
        and len(set(column.cells[~column.blank])) > MOST_ARMS
    ):
        raise InputError(
            f"{column.name} has over {MOST_ARMS} values. Name a column that gives each patient's arm."
        )


def evaluate(
    cohort: Cohort,
    model: Models = DEFAULT_MODEL,
    *,
    folds: FoldsChoice = DEFAULT_FOLDS,
    repeats: int = 1,
    group_by: str | None = None,
    listed_only: bool = False,
    baseline: Names | None = None,
    ablate: bool = False,
    modalities: Names | None = None,
    settings: Mapping[str, Any] | None = None,
    priors: Sequence[Model | str | Path] = (),
    months: Months = DEFAULT_MONTHS,
    subgroups: Names = (),
    thresholds: Thresholds = (),
    treatment: str | None = None,
    keep_models: bool = False,
    seed: int = 0,
    device: str = "auto",
) -> Evaluation:
    """Cross-validate one model or several on the same folds. The verdict is about the first.

    Parameters
    ----------
    cohort
        Patients with an outcome, a label or both.
    model
        A model as in `train`, a list of them, or a dict that names each.
    folds
        A number, a folds file, a column to group five folds by, or a scikit-learn splitter.
    repeats
        How many times to split afresh. With a folds file, how many seeds to train with.
    group_by
        A column, such as the centre, whose groups stay together in any number of folds. Results are also
        given for each, with a random-effects summary.
    listed_only
        Keep patients whom a folds file does not list out of training.
    baseline
        The modalities or columns to beat. By default, the first modality.
    ablate
        Also score each modality alone, added to the first, and left out.
    modalities
        Use only these.
    settings
        The models' settings, where they differ from the defaults.
    priors
        Models of other cohorts to borrow from. The model is also scored without them.
    months
        The months to score at.
    subgroups
        Columns to report results by, besides sex, age, race, ethnicity, stage and site.
    thresholds
        Risks, such as 0.2, at which net benefit is given.
    treatment
        The column of each patient's arm, if its name does not show it.
    keep_models
        Keep each fold's model, in `Evaluation.models`.
    seed
        Fixes every random choice.
    device
        Where networks run: "auto", "cpu" or "cuda".

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> prognosa.evaluate(cohort, ["bayes", "km"], folds=2).predictions.groupby("model").size().to_dict()
    {'bayes': 200, 'km': 200}
    """
    learnable(require_cohort(cohort).only([]))
    chosen = cohort.only(modalities).modalities
    if not chosen:
        raise InputError(f"No modality of {cohort.name} is chosen. Name one or more.")
    lenders = as_models(priors)
    arms = with_priors(model_arms(model, chosen, settings or {}), lenders, cohort)
    for arm in arms:
        arm.learner.require_modalities(cohort.modalities)
    reference = baseline_arm(cohort, primary_arm(arms), None if baseline is None else as_names(baseline))
    horizons, columns = _horizons(months, cohort), check_columns(cohort, as_names(subgroups), "for subgroups")
    _check_names(cohort, arms, treatment)
    chosen_risks = _thresholds(thresholds)
    split = without_searched(
        make_folds(cohort, folds, repeats, seed, group_by, listed_only), cohort, settings
    )
    cohort, split = cohort.in_id_order(), split.reordered(cohort.id_order)
    for note in split.notes:
        log.warning("%s", note)
    # Images are read once, not in every fold: nothing is learned from the cohort in reading them.
    read, readers = with_images_read(
        cohort.only({*chosen, *(reference.data if reference else ())}), device, [arm.learner for arm in arms]
    )
    cohort = replace(read, modalities=cohort.modalities | read.modalities)
    warnings = []
    if readers:
        from prognosa.modalities.images import image_cautions

        warnings = image_cautions(cohort)
    forecaster = CrossValidation(cohort, split, seed, device)
    asked = forecaster(arms, "Cross-validating", keep_models)
    resolved = {arm.name: arm.learner.settings.model_dump(mode="json") for arm in arms}
    return Evaluation(
        Study(
            cohort,
            split,
            asked,
            reference,
            forecaster,
            horizons,
            seed,
            resolved,
            ablate,
            columns,
            cautions=tuple(warnings),
            thresholds=chosen_risks,
            group_by=split.group_by,
            treatment=treatment,
        )
    )


def validate(
    model: Model | str | Path,
    cohort: Cohort,
    *,
    group_by: str | None = None,
    baseline: Names | None = None,
    ablate: bool = False,
    modalities: Names | None = None,
    months: Months = DEFAULT_MONTHS,
    subgroups: Names = (),
    thresholds: Thresholds = (),
    treatment: str | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Evaluation:
    """Score a trained model, unchanged, on patients from elsewhere.

    Parameters
    ----------
    model
        A model or its folder.
    cohort
        Patients with the outcome or the label that it learned.
    group_by
        A column of centres to give results for.
    baseline
        Modalities or columns. The baseline is the same model given only these, or its first modality.
    ablate, modalities, months, subgroups, thresholds, treatment, seed, device
        As in `evaluate`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> model = prognosa.train(cohort.take(range(120)))
    >>> prognosa.validate(model, cohort.take(range(120, 200))).summary["patients"]
    80
    """
    trained = as_model(model, device)
    horizons, columns = _horizons(months, cohort), check_columns(cohort, as_names(subgroups), "for subgroups")
    shared = external.scorable(trained, require_cohort(cohort).in_id_order())
    prepared, notes = trained.prepare(shared, modalities)
    if trained.preprocessors and not prepared.modalities:
        raise InputError(
            f"{cohort.name} has none of the model's modalities ({listing(trained.preprocessors)}). Add one."
        )
    arm = Arm(
        trained.name,
        trained.learner,
        {name: None for name in trained.preprocessors if name in prepared.modalities},
    )
    _check_names(cohort, [arm], treatment)
    check_columns(cohort, [group_by] if group_by else [], "to group by")
    reference = baseline_arm(prepared, arm, None if baseline is None else as_names(baseline))
    split = external.outside_folds(prepared)
    forecaster = partial(external.forecast_arms, trained, prepared, split)
    asked = forecaster([arm])
    for note in (*notes, *asked[0].forecasts[0].notes):
        log.warning("%s", note)
    # Tables that the model does not read may still hold the columns for subgroups.
    known = set(map(str.casefold, prepared.modalities))
    unread = {name: modality for name, modality in cohort.modalities.items() if name.casefold() not in known}
    study = Study(
        replace(prepared, modalities=prepared.modalities | unread),
        split,
        asked,
        reference,
        forecaster,
        horizons,
        seed,
        {trained.name: trained.settings},
        ablate,
        columns,
        trained.summary,
        trained.share_seen(shared),
        tuple(external.mismatches(trained, prepared)),
        tuple(notes),
        _thresholds(thresholds),
        group_by,
        treatment,
        trained.preprocessors,
    )
    return Evaluation(study)
