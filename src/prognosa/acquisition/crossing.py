"""Valuing a test by the chance that it moves a patient across a risk threshold."""

from __future__ import annotations

from functools import partial

import numpy as np

from prognosa.acquisition.budget import BudgetThresholds
from prognosa.acquisition.information import ShiftDistribution
from prognosa.acquisition.preposterior import PreposteriorAnalysis
from prognosa.acquisition.stages import Tests
from prognosa.acquisition.uncertainty import log_cumulative_hazard
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, option
from prognosa.support.wording import risk_in

SIMULATED_PATIENTS = 2000


def checked_threshold(given: float | str, month: float | None) -> float:
    if not 0 < (threshold := risk_in(given)) < 1:
        raise InputError(f"The threshold is {given}. Give a risk between 0 and 1, such as 0.2 for 20%.")
    if month is None:
        raise InputError(
            Note("A risk threshold needs its month. Add, for five years, ", option("months", 60), ".")
        )
    return threshold


def chance_of_crossing(risk: np.ndarray, threshold: float, shift: ShiftDistribution) -> np.ndarray:
    """`risk` is the present chance of the event. One that equals the threshold counts as above it."""
    needed = log_cumulative_hazard(np.array(1 - threshold)) - log_cumulative_hazard(1 - risk)
    above = risk >= threshold
    return shift.chance_outside(np.where(above, needed, -np.inf), np.where(above, np.inf, needed))


def crossing_gain(risk: np.ndarray, threshold: float, shift: ShiftDistribution) -> np.ndarray:
    """The chance of crossing, discounted in subgroups whose outcomes did not follow such shifts."""
    return np.minimum(shift.reliability, 1) * chance_of_crossing(risk, threshold, shift)


def crossing_prices(
    analysis: PreposteriorAnalysis, typical_risk: float, threshold: float
) -> BudgetThresholds:
    """The price of each budget. The model keeps no patients, so they are drawn from what it learned of them.

    `typical_risk` is the chance of the event for a score of 0.
    """
    stages, size, rng = analysis.stages, SIMULATED_PATIENTS, np.random.default_rng(0)
    # Evenly spaced levels in a random order: one row for the subgroup, and one for each test's result.
    subgroups, *draws = rng.permuted(
        np.tile((np.arange(size) + 0.5) / size, (len(stages.tests) + 1, 1)), axis=1
    )
    first = analysis.information((), stages.tests[:1])
    nothing_known = np.full(size, first.centre)
    scores = nothing_known + first.simulated_shift(nothing_known, subgroups).quantile(draws[0])

    def signal(known: Tests, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score = scores[rows]

        def shift(added: Tests) -> ShiftDistribution:
            return analysis.information(known, added).simulated_shift(score, subgroups[rows])

        risk = 1 - (1 - typical_risk) ** np.exp(score)
        alternatives = analysis.appraise(known, shift, partial(crossing_gain, risk, threshold))
        for test in set(tests := alternatives.next_test):
            scores[rows] += (tests == test) * shift((test,)).quantile(draws[len(known)][rows])
        return alternatives.best_rate, tests

    return BudgetThresholds.fit(stages, size, signal, lambda known: np.arange(size))
