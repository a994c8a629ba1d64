"""Which test next."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from prognosa.acquisition.crossing import checked_threshold
from prognosa.acquisition.reasons import SCOPE
from prognosa.acquisition.stages import Policy, Stages, obstacle_to_advice
from prognosa.acquisition.tables import Columns, next_test_columns, replay_columns
from prognosa.acquisition.uncertainty import CHANGE
from prognosa.acquisition.value import ValuePolicy
from prognosa.cohort.cohort import Cohort
from prognosa.features.features import Features
from prognosa.models.forecast import row_cautions, without_usable_data
from prognosa.models.model import Model, as_model
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notes import Note, option

if TYPE_CHECKING:
    from prognosa.acquisition.agent.agent import Agent

__all__ = ["SCOPE", "advise", "can_advise", "quick_advice", "with_policy"]

POLICIES = ("value", "sage")

log = logging.getLogger(__name__)


def with_policy(
    model: Model, cohort: Cohort, seed: int = 0, *, month: float | None = None, change: float = CHANGE
) -> Model:
    """The model with the `value` policy, learned from its training cohort; unchanged if it cannot advise.

    A forecast "would change" if survival at `month` would move by more than `change`.
    """
    if cohort.outcome is None or obstacle_to_advice(model):
        return model
    from prognosa.acquisition.value_fitting import attach_value_policy

    return attach_value_policy(model, cohort, seed, month, change)


def can_advise(model: Model) -> bool:
    return "value_policy" in model.attachments


def quick_advice(
    model: Model,
    prepared: Cohort,
    budget: float | None = None,
    month: float | None = None,
    features: Features | None = None,
    threshold: float | str | None = None,
) -> Columns:
    """`advise`'s columns for a cohort from `Model.prepare`. Nothing is logged, and reasons lack `SCOPE`.

    Each patient's `alternatives` are a list of dicts, and not text.
    """
    value, features = ValuePolicy.of(model).at_month(month, model), features or model.code(prepared)
    adviser = _adviser(model, value, budget, month, threshold)
    columns = next_test_columns(model, prepared, features, adviser, value.head.month, as_records=True)
    return columns | {"cautions": _cautions(model, prepared, features, list(features.blocks))}


def _cautions(model: Model, prepared: Cohort, features: Features, used: list[str], *notes: str) -> np.ndarray:
    """Advice names no label, so it leaves out the caution about that."""
    found = map(Note, (*prepared.notes, *notes, *model.notes_on(features, prepared.ids)))
    unused = features.blocks.keys() - used
    return row_cautions(
        prepared.ids, (note for note in found if note.kind != "weak_label" and note.modality not in unused)
    )


def advise(
    model: Model | str | Path,
    cohort: Cohort,
    *,
    policy: str = "value",
    budget: float | None = None,
    replay: bool = False,
    months: float | None = None,
    threshold: float | str | None = None,
    agent: Agent | None = None,
) -> pd.DataFrame:
    """For each patient, the next test that is worth its burden, if any, and why.

    Parameters
    ----------
    model
        A model that was trained with a burden for each modality.
    cohort
        The patients. Every test on file counts as done.
    policy
        "value", or "sage" with an `agent` from `learn_agent` or `load_agent`.
    budget
        The mean burden a patient.
    replay
        Give patients who have every test their tests one at a time, and say where the policy stopped.
    months
        The month that reasons speak of.
    threshold
        A risk at `months` that would change care, such as 0.2. A test is then valued by the chance
        that it takes the patient across it.
    agent
        For the sage policy.

    Returns
    -------
    DataFrame
        A row a patient, with `next_test` and its `reason`. A replay has its own columns.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort
    >>> advice = prognosa.advise(prognosa.train(cohort), cohort.only("clinical"), budget=1)
    >>> advice["next_test"].unique().tolist()
    ['radiology']
    """
    model = as_model(model)
    value = ValuePolicy.of(model).at_month(months, model)
    _check_policy(value, policy, budget, threshold, agent)
    chosen = agent or _adviser(model, value, budget, months, threshold)
    if agent is not None and months not in (None, agent.cases.head.month):
        raise InputError(
            Note(f"The agent learned at month {agent.cases.head.month:g}. Leave out ", option("months"), ".")
        )
    cohort, notes = model.prepare(cohort)
    features = model.code(cohort)
    for note in (*notes, *features.notes):
        log.warning("%s", note)
    if replay:
        _report_incomplete(cohort, features.present, value.stages)
    earlier_fallbacks = 0 if agent is None else agent.fallbacks
    tabulate = replay_columns if replay else next_test_columns
    columns = tabulate(model, cohort, features, chosen, value.head.month)
    if agent is not None:
        agent.reasoner.require_usable()
    if agent is not None and (fallbacks := agent.fallbacks - earlier_fallbacks):
        log.warning("The LLM gave no usable answer for %d votes; the value policy cast them.", fallbacks)
    table = pd.DataFrame(columns | {"reason": columns["reason"] + f" {SCOPE}"})
    cautions = pd.Series("", table.index)
    # A replay's forecast rests only on the tests that it acquired, and so do its cautions.
    for done, rows in table.groupby("tests") if replay else [(None, table)]:
        used = [test for test in features.blocks if done is None or f", {test}, " in f", {done}, "]
        found = _cautions(model, cohort, features.only(used) if replay else features, used, *notes)
        cautions[rows.index] = rows.patient_id.map(dict(zip(cohort.ids, found, strict=True)))
    blank = table.patient_id.isin(cohort.ids[without_usable_data(cohort.ids, features.present, notes)])
    if blank.any():
        table = table.mask(blank, axis=0).assign(patient_id=table.patient_id)
        table.loc[blank, "reason"] = cautions[blank]
    return table.assign(cautions=cautions)


def _adviser(
    model: Model,
    value: ValuePolicy,
    budget: float | None,
    months: float | None,
    threshold: float | str | None,
) -> Policy:
    if threshold is None:
        return value.adviser(budget)
    return value.crossing_advisers(model, checked_threshold(threshold, months))(budget)


def _check_policy(
    value: ValuePolicy, name: str, budget: float | None, threshold: float | str | None, agent: Agent | None
) -> None:
    if name not in POLICIES:
        raise InputError(f'There is no policy "{name}". {suggestion(name, POLICIES)}')
    if name == "value":
        if agent is not None:
            raise InputError(Note("The value policy uses no agent. Add ", option("policy", "sage"), "."))
        return
    if agent is None:
        raise InputError("The sage policy needs an agent, from learn_agent or load_agent.")
    if budget is not None:
        raise InputError(
            Note(
                "A budget is for the value policy. The agent learns its thrift with its memory: see ",
                option("burden_weight"),
                " in `prognosa agent learn`.",
            )
        )
    if threshold is not None:
        raise InputError(
            Note("A risk threshold is for the value policy. Leave out ", option("threshold"), ".")
        )
    if not value.stages.allows(agent.cases.stages):
        raise InputError(
            "The agent learned other tests or burdens than the model has. Build it for this model."
        )


def _report_incomplete(cohort: Cohort, present: np.ndarray, stages: Stages) -> None:
    complete = np.asarray(present.all(axis=1))
    if not complete.any():
        raise InputError(
            Note(
                f"A replay needs patients who have every test ({listing(stages.tests)}), and {cohort.name} "
                "has none. Leave out ",
                option("replay"),
                " for advice from the tests on file.",
            )
        )
    if not complete.all():
        left_out = cohort.ids[~complete]
        log.warning("Left out of the replay for lack of a test: %s.", listing(left_out, 3))
