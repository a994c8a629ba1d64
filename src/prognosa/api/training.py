"""Training and loading a model."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prognosa.api.advice import with_policy
from prognosa.cohort.cohort import Cohort, require_cohort
from prognosa.cohort.summary import outcome_lines
from prognosa.features.strays import stray_notes
from prognosa.models.fitting import fit_model, with_label_skill
from prognosa.models.learner import DEFAULT_MODEL, Learner, ModelChoice
from prognosa.models.model import Model, as_models
from prognosa.models.updating import require_new_patients

if TYPE_CHECKING:
    from prognosa.api.results import Evaluation

log = logging.getLogger(__name__)


def load(path: str | Path, device: str = "auto") -> Model:
    """Open a folder written by `Model.save` or `prognosa train`. No code in it is run.

    Parameters
    ----------
    path
        The model's folder.
    device
        Where networks run: "auto", "cpu" or "cuda".

    Returns
    -------
    Model

    Examples
    --------
    >>> import tempfile, prognosa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     prognosa.train(prognosa.simulate(200).cohort.only("clinical")).save(folder)
    ...     prognosa.load(folder).name
    'bayes'
    """
    return Model.load(path, device)


def with_accuracy(model: Model, result: Evaluation) -> Model:
    """The model with a summary of its cross-validation, which `serve` shows."""
    return replace(model, attachments={**model.attachments, "accuracy": result.summary})


def train(
    cohort: Cohort,
    model: ModelChoice = DEFAULT_MODEL,
    *,
    modalities: Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    priors: Sequence[Model | str | Path] = (),
    folds: int | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Model:
    """Train a model. If the cohort has burdens, the model also learns which test to advise next.

    Parameters
    ----------
    cohort
        Patients with an outcome, a label or both.
    model
        A name such as "bayes", "cox" or "deepsurv", a subclass of `Estimator`, or an estimator in
        scikit-survival's style.
    modalities
        Use only these.
    settings
        The model's settings, where they differ from its defaults.
    priors
        Models of other cohorts to borrow from. The data decide how far each is trusted.
    folds
        Also cross-validate in so many folds, and keep a summary in `attachments["accuracy"]`.
    seed
        Fixes every random choice.
    device
        Where networks run: "auto", "cpu" or "cuda".

    Returns
    -------
    Model

    Examples
    --------
    >>> import prognosa
    >>> model = prognosa.train(prognosa.simulate(200).cohort, modalities=["clinical"])
    >>> model.name, model.summary.lineage[0].patients
    ('bayes', 200)
    """
    whole = require_cohort(cohort)
    cohort = whole.only(modalities).in_id_order()
    Learner.of(model, settings).require_modalities(whole.modalities)
    lenders = as_models(priors)
    for lender in lenders:
        require_new_patients(lender, whole)
    for note in (*cohort.notes, *stray_notes(cohort), *outcome_lines(cohort)):
        log.info("%s", note)
    trained = fit_model(cohort, model, settings, seed, device, lenders)
    for note in trained.summary.notes:
        log.info("%s", note)
    trained = with_policy(with_label_skill(trained, cohort, seed), cohort, seed)
    if folds is None:
        return trained
    from prognosa.api.evaluation import evaluate

    return with_accuracy(
        trained,
        evaluate(cohort, model, folds=folds, settings=settings, priors=lenders, seed=seed, device=device),
    )
