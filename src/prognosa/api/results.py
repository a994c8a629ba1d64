"""What `evaluate` and `validate` return."""

import logging
from collections.abc import Iterable
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd

from prognosa.evaluation.checkpoint import resumable
from prognosa.evaluation.held_out import HeldOut
from prognosa.evaluation.metrics import HEADLINES, all_metrics, plain
from prognosa.evaluation.reliability import calibration
from prognosa.evaluation.study import Study
from prognosa.evaluation.verdict import cautions, verdicts
from prognosa.models.attachments import Accuracy
from prognosa.models.model import Model
from prognosa.support import layouts
from prognosa.support.errors import InputError
from prognosa.support.notebook import notebook_table
from prognosa.support.output import check_output, forcing

SMALLEST_SAVED_GROUP = 20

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
