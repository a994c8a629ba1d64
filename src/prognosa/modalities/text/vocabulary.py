"""What is learned about reports in a fold: which phrases to read, and how to scale them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from prognosa.cohort.kinds import Extractor
from prognosa.cohort.modality import Modality
from prognosa.modalities.text.corpus import COLUMN, Corpus
from prognosa.modalities.text.measurements import ADVERSE_COUNT, NAMES

# A phrase of fewer patients teaches nothing, and could be a name or a number that points to them.
FEWEST_PATIENTS = 10
LEAST_SHARE = 0.02
MOST_PHRASES = 1000
CLIP = 4.0
# A report is in other words if its familiar share is below this part of nearly every training report's.
FAMILIARITY = 0.25
# With fewer familiar phrases, unless training reports were as short, it is a remark such as "not available".
FEWEST_KNOWN = 8


def fewest_patients(reports: int) -> float:
    return max(FEWEST_PATIENTS, LEAST_SHARE * reports)


@dataclass(frozen=True)
class Vocabulary(Extractor):
    """A report is its `measurements`, then which `phrases` it has, scaled so that its length does not count.

    `common` are the phrases that nearly every report has: they teach nothing, but show that one is familiar.
    """

    measurements: tuple[str, ...]
    phrases: tuple[str, ...]
    common: tuple[str, ...]
    mean: np.ndarray
    spread: np.ndarray
    least_familiar: float
    least_known: float = 0.0

    columns = (COLUMN,)

    @classmethod
    def fit(cls, modality: Modality) -> Self | None:
        corpus = Corpus.of_modality(modality)
        size, counts = corpus.held.shape[0], corpus.held.sum(axis=0)
        frequent = np.flatnonzero(counts >= fewest_patients(size))
        rarer_side = np.minimum(counts, size - counts)[frequent].tolist()
        ranked = sorted(zip(rarer_side, corpus.phrases(frequent), strict=True), reverse=True)
        phrases = tuple(sorted(phrase for side, phrase in ranked[:MOST_PHRASES] if side >= FEWEST_PATIENTS))
        common = tuple(phrase for side, phrase in ranked if side < FEWEST_PATIENTS)[:MOST_PHRASES]
        stated = (column[~np.isnan(column)] for column in corpus.measured.T)
        varying = (len(column) >= FEWEST_PATIENTS and np.ptp(column) > 0 for column in stated)
        measurements = tuple(name for name, varies in zip(NAMES, varying, strict=True) if varies)
        if not measurements and not phrases:
            return None
        values, known, familiar = cls(measurements, phrases, common, np.empty(0), np.empty(0), 0)._read(
            corpus
        )
        spread = np.nanstd(values, axis=0)
        # One scale for all phrases, so that a rare one does not count as many standard deviations.
        spread[len(measurements) :] = np.sqrt((spread[len(measurements) :] ** 2).sum() / max(len(phrases), 1))
        least = FAMILIARITY * float(np.quantile(familiar, 0.02))
        shortest, short = np.quantile(known, [0.02, 0.05]).tolist()
        fewest = max(FAMILIARITY * shortest, min(short / 2, FEWEST_KNOWN))
        return cls(measurements, phrases, common, np.nanmean(values, axis=0), spread, least, fewest)

    @property
    def names(self) -> list[str]:
        return [*self.measurements, *(f'"{phrase}"' for phrase in self.phrases)]

    @property
    def anchors(self) -> list[bool]:
        return [name == ADVERSE_COUNT for name in self.names]

    def _read(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Values before scaling, and the number and share of each report's phrases that are known."""
        having = corpus.having([*self.phrases, *self.common])
        known, having = having.sum(axis=1), having[:, : len(self.phrases)]
        measured = corpus.measured[:, [NAMES.index(name) for name in self.measurements]]
        length = np.sqrt(having.sum(axis=1, keepdims=True) + 1, dtype=np.float32)
        values = np.hstack([np.log1p(measured), having / length], dtype=np.float32)
        return values, known, known / np.maximum(np.diff(corpus.held.indptr), 1)

    def code(self, modality: Modality) -> np.ndarray:
        values, known, familiar = self._read(Corpus.of_modality(modality))
        values -= self.mean
        values /= self.spread
        measured = values[:, : len(self.measurements)]
        measured[:] = np.nan_to_num(measured).clip(-CLIP, CLIP)
        values[(familiar < self.least_familiar) | (known < self.least_known)] = np.nan
        return values
