"""Made-up patients who differ from a typical one in a column or two, scored by the model itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prognosa.features.distributions import Distribution, distributions
from prognosa.features.features import Features
from prognosa.features.numbers import CLIP
from prognosa.features.preprocessor import Block, Preprocessor
from prognosa.models.bayes.targets import Hazard

STEPS = 256


@dataclass(frozen=True, eq=False)
class Axis:
    """One of the user's columns. A number's `values` rise through all that the model tells apart.

    `usual` is the range of 98% of training patients, and is None for a category or a 0/1 column. A `whole`
    number seems to be a count.
    """

    modality: str
    column: str
    name: str
    values: np.ndarray
    typical: object
    usual: tuple[float, float] | None = None
    whole: bool = False


def _rounded(values: np.ndarray) -> np.ndarray:
    """Each to the roundest number that keeps it apart from its neighbours, the two ends outwards."""
    places = -np.floor(np.log10(np.maximum(np.gradient(values), 1e-300))).astype(int)
    values = values + np.r_[-1, np.zeros(len(values) - 2), 1] * 10.0**-places / 2
    return np.unique([round(float(value), int(own)) for value, own in zip(values, places, strict=True)])


def _number_values(preprocessor: Preprocessor, at: int) -> np.ndarray:
    numbers = preprocessor.numbers
    low, _, median, _, _ = numbers.quantiles[:, at]

    def coded_as(coded: np.ndarray) -> np.ndarray:
        return median + numbers.tail_scale[at] * np.sinh(numbers.mean[at] + numbers.spread[at] * coded)

    values = _rounded(coded_as(np.linspace(-CLIP, CLIP, STEPS + 1)))
    # The coding has a corner where it is clipped.
    corners = [float(f"{value:.6g}") for value in (*coded_as(np.array([-CLIP, CLIP])), median)]
    values = np.union1d(values, corners)
    return np.union1d(values[values > 0], [0.0]) if low >= 0 > values[0] else values


@dataclass(frozen=True)
class Probes:
    """`preprocessors` are all of the model's, of which patients have those `used`. Each hazard is a score."""

    preprocessors: Mapping[str, Preprocessor]
    used: Sequence[str]
    hazards: Sequence[Hazard]

    @cached_property
    def _distributions(self) -> dict[str, dict[str, Distribution]]:
        return {name: distributions(self.preprocessors[name]) for name in self.used}

    @cached_property
    def _typical(self) -> dict[str, dict[str, object]]:
        """The median, or the commonest level that is not an X."""

        def typical(name: str, column: str, found: Distribution) -> object:
            if found.quantiles:
                return found.quantiles[2]
            unassessed = self.unassessed(name, column)
            return max(found.shares, key=lambda own: (own[0] not in unassessed, found.shares[own]))[0]

        return {
            name: {column: typical(name, column, found) for column, found in own.items()}
            for name, own in self._distributions.items()
        }

    def unassessed(self, modality: str, column: str) -> list[str]:
        """Levels such as NX, whose rank the model works out from the patient's other columns."""
        ordered = (c for c in self.preprocessors[modality].categories if c.column == column and c.scheme)
        return [text for category in ordered for text in category.spellings if not category.is_code(text)]

    @cached_property
    def _uses(self) -> Counter[str]:
        return Counter(column for name in self.used for column in self.preprocessors[name].columns)

    def name_of(self, modality: str, column: str) -> str:
        return column if self._uses[column] == 1 else f"{modality}:{column}"

    def axis(self, modality: str, column: str) -> Axis:
        own, typical = self.preprocessors[modality], self._typical[modality][column]
        named = (modality, column, self.name_of(modality, column))
        if column not in own.numbers.columns:
            spellings = next(category.spellings for category in own.categories if category.column == column)
            return Axis(*named, np.array(spellings, dtype=object), typical)
        at = own.numbers.columns.index(column)
        found = self._distributions[modality][column]
        if found.shares:
            return Axis(*named, np.array([float(value) for (value,) in found.shares]), typical)
        low, *middle, high = found.quantiles
        whole = high - low >= 2 and all(map(float.is_integer, middle))
        return Axis(*named, _number_values(own, at), typical, (low, high), whole)

    def _block(self, name: str, changed: Mapping[str, np.ndarray], size: int) -> Block:
        own, typical = self.preprocessors[name], self._typical[name]
        rows = size if changed else 1
        numbers = np.tile(own.numbers.quantiles[2], (rows, 1))
        for column in changed.keys() & set(own.numbers.columns):
            numbers[:, own.numbers.columns.index(column)] = changed[column]
        cells = (
            changed.get(c.column, np.full(rows, typical[c.column], dtype=object)) for c in own.categories
        )
        coded = (category.code(given)[0] for category, given in zip(own.categories, cells, strict=True))
        values = np.hstack([own.numbers.code(numbers), *coded])
        blank = np.isnan(values)  # The rank of an X, as in NX.
        values[blank] = 0
        own.factors.fill(values, blank)
        every = np.arange(size) % rows
        return Block(own, np.arange(size), values[every], blank[every])

    def features(self, changed: Mapping[Axis, np.ndarray]) -> Features:
        size = max(map(len, changed.values()), default=1)
        blocks = {
            name: self._block(name, {a.column: own for a, own in changed.items() if a.modality == name}, size)
            if name in self.used
            else Block(preprocessor, np.empty(0, int), np.empty((0, preprocessor.width), np.float32))
            for name, preprocessor in self.preprocessors.items()
        }
        return Features(size, blocks)

    def scores(self, changed: Mapping[Axis, np.ndarray]) -> np.ndarray:
        """(patients, hazards), for typical patients but for these values."""
        features = self.features(changed)
        return np.hstack([hazard.regression.score(features).total for hazard in self.hazards])
