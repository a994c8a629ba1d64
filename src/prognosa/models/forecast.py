"""What a model says about a set of patients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from prognosa.cohort.endpoints import Endpoint
from prognosa.models.estimator import Estimate
from prognosa.models.risk_scale import RiskScale
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notebook import notebook_table
from prognosa.support.notes import UNUSABLE, Note, option, private
from prognosa.support.wording import counted
from prognosa.survival.bands import Banded, conditional, incidence_limits
from prognosa.survival.curves import cumulative_incidence, interpolate, median_months

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Months = float | Sequence[float] | np.ndarray
DEFAULT_MONTHS = (12, 36, 60)
MOST_PLOTTED = 6
NO_DATA = "no_data"
UNSEEN_SHARE = 0.02


def row_cautions(ids: np.ndarray, notes: Iterable[str]) -> np.ndarray:
    """For each patient, the cautions of the notes that are about them or about everyone."""
    cautions = np.full(len(ids), "", dtype=object)
    for note in notes:
        if isinstance(note, Note) and note.caution:
            cautions[pd.Index(ids).isin(note.patients) if note.patients else slice(None)] += (
                f" {note.caution}"
            )
    return np.array([text[1:] for text in cautions], dtype=object)


def checked_months(months: Months) -> np.ndarray:
    asked = np.atleast_1d(np.asarray(months, dtype=float))
    if not (np.isfinite(asked) & (asked >= 0)).all():
        raise InputError(f"Months must be zero or more, not {', '.join(f'{month:g}' for month in asked)}.")
    return asked


def no_data_note(ids: np.ndarray) -> Note:
    return Note(
        "No usable data for ",
        private(listing(ids), counted(len(ids), "patient")),
        ": the forecast is that of the whole training cohort.",
        kind=NO_DATA,
        patients=ids,
        caution="No usable data: this is the forecast of the whole training cohort.",
    )


def without_usable_data(ids: np.ndarray, present: np.ndarray, notes: Sequence[str]) -> np.ndarray:
    """The patients who came with data, none of which could be used. They get no forecast."""
    lost = [
        patient for note in notes if getattr(note, "kind", "") == UNUSABLE for patient in Note(note).patients
    ]
    return pd.Index(ids).isin(lost) & ~present.any(axis=1) if lost else np.zeros(len(ids), dtype=bool)


@dataclass(frozen=True, repr=False)
class Forecast:
    """What `Model.predict` returns. Every array has one row a patient, in the order of `ids`.

    Attributes
    ----------
    ids : ndarray
        The patients' identifiers.
    present : ndarray
        Which of `modalities` each patient had.
    competing : Estimate or None
        The estimate for the competing cause, if the model learned one.
    notes : tuple of str
        What was absent, unseen or unusual.
    blank : ndarray or None
        Marks the patients who get no forecast, if there are any: their numbers are NaN.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> forecast = prognosa.train(cohort).predict(cohort)
    >>> sorted(set(forecast.risk_group))
    ['high', 'low', 'medium']
    """

    ids: np.ndarray
    modalities: tuple[str, ...]
    present: np.ndarray
    estimate: Estimate
    scale: RiskScale | None
    classes: tuple[str, ...] = ()
    competing: Estimate | None = None
    endpoint: Endpoint = field(default_factory=Endpoint)
    notes: tuple[str, ...] = ()
    survived: float = 0.0
    blank: np.ndarray | None = None

    def with_notes(self, *notes: str) -> Forecast:
        """With notes from reading these patients. Those whose only data could not be used become `blank`."""
        blank = without_usable_data(self.ids, self.present, notes)
        if not blank.any():
            return replace(self, notes=(*notes, *self.notes))

        def withheld(estimate: Estimate) -> Estimate:
            parts = {name: getattr(estimate, name) for name in ("survival", "low", "high", "probabilities")}
            given = {name: part for name, part in parts.items() if part is not None}
            return replace(
                estimate, **{name: np.where(blank[:, None], np.nan, part) for name, part in given.items()}
            )

        # The note that a patient without data gets the whole cohort's forecast no longer holds for these.
        others = [note for note in self.notes if Note(note).kind != NO_DATA]
        if (bare := self.ids[~self.present.any(axis=1) & ~blank]).size:
            others.append(no_data_note(bare))
        return replace(
            self,
            estimate=withheld(self.estimate),
            competing=self.competing and withheld(self.competing),
            notes=(*notes, *others),
            blank=blank,
        )

    def _words(self, words: np.ndarray) -> np.ndarray:
        return words if self.blank is None else np.where(self.blank, np.array(None), words)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Forecast for {len(self):,} patients, from {', '.join(self.modalities) or 'no data'}>"

    def _repr_html_(self) -> str:
        return notebook_table(self, self.to_frame())

    @property
    def _scale(self) -> RiskScale:
        if self.scale is None:
            raise InputError(
                "This model was trained without an outcome, so it gives a label but no survival."
            )
        return self.scale

    def given_survival(self, month: float) -> Forecast:
        """The forecast for these patients, were they known to be free of every event at this month.

        Months still count from the start of follow-up. Risks and risk groups stay as they were then.

        Parameters
        ----------
        month
            Before the last that training follow-up supports.

        Returns
        -------
        Forecast

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> forecast = prognosa.train(cohort).predict(cohort)
        >>> bool((forecast.given_survival(24).survival(60) > forecast.survival(60)).all())
        True
        """
        if not isinstance(month, Real):
            raise InputError(Note(option("survived"), " is one number of months, for all the patients."))
        if checked_months(month)[0] and month >= self._scale.end:
            raise InputError(
                Note(
                    option("survived"),
                    f" is {month:g}, but training follow-up supports forecasts only up to month "
                    f"{self._scale.end:g}. Give an earlier month.",
                )
            )
        return replace(self, survived=float(month))

    @cached_property
    def _grid(self) -> np.ndarray:
        return np.union1d(self._scale.months, self.survived)

    @property
    def months(self) -> np.ndarray:
        """The knots of `curves`, from 0 to the last month that the training follow-up supports."""
        return np.append(self._grid[self._grid < self._scale.end], self._scale.end)

    def _banded(self, estimate: Estimate | None) -> Banded:
        if estimate is None:
            raise InputError(
                "Cumulative incidence needs a model trained with competing_value or any_death in [outcome]."
            )
        knots, blank = self._scale.months, np.broadcast_to(np.nan, (len(self), len(self._scale.months)))
        curves = [
            blank if part is None else part for part in (estimate.survival, estimate.low, estimate.high)
        ]
        if not self.survived:
            return curves
        variance = 0.0 if estimate.score_variance is None else estimate.score_variance
        curves = [interpolate(knots, part, self._grid) for part in curves]
        return conditional(curves, int(np.searchsorted(self._grid, self.survived)), variance)

    @cached_property
    def _event_free(self) -> Banded:
        return self._banded(self.estimate)

    @cached_property
    def _other_free(self) -> Banded:
        return self._banded(self.competing)

    @cached_property
    def _incidences(self) -> tuple[np.ndarray, np.ndarray]:
        return cumulative_incidence(self._event_free[0], self._other_free[0])

    def _read(self, curves: np.ndarray, months: Months, log: bool = True, cut: bool = True) -> np.ndarray:
        asked = checked_months(months)
        values = interpolate(self._grid, curves, asked, log)
        values[:, cut & (asked > self._scale.end)] = np.nan
        return values if np.ndim(months) else values[:, 0]

    def _on_months(self, curves: np.ndarray, log: bool = True) -> np.ndarray:
        return np.column_stack([curves[:, : len(self.months) - 1], self._read(curves, self._scale.end, log)])

    @cached_property
    def curves(self) -> np.ndarray:
        """(patients, `months`): survival."""
        return self._on_months(self._event_free[0])

    def survival(self, months: Months = DEFAULT_MONTHS) -> np.ndarray:
        """The chance of being free of the event.

        Parameters
        ----------
        months
            One month or several.

        Returns
        -------
        ndarray
            (patients, months), or (patients,) for one month. NaN past what training follow-up supports.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> prognosa.train(cohort).predict(cohort).survival([12, 60]).shape
        (200, 2)
        """
        return self._read(self._event_free[0], months)

    def band(self, months: Months = DEFAULT_MONTHS) -> tuple[np.ndarray, np.ndarray]:
        """The 95% band for each patient's true chance of survival.

        Parameters
        ----------
        months
            One month or several.

        Returns
        -------
        low, high : ndarray
            Each is shaped like `survival`.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> low, high = prognosa.train(cohort).predict(cohort).band(36)
        >>> bool((low < high).all())
        True
        """
        return self._read(self._event_free[1], months), self._read(self._event_free[2], months)

    def incidence(self, months: Months = DEFAULT_MONTHS) -> tuple[np.ndarray, np.ndarray]:
        """The chance of the event, and of a competing event first. The model must have learned both.

        Parameters
        ----------
        months
            One month or several.

        Returns
        -------
        event, competing : ndarray
            Each is shaped like `survival`.
        """
        event, other = self._incidences
        return self._read(event, months, log=False), self._read(other, months, log=False)

    def incidence_band(self, months: Months = DEFAULT_MONTHS) -> tuple[np.ndarray, np.ndarray]:
        """The 95% band for each patient's true chance of the event.

        Parameters
        ----------
        months
            One month or several.

        Returns
        -------
        low, high : ndarray
            Each is shaped like `survival`.
        """
        low, high = incidence_limits(self._event_free, self._other_free)
        return self._read(low, months, log=False), self._read(high, months, log=False)

    @property
    def of_incidence(self) -> bool:
        """Whether risks, medians, explanations and advice allow for competing events."""
        return self.competing is not None and self._scale.of_incidence

    @property
    def _spared(self) -> np.ndarray:
        return 1 - self._incidences[0] if self.of_incidence else self._event_free[0]

    @cached_property
    def shown(self) -> Banded:
        """The curves to draw on `months`, with their limits: the incidence, or else survival."""
        if self.of_incidence:
            return self.incidence(self.months)[0], *self.incidence_band(self.months)
        return self.curves, *self.band(self.months)

    def spared(self, months: Months = DEFAULT_MONTHS) -> np.ndarray:
        """The chance of not having had the event: one minus its incidence, or else survival.

        This is for scoring, which has its own limit, so it runs on to the longest training follow-up.
        """
        return self._read(self._spared, months, log=not self.of_incidence, cut=False)

    def cause_specific(self) -> Forecast:
        """The curves as if competing events could not happen."""
        return self if self.competing is None else replace(self, competing=None)

    def of_competing(self) -> Forecast:
        """The curves with the two causes swapped."""
        assert self.competing is not None
        return replace(self, estimate=self.competing, competing=self.estimate)

    @cached_property
    def risk(self) -> np.ndarray:
        """From 0 to 1; higher is worse."""
        return self.given_survival(0).risk if self.survived else self._scale.risk(self._spared)

    @property
    def hazard_ratio(self) -> np.ndarray:
        """Against the typical training patient."""
        return self._scale.hazard_ratio(self.risk)

    @property
    def risk_group(self) -> np.ndarray:
        """Each patient's group: "low", "medium" or "high", by cut-offs learned in training."""
        return self._words(self._scale.group(self.risk))

    @property
    def median_months(self) -> np.ndarray:
        """When the chance of the event reaches one half; NaN if it does not within follow-up."""
        return median_months(self.months, self._on_months(self._spared, log=not self.of_incidence))

    @property
    def weights(self) -> np.ndarray:
        """(patients, modalities): how much each counted."""
        return self.estimate.weights

    @property
    def probabilities(self) -> np.ndarray:
        """(patients, classes)."""
        if self.estimate.probabilities is None:
            raise InputError("This model was trained without a [label], so it predicts no class.")
        return self.estimate.probabilities

    @property
    def label(self) -> np.ndarray:
        """Each patient's likeliest class."""
        return self._words(np.array(self.classes, dtype=object)[self.probabilities.argmax(axis=1)])

    @property
    def cautions(self) -> np.ndarray:
        """For each patient, what weakens their forecast; empty if nothing does."""
        return row_cautions(self.ids, self.notes)

    def columns(self, months: Months = DEFAULT_MONTHS) -> dict[str, np.ndarray]:
        """The output table, column by column."""
        columns = {"patient_id": self.ids}
        if self.scale is not None:
            columns |= self._survival_columns(checked_months(months))
        if self.classes:
            columns["label"] = self.label
            columns |= {
                f"probability_{name}": self.probabilities[:, at] for at, name in enumerate(self.classes)
            }
        for prefix, values in (("weight", self.weights), ("uncertainty", self.estimate.uncertainties)):
            if values is not None:
                shown = np.where(self.present, values, np.nan)
                columns |= {f"{prefix}_{name}": shown[:, at] for at, name in enumerate(self.modalities)}
        limits = "".join(f" {limit}" for limit in self.limits(months))
        cautions = self.cautions
        return columns | {"cautions": np.where(cautions == "", limits[1:], cautions + limits)}

    def limits(self, months: Months = DEFAULT_MONTHS) -> list[str]:
        """What training follow-up cannot say, at either end."""
        if self.scale is None:
            return []
        scale, limits = self.scale, []
        if scale.start > self.survived + UNSEEN_SHARE * scale.horizon:
            limits.append(
                f"Hardly any training patient had entered before month {scale.start:g}, so this holds only "
                "for a patient who is event-free then."
            )
        if checked_months(months).max(initial=0) > scale.end:
            limits.append(f"Training follow-up supports no forecast past month {scale.end:g}.")
        return limits

    def _survival_columns(self, months: np.ndarray) -> dict[str, np.ndarray]:
        columns = {"risk": self.risk, "hazard_ratio": self.hazard_ratio, "risk_group": self.risk_group}
        read = (self.survival(months), *self.band(months))
        tables = dict(zip(("survival_{}", "survival_{}_low", "survival_{}_high"), read, strict=True))
        if self.competing is not None:
            event, other = self.incidence(months)
            names = ("event_{}", "event_{}_low", "event_{}_high", "other_death_{}")
            parts = (event, *self.incidence_band(months), other)
            tables |= {f"incidence_{name}": part for name, part in zip(names, parts, strict=True)}
        for at, month in enumerate(months):
            columns |= {name.format(f"{month:g}"): values[:, at] for name, values in tables.items()}
        median = self.median_months
        not_reached = f"not reached by month {np.floor(self.months[-1]):g}"
        columns["median_months"] = median
        columns["median_status"] = self._words(
            np.array(["reached", not_reached], dtype=object)[np.isnan(median).astype(int)]
        )
        if self.endpoint.is_net:
            columns["curve"] = np.full(len(self), self.endpoint.curve.lower(), dtype=object)
        if self.survived:
            columns["survived_months"] = np.full(len(self), self.survived)
        return columns

    def embeddings(self) -> pd.DataFrame:
        """What the model makes of each patient: for a network, its first member's fused embedding.

        Returns
        -------
        DataFrame
            `patient_id`, then `embedding_1` and so on. Two models' embeddings cannot be compared.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(100).cohort.only("clinical")
        >>> prognosa.train(cohort).predict(cohort).embeddings().columns[:2].tolist()
        ['patient_id', 'embedding_1']
        """
        frame = pd.DataFrame(self.estimate.embedding).rename(columns=lambda at: f"embedding_{at + 1}")
        frame[~self.present.any(axis=1)] = np.nan
        frame.insert(0, "patient_id", self.ids)
        return frame

    def to_frame(self, months: Months = DEFAULT_MONTHS) -> pd.DataFrame:
        """The table that `prognosa predict` writes.

        Parameters
        ----------
        months
            The months that get columns.

        Returns
        -------
        DataFrame
            A row a patient.

        Examples
        --------
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> list(prognosa.train(cohort).predict(cohort).to_frame(24))[:5]
        ['patient_id', 'risk', 'hazard_ratio', 'risk_group', 'survival_24']
        """
        return pd.DataFrame(self.columns(months))

    def plot(self, patients: Sequence[str] | None = None, axes: Axes | None = None) -> Axes:
        """Draw survival, or the incidence, with its band.

        Parameters
        ----------
        patients
            Identifiers. By default, the first six.
        axes
            Where to draw. By default, a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> from matplotlib.figure import Figure
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> len(prognosa.train(cohort).predict(cohort).plot(axes=Figure().subplots()).lines)
        6
        """
        row_of = {patient: row for row, patient in enumerate(self.ids)}
        chosen = (
            self.ids[:MOST_PLOTTED] if patients is None else np.atleast_1d(np.array(patients, dtype=object))
        )
        if unknown := [patient for patient in chosen if patient not in row_of]:
            raise InputError(f'There is no patient "{unknown[0]}". {suggestion(str(unknown[0]), row_of)}')
        curves, low, high = self.shown
        title = self.endpoint.incidence if self.of_incidence else self.endpoint.curve
        if axes is None:
            import matplotlib.pyplot as plt

            _, axes = plt.subplots()
        for patient in chosen:
            row = row_of[patient]
            (line,) = axes.plot(self.months, curves[row], label=patient.replace("$", r"\$"))
            axes.fill_between(
                self.months, low[row], high[row], color=line.get_color(), alpha=0.15, linewidth=0
            )
        axes.set(xlabel="Months", ylabel=title.replace("$", r"\$"), ylim=(0, 1.02), xlim=(0, self.months[-1]))
        axes.legend(frameon=False)
        return axes
