"""An outside estimator in scikit-survival's style, behind our estimator interface."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from pydantic import field_serializer
from sklearn.base import clone

from prognosa.features.features import Features
from prognosa.models.estimator import Estimate, Estimator, Settings, Training
from prognosa.models.inner_folds import inner_folds
from prognosa.support.errors import InputError
from prognosa.survival.baseline import Baseline
from prognosa.survival.cox import fit_cox

CALIBRATION_FOLDS = 3


class AdapterSettings(Settings):
    estimator: Any

    @field_serializer("estimator", when_used="json")
    def _described(self, estimator: Any) -> str:
        return " ".join(repr(estimator).split())


@dataclass(frozen=True)
class ScoreCalibration:
    """A Cox model of one risk score, which gives curves to an estimator that has none of its own."""

    centre: float
    slope: float
    baseline: Baseline

    @classmethod
    def fit(cls, template: Any, training: Training) -> ScoreCalibration:
        """On held-out scores: those of the patients whom it fitted would make its curves too sure."""
        assert training.outcome is not None
        folds, scores = inner_folds(training, CALIBRATION_FOLDS), np.empty(training.features.size)
        for held in folds == np.arange(CALIBRATION_FOLDS)[:, None]:
            fitted = _fitted(template, training.take(~held))
            scores[held] = fitted.predict(training.features.take(held).matrix())
        centre, spread = scores.mean(), scores.std() or 1.0
        slope = fit_cox((scores[:, None] - centre) / spread, training.outcome, 1.0).coefficients[0] / spread
        # A slope of the wrong sign is chance, and must not reverse the estimator's own ranking.
        sign = 1 if getattr(getattr(fitted, "best_estimator_", fitted), "_predict_risk_score", True) else -1
        slope = sign * max(sign * slope, 0.01 / spread)
        return cls(centre, slope, Baseline.fit(training.months, training.outcome, slope * (scores - centre)))

    def survival(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(-np.exp(self.slope * (scores[:, None] - self.centre)) * self.baseline.cumulative_hazard)


@dataclass(frozen=True)
class Adapter(Estimator):
    """It reads the coded columns side by side, with training means in place of an absent modality."""

    fitted: Any
    months: np.ndarray
    calibration: ScoreCalibration | None

    settings_type = AdapterSettings
    predicts_classes = False

    @classmethod
    def fit(cls, training: Training, settings: AdapterSettings) -> Self:
        outcome = training.outcome
        if outcome is not None and (outcome.entry is not None or outcome.strata is not None):
            raise InputError(
                f"{type(settings.estimator).__name__} is given only the event and the time, so it cannot "
                "allow for delayed entry or strata. Use a built-in model."
            )
        fitted = _fitted(settings.estimator, training)
        # Some have the method only in name: Coxnet raises unless it was told to fit a baseline.
        with suppress(AttributeError, ValueError):
            fitted.predict_survival_function(training.features.take(np.arange(1)).matrix())
            return cls(fitted, training.months, None)
        return cls(fitted, training.months, ScoreCalibration.fit(settings.estimator, training))

    def estimate(self, features: Features, bands: bool = True, device: str = "auto") -> Estimate:
        values = features.matrix()
        if self.calibration is not None:
            survival = self.calibration.survival(np.asarray(self.fitted.predict(values), dtype=float))
        else:
            steps = self.fitted.predict_survival_function(values)
            survival = np.array([step(np.clip(self.months, step.x[0], step.x[-1])) for step in steps])
            survival[:, (self.months < steps[0].x[0]) | (self.months == 0)] = 1
        return Estimate(np.full(features.present.shape, np.nan), values, survival)


def _fitted(template: Any, training: Training) -> Any:
    assert training.outcome is not None
    estimator = clone(template, safe=False)
    if hasattr(estimator, "get_params"):
        unseeded = [key for key, given in estimator.get_params().items() if given is None]
        estimator.set_params(**{key: training.seed for key in unseeded if key.endswith("random_state")})
    target = np.rec.fromarrays(
        [training.outcome.event, training.outcome.months], [("event", bool), ("time", float)]
    )
    try:
        estimator.fit(training.features.matrix(), target)
    except (ValueError, TypeError, ArithmeticError) as error:
        advice = " It must take y as scikit-survival does: the event and the time." * isinstance(
            error, TypeError
        )
        raise InputError(f"{type(template).__name__} could not be fitted: {error}{advice}") from error
    return estimator
