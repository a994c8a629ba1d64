"""Cox's partial likelihood, with Efron's rule for tied events."""

import numpy as np

from prognosa.survival.newton import Mode, find_mode
from prognosa.survival.outcome import Outcome
from prognosa.survival.subdistribution import risk_sets

ROWS_A_BAND = 2048


class CoxLikelihood:
    """Arrays over patients are in the outcome's order. Arrays over events are in that of `cases`.

    Competing events count as censorings, unless `subdistribution` makes this Fine and Gray's model.
    """

    def __init__(self, outcome: Outcome, subdistribution: bool = False) -> None:
        self.sets, self.event = risk_sets(outcome, subdistribution), outcome.event
        self.cases = self.sets.cases
        self._at = self.sets.last[self.cases]
        # The share of the events tied with it that has left each event's risk set.
        self._removed = (np.arange(len(self._at)) - np.searchsorted(self._at, self._at)) / self.sets.events[
            self._at
        ]

    def _hazards(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each patient's relative hazard, and their total in each event's risk set."""
        hazards, at = np.exp(np.maximum(scores - scores.max(), -300)), self._at
        tied = self.sets.sums(at, hazards[self.cases])
        # Taking off those yet to enter could round a risk set to less than its own events.
        return hazards, np.maximum(self.sets.totals(hazards), tied)[at] - self._removed * tied[at]

    def value(self, scores: np.ndarray) -> float:
        hazards, totals = self._hazards(scores)
        return float(np.log(hazards[self.cases] / totals).sum())

    def hazard_steps(self, scores: np.ndarray) -> np.ndarray:
        """What each event adds to the cumulative hazard of a patient whose score is zero."""
        return np.exp(-scores.max()) / self._hazards(scores)[1]

    def _expected(self, hazards: np.ndarray, totals: np.ndarray) -> np.ndarray:
        suffered = self.sets.accumulate(self.sets.sums(self._at, 1 / totals))
        suffered[self.cases] -= self.sets.sums(self._at, self._removed / totals)[self._at]
        return hazards * np.maximum(suffered, 0)

    def residuals(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each score's gradient (its martingale residual), and nearly its curvature (its expected events)."""
        expected = self._expected(*self._hazards(scores))
        return self.event - expected, expected

    def schoenfeld(self, design: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Each event's values less their mean over its risk set, averaged over Efron's tied sets."""
        sets, at = self.sets, self._at
        hazards, totals = self._hazards(design @ coefficients)
        means = sets.totals(hazards, design) * sets.sums(at, 1 / totals)[:, None]
        means -= (
            sets.sums(sets.last, hazards * self.event, design)
            * sets.sums(at, self._removed / totals)[:, None]
        )
        return design[self.cases] - means[at] / sets.events[at, None]

    def derivatives(self, design: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gradient and observed information for the coefficients of `design`."""
        sets, at = self.sets, self._at
        hazards, totals = self._hazards(scores)
        expected = self._expected(hazards, totals)
        information = weighted_gram(design, expected)
        means, weight = sets.totals(hazards, design), sets.sums(at, totals**-2)
        if len(ties := np.flatnonzero(sets.events > 1)):
            # Efron's means at one time lie on a line, so their centre and spread stand for them all.
            tied = sets.sums(sets.last, hazards * self.event, design)[ties]
            centre = sets.sums(at, self._removed * totals**-2) / np.where(weight > 0, weight, 1)
            means[ties] -= centre[ties, None] * tied
            information -= weighted_gram(
                tied, sets.sums(at, ((self._removed - centre[at]) / totals) ** 2)[ties]
            )
        return (self.event - expected) @ design, information - weighted_gram(means, weight)


def weighted_gram(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A band of rows at a time, since a weighted copy of a registry costs as much as the product."""
    roots, gram = np.sqrt(weights)[:, None], np.zeros((values.shape[1], values.shape[1]))
    for start in range(0, len(values), ROWS_A_BAND):
        band = values[start : start + ROWS_A_BAND] * roots[start : start + ROWS_A_BAND]
        gram += band.T @ band
    return gram


def fit_cox(
    values: np.ndarray, outcome: Outcome, penalty: float = 0.0, subdistribution: bool = False
) -> Mode:
    """Ridge Cox regression on (patients, columns) values. `penalty` is the prior precision."""
    design = np.subtract(values, values.mean(axis=0, dtype=float), order="C")
    return find_mode(CoxLikelihood(outcome, subdistribution), design, np.full(values.shape[1], penalty))
