"""Coding one text column: a column for each level and, for an ordered code, one for its rank."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from prognosa.cohort.tables.cells import value_key
from prognosa.features.adverse import is_adverse_level
from prognosa.features.ordered_codes import find_scheme, hinted_scheme, parse_code
from prognosa.features.synonyms import meaning

# A value that one patient alone has teaches nothing, and saving it could identify them.
FEWEST_PATIENTS = 2
MOST_LEVELS = 100


def cell_text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def distinct_texts(cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the distinct values; -1 for a blank."""
    if len(cells) == 1:  # One patient on the web page should not wait for a hash table.
        blank = cells[0] is None or cells[0] != cells[0]
        return np.array([-int(blank)]), [] if blank else [cell_text(cells[0])]
    positions, distinct = pd.factorize(cells)
    return positions, [cell_text(cell) for cell in distinct.tolist()]


def count_texts(cells: np.ndarray) -> Counter[str]:
    positions, texts = distinct_texts(cells)
    return Counter(dict(zip(texts, np.bincount(positions + 1)[1:].tolist(), strict=True)))


@lru_cache(maxsize=4096)
def _level_of(scheme: str | None, text: str) -> str:
    """One name for all spellings of a level. X, as in NX, is a level of its own, without a rank."""
    code = parse_code(scheme, text) if scheme else None
    if code is None:
        return value_key(text)
    return "x" if code.level is None else str(code.level)


def same_value(column: str, one: str, other: str) -> bool:
    """
    >>> same_value("stage", "Stage IIb", "2"), same_value("sex", "F", "female"), same_value("sex", "F", "M")
    (True, True, False)
    """
    scheme, meant = hinted_scheme(column), meaning(column, one)
    return _level_of(scheme, one) == _level_of(scheme, other) or bool(
        meant and meant == meaning(column, other)
    )


def _with_synonyms_joined(column: str, counts: Counter[str]) -> Counter[str]:
    """M and male, or pos and +, count under their commonest spelling, if the column holds nothing else."""
    if not 2 < len(counts) <= 12:
        return counts
    meanings = {text: meaning(column, text) for text in sorted(counts, key=lambda t: (-counts[t], t))}
    if set(meanings.values()) not in ({"yes", "no"}, {"male", "female"}):
        return counts
    commonest: dict[str | None, str] = {}
    joined = Counter[str]()
    for text, meant in meanings.items():
        joined[commonest.setdefault(meant, text)] += counts[text]
    return joined


@dataclass(frozen=True)
class Category:
    """`shares` are the levels' training frequencies. `spellings` are the values as users wrote them.

    `unseen_share` is the share of the training values that were too rare to learn.
    """

    column: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    spellings: tuple[str, ...]
    scheme: str | None = None
    rank_mean: float = 0.0
    rank_spread: float = 1.0
    unseen_share: float = 0.0

    @classmethod
    def fit(cls, column: str, cells: np.ndarray) -> Category | None:
        """None if the column does not vary."""
        counts = _with_synonyms_joined(column, count_texts(cells))
        scheme = find_scheme(column, counts) if len(counts) <= MOST_LEVELS else None
        category = cls(column, (), (), (), scheme)._with_levels(counts)
        if len(category.levels) < 2:
            return None
        per_level = Counter[str]()
        for text, count in counts.items():
            per_level[_level_of(scheme, text)] += count
        sizes = np.array([per_level[level] for level in category.levels])
        shares, rare = tuple((sizes / sizes.sum()).tolist()), round(1 - int(sizes.sum()) / counts.total(), 2)
        category = replace(category, shares=shares, unseen_share=rare)
        if scheme is None:
            return category
        ranks, weights = np.array(
            [(rank, count) for text, count in counts.items() if (rank := category._rank(text)) is not None]
        ).T
        mean = float(ranks @ weights / weights.sum())
        spread = float(np.sqrt((ranks - mean) ** 2 @ weights / weights.sum()))
        # A step that few patients take, such as M1, must not count as many standard deviations.
        return replace(category, rank_mean=mean, rank_spread=max(spread, 0.5))

    def _with_levels(self, counts: Counter[str]) -> Category:
        per_level = Counter[str]()
        spellings: dict[object, str] = {}
        ordered = sorted(counts, key=lambda text: (-counts[text], text))
        for text in ordered:
            if (level := self.level_of(text)) not in self.levels:
                per_level[level] += counts[text] + FEWEST_PATIENTS * (self._rank(text) is not None)
                spellings.setdefault((level, self._rank(text)), text)
        common = per_level.most_common(MOST_LEVELS - len(self.levels))
        added = sorted(level for level, count in common if count >= FEWEST_PATIENTS)
        shown = [text for text in spellings.values() if _level_of(self.scheme, text) in added]
        return replace(
            self,
            levels=(*self.levels, *added),
            shares=(*self.shares, *[0.0] * len(added)),
            spellings=tuple(
                sorted([*self.spellings, *shown], key=lambda t: (self._rank(t) or 0, t.casefold()))
            ),
        )

    def extended(self, cells: np.ndarray) -> Category:
        """With the new levels in `cells` after the known ones, whose coding does not change."""
        return self._with_levels(count_texts(cells))

    def level_of(self, text: str) -> str:
        """The level that this text spells. It is not among `levels` if training had none like it."""
        level = _level_of(self.scheme, text)
        if level in self.levels or (meant := meaning(self.column, text)) is None:
            return level
        # Beside a third level, such as equivocal, 1 could be a score.
        if level.isdigit() and len(self.levels) > 2:
            return level
        # Yes is M1, but among N1 to N3 it could be any.
        if self.scheme and meant == "yes" and {*self.levels} - {"0", "1", "x"}:
            return level
        alike = [known for known in self.levels if meaning(self.column, known) == meant]
        return alike[0] if len(alike) == 1 else level

    def is_code(self, text: str) -> bool:
        """Whether this is a step of the column's scheme, such as a stage, known to the model or not."""
        return self._rank(text) is not None

    def _rank(self, text: str) -> float | None:
        code = parse_code(self.scheme, text) if self.scheme else None
        return None if code is None else code.rank

    @property
    def names(self) -> list[str]:
        return [self.column] * (self.scheme is not None) + [f"{self.column}={level}" for level in self.levels]

    @property
    def anchors(self) -> list[bool]:
        if self.scheme is not None:
            return [True] + [False] * len(self.levels)
        return [is_adverse_level(self.column, level) for level in self.levels]

    @cached_property
    def _centred_levels(self) -> np.ndarray:
        return np.eye(len(self.levels)) - self.shares

    def code(self, cells: np.ndarray) -> tuple[np.ndarray, list[str]]:
        """Centred values with NaN where the cell is blank or unseen, and the unseen values."""
        positions, texts = distinct_texts(cells)
        ranked = self.scheme is not None
        coded = np.full((len(texts) + 1, ranked + len(self.levels)), np.nan, dtype=np.float32)
        unseen = []
        for row, text in enumerate(texts):
            level = self.level_of(text)
            if level in self.levels:
                coded[row, ranked:] = self._centred_levels[self.levels.index(level)]
                if (rank := self._rank(text if self.is_code(text) else level)) is not None:
                    coded[row, 0] = (rank - self.rank_mean) / self.rank_spread
            elif level != "-" and (level != "x" or not ranked):
                unseen.append(text)
        return coded[positions], unseen
