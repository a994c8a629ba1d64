"""Comparing policies by cross-validation."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from prognosa.acquisition.comparison.experiment import (
    AGENTS,
    SAGE,
    PolicyExperiment,
    PolicyFold,
    Rival,
    complete_folds,
)
from prognosa.acquisition.comparison.scores import PolicyScorer
from prognosa.acquisition.comparison.verdict import policy_verdict
from prognosa.acquisition.crossing import checked_threshold
from prognosa.acquisition.reasons import SCOPE
from prognosa.acquisition.stages import Stages
from prognosa.acquisition.uncertainty import CHANGE
from prognosa.cohort.cohort import Cohort, require_cohort
from prognosa.evaluation.folds import DEFAULT_FOLDS, Folds, FoldsChoice
from prognosa.evaluation.metrics import plain
from prognosa.models.learner import DEFAULT_MODEL, Learner, ModelChoice
from prognosa.support.cache import cache_folder
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, option
from prognosa.support.output import csv_text, forcing
from prognosa.support.parallel import parallel_map
from prognosa.survival.censoring import last_supported_month

if TYPE_CHECKING:
    from prognosa.api.agent import Decider, Practice

BUDGET_SHARES = np.array([0.15, 0.25, 0.4, 0.55, 0.7, 0.85])
MOST_BUDGETS = 20
SCORES = ("burden", "harrell_c", "against_full", "random_c", "against_random", "hypervolume", "reward")
OPTIONAL_SCORES = ("against_value", "net_benefit")

log = logging.getLogger(__name__)


class PolicyComparison:
    """Where each policy stopped each held-out patient, and what that cost in accuracy.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(120).cohort.only("clinical,radiology")
    >>> decisions = prognosa.compare_policies(cohort, budgets=[0.1], folds=2).decisions
    >>> sorted(set(decisions["stopped_after"]))
    ['clinical', 'radiology']
    """

    def __init__(self, experiment: PolicyExperiment, folds: Folds, trials: list[PolicyFold]) -> None:
        self._experiment, self._folds, self._trials = experiment, folds, trials

    def __repr__(self) -> str:
        return f"<PolicyComparison on {self._experiment.cohort.name}: {self._folds.description}>"

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json. Each score has a `value`, and 95% limits `low` and `high`."""
        experiment, folds, stages = self._experiment, self._folds, self._experiment.stages
        scorer = PolicyScorer.of(
            experiment.cohort, experiment.stages, folds, self._trials, experiment.seed, experiment.threshold
        )
        assert scorer.cohort.outcome is not None
        metrics: dict[str, Any] = plain(
            {
                "cohort": experiment.cohort.name,
                "simulated": experiment.cohort.simulated,
                "patients": len(experiment.cohort),
                "tested": len(scorer.cohort),
                "events": scorer.cohort.outcome.event.sum(),
                "model": experiment.learner.name,
                "design": folds.description,
                "folds": len(folds),
                "notes": folds.notes,
                "burdens": dict(zip(stages.tests, stages.burdens, strict=True)),
                "order": stages.order,
                "requires": dict(stages.prerequisites) if stages.offers_choice else None,
                "default_budget": stages.default_budget,
                "decision_threshold": None
                if experiment.threshold is None
                else {
                    "risk": experiment.threshold,
                    "month": experiment.month,
                    "treat_all": scorer.treating_all(),
                },
                "policies": scorer.policies(),
                "uncertainty_head": scorer.head() | {"change": CHANGE},
                "decider": None if experiment.reasoner is None else experiment.reasoner.name,
                "unusable_answers": sum(trial.fallbacks for trial in self._trials),
                "rules": scorer.rules(),
                "scope": SCOPE,
            }
        )
        return metrics

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A row for each policy, without the intervals."""
        rows = self.metrics["policies"]
        names = [*SCORES, *(name for name in OPTIONAL_SCORES if any(row[name] for row in rows))]
        values = {name: [(row[name] or {}).get("value") for row in rows] for name in names}
        return pd.DataFrame(
            values, index=pd.Index([row["policy"] for row in rows], name="policy"), dtype=float
        )

    @cached_property
    def decisions(self) -> pd.DataFrame:
        """A row for each policy, repeat and tested patient."""
        stages, ids = self._experiment.stages, self._experiment.cohort.ids
        frames = [
            pd.DataFrame(
                {
                    "policy": arm.label,
                    "repeat": trial.fold.repeat,
                    "fold": trial.fold.name,
                    "patient_id": ids[trial.fold.test],
                    "stopped_after": [path[-1] for path in done.paths],
                    "burden": np.array(list(map(stages.burden, trial.sets)))[done.columns],
                    "risk": trial.risks[np.arange(len(done.columns)), done.columns],
                    "tests": list(map(", ".join, done.paths)),
                }
            )
            for trial in self._trials
            for arm, done in trial.work_ups.items()
        ]
        return pd.concat(frames, ignore_index=True)

    @cached_property
    def verdict(self) -> str:
        """What the comparison shows, in words."""
        return " ".join(policy_verdict(self.metrics))

    def report(self, path: str | Path, *, force: bool = False) -> Path:
        """Write report.html, metrics.json, decisions.csv and, for agents, audit.jsonl.

        Parameters
        ----------
        path
            The folder.
        force
            Also replace files there that Prognosa did not write, or that were edited since.

        Returns
        -------
        Path
            The page.
        """
        from prognosa.report.policies import write_policy_report

        files = {
            "metrics.json": json.dumps(self.metrics, indent=1),
            "decisions.csv": csv_text(self.decisions),
        }
        if records := [record for trial in self._trials for record in trial.audit]:
            from prognosa.acquisition.agent.agent import audit_text

            files["audit.jsonl"] = audit_text(records)
        with forcing(force):
            return write_policy_report(path, self.metrics, policy_verdict(self.metrics), files)


def compare_policies(
    cohort: Cohort,
    model: ModelChoice = DEFAULT_MODEL,
    *,
    budgets: Sequence[float] | None = None,
    folds: FoldsChoice = DEFAULT_FOLDS,
    repeats: int = 1,
    modalities: Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    decider: Decider | None = None,
    practice: Practice | None = None,
    ablations: bool = True,
    rivals: Mapping[str, Rival] | None = None,
    threshold: float | str | None = None,
    months: float | None = None,
    seed: int = 0,
    device: str = "auto",
) -> PolicyComparison:
    """Test policies on the patients who have every test, each trained on all the other patients.

    Parameters
    ----------
    cohort
        Patients with an outcome, and a burden for each modality.
    model, folds, repeats, modalities, settings, seed, device
        As in `evaluate`.
    budgets
        Mean burdens a patient at which to run the `value` policy. By default, up to six shares of the whole.
    decider
        An `Llm` or "simple", for SAGE to take part.
    practice
        How much SAGE practises in each fold.
    ablations
        With a `decider`, also run SAGE's components and a Reflexion-style agent.
    rivals
        Policies of your own by name, each as a function of the fold's model and training cohort.
    threshold
        A risk at `months` that would change care, such as 0.2. `value` then looks for tests that would
        take a patient across it, and every policy is also scored by net benefit.
    months
        The month of `threshold`.

    Returns
    -------
    PolicyComparison

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(120).cohort.only("clinical,radiology")
    >>> burden = prognosa.compare_policies(cohort, budgets=[0.1], folds=2).scores["burden"]
    >>> float(burden.min().round(2)), float(burden.max().round(2))
    (0.03, 0.17)
    """
    cohort = require_cohort(cohort).only(modalities).in_id_order()
    learner = Learner.of(model, settings)
    threshold = None if threshold is None else checked_threshold(threshold, months)
    if obstacle := Stages.obstacle(cohort.name, cohort.outcome is not None, cohort.modalities):
        raise InputError(obstacle)
    stages = Stages.priced(cohort.modalities)
    splits = complete_folds(cohort, folds, repeats, seed)
    if threshold is not None and months is not None:
        _require_follow_up(cohort.take(splits.tested), months)
    chosen = _checked_budgets(stages, budgets)
    experiment = PolicyExperiment(
        cohort, stages, learner, chosen, seed, device, rivals=rivals or {}, threshold=threshold, month=months
    )
    if decider is not None:
        from prognosa.api.agent import Practice, reasoner_for

        reasoner = reasoner_for(decider, cache_folder() / "answers")
        agents = tuple(AGENTS) if ablations else (SAGE,)
        experiment = replace(
            experiment, reasoner=reasoner, practice=practice or Practice(seed=seed), agents=agents
        )
    for note in splits.notes:
        log.warning("%s", note)
    return PolicyComparison(
        experiment, splits, list(parallel_map(experiment.run, splits.folds, "Comparing policies"))
    )


def _require_follow_up(tested: Cohort, month: float) -> None:
    assert tested.outcome is not None
    if month > (last := last_supported_month(tested.outcome)):
        raise InputError(
            Note(
                f"Too few of the patients who have every test were followed to month {month:g} to measure "
                "net benefit there. Give ",
                option("months"),
                f" up to {np.floor(last):g}.",
            )
        )


def _checked_budgets(stages: Stages, budgets: Sequence[float] | None) -> tuple[float, ...]:
    if budgets is None:
        first, full = stages.cumulative[[0, -1]]
        shares = (float(f"{budget:.3g}") for budget in BUDGET_SHARES * full)
        return tuple(budget for budget in shares if budget > first)
    if len(budgets) > MOST_BUDGETS:
        raise InputError(f"There are {len(budgets)} budgets. Give at most {MOST_BUDGETS}.")
    return tuple(sorted({stages.checked_budget(budget) for budget in budgets}))
