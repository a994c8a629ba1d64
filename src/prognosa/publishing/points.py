"""A model's additive score as points for each value, and survival for each total."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from prognosa.features.categories import cell_text
from prognosa.features.numbers import CLIP
from prognosa.models.bayes.design import column_slices
from prognosa.publishing.probes import Axis, Probes
from prognosa.survival.curves import cumulative_incidence, interpolate

MOST_TABULATED = 60
FULL_SCALE = 100
# All in log hazard, of which 0.01 moves a chance of survival by 0.004 at most.
TOTAL_ERROR, LEAST_ERROR = 0.006, 5e-5
TOTAL_STEP, JOINT_STEP = 0.05, 0.2
FURTHEST, WIDE_REACH = 10.0, 5.0
NAMES = ("points", "competing_points")


def knots(values: np.ndarray, heights: np.ndarray, tolerance: float) -> np.ndarray:
    """Which of the values to keep, so that straight lines between them follow every column of `heights`.

    >>> knots(np.arange(5.0), np.array([[0], [1], [2], [2], [2.0]]), 0.01)
    array([0, 2, 4])
    """
    kept = np.array([0, len(values) - 1])
    while True:
        lines = np.column_stack([np.interp(values, values[kept], own[kept]) for own in heights.T])
        errors = np.abs(lines - heights).max(axis=1)
        if errors.max() <= tolerance:
            return kept
        kept = np.union1d(kept, [errors.argmax()])


def round_steps(low: float, high: float, most: float) -> np.ndarray:
    """Multiples of a round step of at most `most`, from below `low` to above `high`."""
    power = 10.0 ** np.floor(np.log10(most))
    step = max(factor * power for factor in (1, 2, 5) if factor * power <= most * (1 + 1e-9))
    return np.round(step * np.arange(np.floor(low / step), np.ceil(high / step) + 1), 10)


@dataclass(frozen=True)
class Effect:
    """`heights` are (values, hazards) for one axis, or (values, other values, hazards) for a pair."""

    axes: tuple[Axis, ...]
    values: tuple[np.ndarray, ...]
    heights: np.ndarray
    only_for_x: bool = False

    @property
    def usual(self) -> np.ndarray:
        """(values, hazards), within the usual range of each number."""
        heights = self.heights
        for at, (axis, values) in enumerate(zip(self.axes, self.values, strict=True)):
            if axis.usual is not None:
                within = partial(np.interp, np.clip(values, *axis.usual), values)
                heights = np.apply_along_axis(within, at, heights)
        return heights.reshape(-1, heights.shape[-1])


class Points:
    """A patient's score is `origin` plus their total points over `scale`; both have an entry a hazard."""

    def __init__(self, probes: Probes) -> None:
        self.probes, self.typical = probes, probes.features({})
        self._centre = probes.scores({})[0]
        terms = [
            [(basis.modality, basis.column) for basis in term.bases]
            for hazard in probes.hazards
            for term in hazard.regression.interactions.terms
            if set(term.modalities) <= set(probes.used)
        ]
        # A wide modality's column is tabulated too if it is a category, or has a term beyond its coefficient.
        self.axes = {
            (name, column): probes.axis(name, column)
            for name in probes.used
            for column in probes.preprocessors[name].columns
            if len(probes.preprocessors[name].columns) <= MOST_TABULATED
            or any((name, column) in term for term in terms)
            or any(column == category.column for category in probes.preprocessors[name].categories)
        }
        pairs = dict.fromkeys(tuple(sorted(term)) for term in terms if len(term) == 2)
        # An X is placed by the patient's other columns, so it interacts with each of them.
        with_x = dict.fromkeys(
            pair
            for one in self.axes
            if probes.unassessed(*one)
            for other in self.axes
            if other != one and other[0] == one[0] and (pair := tuple(sorted([one, other]))) not in pairs
        )
        self._tolerance = max(TOTAL_ERROR / (len(self.axes) + 2 * len(pairs) + 1), LEAST_ERROR)
        found = list(map(self._main, self.axes.values()))
        for one, other in pairs | with_x:
            effect = replace(self._pair(self.axes[one], self.axes[other]), only_for_x=(one, other) in with_x)
            found += [effect] * bool(np.ptp(effect.heights, axis=(0, 1)).max() > self._tolerance)
        spans = [np.ptp(effect.usual, axis=0) for effect in found if len(effect.axes) == 1]
        widest = np.max(spans or [1 + 0 * self._centre], axis=0)
        self.scale = FULL_SCALE / np.maximum(widest, 0.05)
        floors = [effect.usual.min(axis=0) * (len(effect.axes) == 1) for effect in found]
        self.effects = [
            replace(effect, heights=(effect.heights - floor) * self.scale)
            for effect, floor in zip(found, floors, strict=True)
        ]
        values = self.typical.matrix()[0]
        self.origin = (
            self._centre + sum(floors) - values[self._by_formula] @ self._coefficients[self._by_formula]
        )

    def _kept(self, axis: Axis, heights: np.ndarray) -> np.ndarray:
        if axis.usual is None:
            return np.arange(len(axis.values))
        return knots(axis.values, heights.reshape(len(heights), -1), self._tolerance)

    def _main(self, axis: Axis) -> Effect:
        heights = self.probes.scores({axis: axis.values}) - self._centre
        kept = self._kept(axis, heights)
        return Effect((axis,), (axis.values[kept],), heights[kept])

    def _joint(self, one: Axis, ones: np.ndarray, other: Axis, others: np.ndarray) -> np.ndarray:
        """What two columns add together, beyond what each adds alone."""
        scores = self.probes.scores
        both = scores({one: np.repeat(ones, len(others)), other: np.tile(others, len(ones))})
        alone = scores({one: ones})[:, None] + scores({other: others})[None]
        return np.asarray(both.reshape(alone.shape) - alone + self._centre)

    def _pair(self, one: Axis, other: Axis) -> Effect:
        def values(ours: Axis, theirs: Axis) -> np.ndarray:
            across = theirs.values if theirs.usual is None else np.linspace(*theirs.usual, 5)
            return ours.values[self._kept(ours, self._joint(ours, ours.values, theirs, across))]

        ones, others = values(one, other), values(other, one)
        return Effect((one, other), (ones, others), self._joint(one, ones, other, others))

    @cached_property
    def _coefficients(self) -> np.ndarray:
        """(coded columns, hazards), for patients who have just the modalities in use."""
        return np.hstack([h.regression.effective_coefficients(self.typical)[0] for h in self.probes.hazards])

    @cached_property
    def _by_formula(self) -> np.ndarray:
        return np.array(
            [
                name in self.probes.used and (name, column) not in self.axes
                for name, own in self.probes.preprocessors.items()
                for column in (own.sources if name in self.probes.used else [""] * own.width)
            ]
        )

    @property
    def wide(self) -> list[str]:
        """The modalities whose points come from their coefficients."""
        return [n for n in self.probes.used if len(self.probes.preprocessors[n].columns) > MOST_TABULATED]

    def wide_spread(self, name: str) -> float:
        """About the standard deviation of such a modality's points."""
        own = column_slices(self.typical)[list(self.probes.preprocessors).index(name)]
        slopes, factors = self._coefficients[own, 0] * self.scale[0], self.probes.preprocessors[name].factors
        return float(np.sqrt(((slopes @ factors.loadings) ** 2).sum() + slopes**2 @ factors.noise))

    @property
    def typical_total(self) -> np.ndarray:
        return np.asarray((self._centre - self.origin) * self.scale)

    def table(self) -> pd.DataFrame:
        rows = []
        for effect in self.effects:
            for at in np.ndindex(effect.heights.shape[:-1]):
                named = zip(effect.axes, effect.values, at, strict=True)
                cells = [cell for axis, values, place in named for cell in (axis.name, _value(values[place]))]
                rows.append([*cells, *[None] * (4 - len(cells)), *effect.heights[at].round(3) + 0.0])
        keys = ["column", "value", "other_column", "other_value", *NAMES[: len(self.scale)]]
        return pd.DataFrame(rows, columns=keys, dtype=object).astype(dict.fromkeys(keys[4:], float))

    def _totals(self, hazard: int, step: float) -> np.ndarray:
        """All that a patient can score, short of where survival is certain either way."""
        scale, typical = self.scale[hazard], self.typical_total[hazard]
        spare = WIDE_REACH * scale * bool(self.wide)
        low = sum(effect.heights[..., hazard].min() for effect in self.effects) - spare
        high = sum(effect.heights[..., hazard].max() for effect in self.effects) + spare
        return round_steps(
            max(low, typical - FURTHEST * scale), min(high, typical + FURTHEST * scale), step * scale
        )

    def survival(
        self, totals: np.ndarray, month: float, stratum: str | None = None, hazard: int = 0
    ) -> np.ndarray:
        features = (
            self.typical if stratum is None else replace(self.typical, strata=np.array([stratum], object))
        )
        link = self.probes.hazards[hazard].link(features, month)[1]
        return link((self.origin[hazard] + totals / self.scale[hazard])[:, None])

    def survival_table(self, months: Sequence[float], strata: Sequence[str]) -> pd.DataFrame:
        totals = self._totals(0, TOTAL_STEP)
        return pd.DataFrame(
            {"points": totals}
            | {
                name: self.survival(totals, month, own).round(5)
                for name, month, own in _columns("survival", months, strata)
            }
        )

    def incidence_table(
        self, months: Sequence[float], strata: Sequence[str], grid: np.ndarray
    ) -> pd.DataFrame:
        """With competing events, the chance of the event depends on both causes' totals."""
        totals = [self._totals(hazard, JOINT_STEP) for hazard in (0, 1)]
        places = [part.ravel() for part in np.indices((len(totals[0]), len(totals[1])))]
        table = {name: own[at] for name, own, at in zip(NAMES, totals, places, strict=True)}
        curves = {}
        for stratum in (None, *strata):
            free = (
                np.column_stack(
                    [np.ones(len(own)), *(self.survival(own, m, stratum, hazard) for m in grid[1:])]
                )[at]
                for hazard, (own, at) in enumerate(zip(totals, places, strict=True))
            )
            curves[stratum] = cumulative_incidence(*free)[0]
        for name, month, stratum in _columns("incidence_event", months, strata):
            table[name] = interpolate(grid, curves[stratum], np.array([month]), log=False)[:, 0].round(5)
        return pd.DataFrame(table)

    def coefficients(self) -> pd.DataFrame:
        """A row for each coded column, with how it is coded."""
        frames = []
        for (name, own), place in zip(
            self.probes.preprocessors.items(), column_slices(self.typical), strict=True
        ):
            if name in self.probes.used:
                slopes = self._coefficients[place]
                found = {
                    "modality": name,
                    "column": [self.probes.name_of(name, column) for column in own.sources],
                    "in_points": np.where(self._by_formula[place], "no", "yes"),
                    "coefficient": slopes[:, 0],
                } | {f"{NAMES[at]}_per_unit": each for at, each in enumerate((slopes * self.scale).T)}
                frames.append(
                    pd.concat([pd.DataFrame(found), pd.DataFrame(_coding(self.probes, name))], axis=1)
                )
        return pd.concat(frames, ignore_index=True)


