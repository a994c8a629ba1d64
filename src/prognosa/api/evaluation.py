"""Cross-validating models on a cohort, and validating a saved model on another."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from prognosa.api.results import Evaluation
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
from prognosa.evaluation.columns import find_column
from prognosa.evaluation.folds import DEFAULT_FOLDS, FoldsChoice, make_folds
from prognosa.evaluation.held_out import CrossValidation
from prognosa.evaluation.study import Study, primary_arm
from prognosa.evaluation.subgroups import check_columns
from prognosa.evaluation.treatment import MOST_ARMS
from prognosa.evaluation.tuned import without_searched
from prognosa.models.fitting import learnable, with_images_read
from prognosa.models.forecast import DEFAULT_MONTHS, Months, checked_months
from prognosa.models.learner import DEFAULT_MODEL
from prognosa.models.model import Model, as_model, as_models
from prognosa.support.errors import InputError, listing
from prognosa.support.wording import risk_in

MOST_HORIZONS = 8

Names = str | Iterable[str]
Thresholds = float | str | Sequence[float]

log = logging.getLogger(__name__)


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
    risks = list(map(risk_in, listed))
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
