"""The networks on real cohorts: `python -m benchmarks.networks [TABLE]... [KEY=VALUE]...`.

Each cell is Harrell's C, Brier skill at 12 to 60 months, and AUC at 60 months. The settings go to
every network. A GPU is used if there is one.
"""

import sys
import time
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

import prognosa
from benchmarks.data import DATA, FIVE, UNTUNED
from prognosa.cli.options import gather_settings
from prognosa.cohort.cohort import Cohort
from prognosa.evaluation.folds import Folds, make_folds
from prognosa.features.features import Features
from prognosa.models.estimator import Training
from prognosa.models.fitting import fit_model
from prognosa.models.learner import NETWORKS
from prognosa.support.parallel import parallel_map
from prognosa.survival.auc import time_dependent_auc
from prognosa.survival.brier import brier_skill
from prognosa.survival.concordance import concordance
from prognosa.survival.curves import kaplan_meier, time_grid

FOLDS = 5
MONTHS = np.arange(12.0, 61, 6)
MODALITY_OF = {"g": "expression", "p": "pathology", "c": "clinical"}


@dataclass(frozen=True)
class Row:
    """`inputs` are MADSurv's letters for the modalities; none means all that the cohort has."""

    model: str
    inputs: str = ""
    settings: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        changes = [f"{key}={value}" for key, value in self.settings.items()]
        return ", ".join(filter(None, [f"`{self.model}`", *changes, "+".join(self.inputs)]))


ABLATIONS = ("concat", "bilinear", "mean", "attention", "uncertainty")
TABLES = {
    "five": (FIVE, [Row(model) for model in ("bayes", "madsurv")]),
    "ensemble": (FIVE, [Row(model) for model in ("deepsurv", "ensemble")]),
    "others": (FIVE, [Row(model) for model in ("cross-attention", "masked-transformer")]),
    "inputs": (FIVE, [Row("madsurv", inputs) for inputs in ("gpc", "gp", "gc", "pc")]),
    "fusions": (FIVE, [Row("madsurv", "gpc", {"fusion": fusion}) for fusion in ABLATIONS]),
    "literal": (["tcga/hnsc", "tcga/luad"], [Row("literal", "gpc"), Row("madsurv", "gpc")]),
    "glioma": (
        ["glioma"],
        [Row(model) for model in ("bayes", "masked-transformer", "cross-attention", "deepsurv")],
    ),
    "untuned": (UNTUNED, [Row(model) for model in ("bayes", "deepsurv", "ensemble")]),
}

Prediction = tuple[np.ndarray, np.ndarray, float]
"""Held-out risks, survival at `MONTHS`, and the seconds taken."""


@cache
def cohort_and_folds(name: str) -> tuple[Cohort, Folds]:
    cohort = prognosa.read_cohort(DATA / name)
    return cohort, make_folds(cohort, FOLDS, seed=0)


def predict(job: tuple[Row, Cohort, Folds, int]) -> Prediction:
    row, cohort, folds, number = job
    if row.inputs:
        cohort = cohort.only([MODALITY_OF[letter] for letter in row.inputs])
    train, test = cohort.take(folds[number].train), cohort.take(folds[number].test)
    assert train.outcome is not None
    started = time.perf_counter()
    if row.model == "literal":
        from benchmarks.literal_madsurv import literal_risk

        features = Features.fit(train)
        training = Training(features, train.outcome, time_grid(train.outcome), seed=number)
        risk = literal_risk(training, Features.code(features.preprocessors, test), row.settings)
        survival = np.full((len(test), len(MONTHS)), np.nan)
    else:
        forecast = fit_model(train, row.model, row.settings, seed=number).forecast(test, bands=False)
        risk, survival = forecast.risk, forecast.survival(MONTHS)
    return risk, survival, time.perf_counter() - started


def score(name: str, predictions: list[Prediction], complete: bool = False) -> tuple[float, float, float]:
    """C and AUC are means over folds. With `complete`, of only the patients who have every modality."""
    cohort, folds = cohort_and_folds(name)
    outcome = cohort.outcome
    assert outcome is not None
    wanted = np.all([cohort.has(modality) | (not complete) for modality in cohort.modalities], axis=0)
    tested = np.concatenate([fold.test[wanted[fold.test]] for fold in folds])
    everyone = outcome.take(tested)
    ranks, areas, curves, plain = [], [], [], []
    for fold, (risk, survival, _) in zip(folds, predictions, strict=True):
        kept = wanted[fold.test]
        own = outcome.take(fold.test[kept])
        ranks.append(concordance(own, risk[kept]))
        by_five_years = np.where(np.isnan(survival[kept, -1]), risk[kept], 1 - survival[kept, -1])
        areas.append(time_dependent_auc(own, by_five_years, MONTHS[-1], everyone))
        curves.append(survival[kept])
        plain.append(np.tile(kaplan_meier(outcome.take(fold.train), MONTHS), (len(own), 1)))
    skill = brier_skill(everyone, np.vstack(curves), np.vstack(plain), MONTHS)
    return float(np.mean(ranks)), skill, float(np.nanmean(areas))


def report(tables: dict[str, tuple[list[str], list[Row]]]) -> None:
    jobs = [
        (row, *cohort_and_folds(name), fold)
        for names, rows in tables.values()
        for row in rows
        for name in names
        for fold in range(FOLDS)
    ]
    results = parallel_map(predict, jobs, "Training", slow=True)
    for title, (names, rows) in tables.items():
        last = "Mean" if len(names) > 1 else "Complete patients"
        headings = [title, *(name.split("/")[-1] for name in names), last, "Seconds a fit"]
        print("\n|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
        for row in rows:
            found = {name: list(islice(results, FOLDS)) for name in names}
            scores = [score(name, predictions) for name, predictions in found.items()]
            summary = (
                np.mean(scores, axis=0) if len(names) > 1 else score(names[0], found[names[0]], complete=True)
            )
            cells = [" / ".join(f"{value:.3f}" for value in three) for three in [*scores, summary]]
            seconds = np.mean([taken for predictions in found.values() for *_, taken in predictions])
            print(f"| {row} |", " | ".join(cells), f"| {seconds:.1f} |", flush=True)


def titles_and_settings(arguments: list[str]) -> tuple[list[str], dict[str, Any]]:
    assignments = [argument for argument in arguments if "=" in argument]
    return [argument for argument in arguments if "=" not in argument], gather_settings(None, assignments)


def with_settings(row: Row, settings: dict[str, Any]) -> Row:
    return (
        replace(row, settings=row.settings | settings)
        if row.model in (*NETWORKS, "ensemble", "literal")
        else row
    )


if __name__ == "__main__":
    titles, changes = titles_and_settings(sys.argv[1:])
    chosen = {title: TABLES[title] for title in titles or TABLES}
    report(
        {
            title: (names, [with_settings(row, changes) for row in rows])
            for title, (names, rows) in chosen.items()
        }
    )