def _value(value: object) -> object:
    return float(value) if isinstance(value, np.floating) else value


def _columns(
    prefix: str, months: Sequence[float], strata: Sequence[str]
) -> Iterator[tuple[str, float, str | None]]:
    for stratum in (None, *strata):
        for month in months:
            yield f"{prefix}_{month:g}" + ("" if stratum is None else f":{stratum}"), month, stratum


def _coding(probes: Probes, name: str) -> list[dict[str, object]]:
    own = probes.preprocessors[name]
    numbers = own.numbers
    scaled = [
        {
            "term": "number",
            "level": None,
            "median": median,
            "tail_scale": tail,
            "mean": mean,
            "spread": spread,
            "limit": CLIP,
        }
        for median, tail, mean, spread in zip(
            numbers.quantiles[2], numbers.tail_scale, numbers.mean, numbers.spread, strict=True
        )
    ]
    rows = scaled + [
        scaled[at] | {"term": "bend", "centre": centre}
        for at, centre in zip(numbers.bent, numbers.bend_mean, strict=True)
    ]
    for category in own.categories:
        if category.scheme is not None:
            rows.append({"term": "rank", "mean": category.rank_mean, "spread": category.rank_spread})
        spelled = {category.level_of(text): text for text in reversed(category.spellings)}
        rows += [
            {"term": "level", "level": cell_text(spelled.get(level, level)), "centre": share}
            for level, share in zip(category.levels, category.shares, strict=True)
        ]
    return rows
