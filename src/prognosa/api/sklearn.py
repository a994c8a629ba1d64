"""The default model as a scikit-learn estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from prognosa.cohort.cohort import Cohort
from prognosa.models.fitting import fit_model
from prognosa.models.forecast import Forecast
from prognosa.support.errors import InputError
from prognosa.survival.concordance import concordance
from prognosa.survival.curves import interpolate
from prognosa.survival.outcome import Outcome

# Times come in any unit, so the longest is placed at this many months.
SPAN_MONTHS = 120.0


@dataclass(frozen=True)
class SurvivalFunction:
    """One patient's curve: `y` at the times `x`. Call it for any other time; it is NaN past the last."""

    x: np.ndarray
    y: np.ndarray

    def __call__(self, times: ArrayLike) -> np.ndarray:
        return interpolate(self.x, self.y[None], np.ravel(times))[0].reshape(np.shape(times))[()]


class BayesCox(BaseEstimator):
    """Bayesian Cox regression, with scikit-survival's conventions.

    `X` may hold text and blanks. `y` is a structured array of the event and the time, in any unit.

    Parameters
    ----------
    scale : float
        The usual spread that the columns add to the log hazard. The data refine it.
    rank : int, optional
        Directions of a wide table that are fitted exactly. By default it follows the events.

    Attributes
    ----------
    unique_times_ : ndarray
        The times at which curves are given, in the unit of `y`.

    Examples
    --------
    >>> X = pd.DataFrame({"age": np.arange(40.0, 80), "sex": ["F", "M"] * 20})
    >>> time = np.random.default_rng(0).exponential(np.exp((80 - X["age"]) / 10))
    >>> y = np.rec.fromarrays([time < 30, np.minimum(time, 30)], names="event,time")
    >>> BayesCox().fit(X, y).score(X, y) > 0.65
    True
    """

    def __init__(self, scale: float = 0.3, rank: int | None = None) -> None:
        self.scale = scale
        self.rank = rank

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        validate_data(self, X, reset=reset, skip_check_array=True)
        frame = pd.DataFrame(X.toarray() if hasattr(X, "toarray") else X).infer_objects()
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(frame.shape[1])])
        return frame.set_axis(names, axis=1).set_axis(pd.RangeIndex(len(frame), name="(row)"))

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """Learn the coding of the columns, their effects and the baseline hazard.

        Parameters
        ----------
        X : DataFrame or array of shape (patients, columns)
            Numbers, text and blanks.
        y
            A structured array of the event and the time.

        Returns
        -------
        BayesCox
            Itself.
        """
        frame, outcome = self._frame(X, reset=True), _outcome(y)
        if len(outcome) != len(frame):
            raise InputError(
                f"X has {len(frame)} rows, but y has {len(outcome)}. Give one of each a patient."
            )
        if not outcome.event.any():
            raise InputError("y has no event to learn from. With few events, stratify the folds by it.")
        unit = np.nanmax(outcome.months) / SPAN_MONTHS or 1.0
        target = pd.DataFrame({"time": outcome.months / unit, "event": outcome.event}, frame.index)
        keys: dict[str, Any] = {"time": "time", "unit": "months", "event": "event", "event_value": True}
        # A bootstrap repeats rows on purpose.
        cohort = Cohort.from_frames({"X": frame}, target, id="(row)", distinct_patients=True, **keys)
        self.model_ = fit_model(cohort, settings=self.get_params())
        self.unique_times_ = self.model_.forecast(cohort.take(np.arange(1))).months * unit
        return self

    def _patients(self, X: Any) -> Cohort:
        check_is_fitted(self)
        return Cohort.from_frames({"X": self._frame(X, reset=False)}, id="(row)")

    def _forecast(self, X: Any) -> Forecast:
        patients = self._patients(X)
        return self.model_.predict(patients)

    def predict(self, X: Any) -> np.ndarray:
        """Each patient's log hazard ratio against the typical training patient; higher is worse."""
        return np.log(self._forecast(X).hazard_ratio)

    def predict_survival_function(self, X: Any, return_array: bool = False) -> np.ndarray:
        """A `SurvivalFunction` for each patient, or with `return_array` their values at `unique_times_`."""
        curves = self._forecast(X).curves
        return curves if return_array else np.array([SurvivalFunction(self.unique_times_, y) for y in curves])

    def score(self, X: Any, y: np.ndarray) -> float:
        """Harrell's C. As in `evaluate`, held-out patients are scored without checks or notes."""
        patients = self._patients(X)
        return concordance(_outcome(y), self.model_.forecast(patients).risk)


def _outcome(y: np.ndarray) -> Outcome:
    fields = list(np.asarray(y).dtype.names or ())
    if len(fields) != 2 or y[fields[0]].dtype != bool:
        raise InputError(
            "y must be a structured array with two fields: True where the event happened, and then the time. "
            'Make one with np.rec.fromarrays([event, time], names="event,time").'
        )
    return Outcome(y[fields[1]], y[fields[0]])
