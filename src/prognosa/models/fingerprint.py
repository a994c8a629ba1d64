"""Recognising patients whom a model has already learned from, without keeping who they were.

Each patient sets one bit in a filter so full that many strangers find their bit set too. One person's
match therefore proves nothing, while a group of known patients matches too often for chance.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.kinds import kind_of
from prognosa.models.record_keys import DAYS, MONTHS, NUMBER, key_part, record_keys

# The share of strangers who match by their values. Any higher, and 15 known patients in 100 are missed.
STRANGERS_MATCHING = 0.04
FALSE_ALARMS = 1e-4
LEAST_SHARE = 0.02
# A key is enough once so few patients share theirs.
SHARED_KEYS = 0.004
# Where more than this share have their very values in common with another, values alone prove little.
COARSE = 0.1
COLUMNS_TRIED = 16
ROWS_TRIED = 1000
# Up to this share of two hospitals' patients could have the same number and month by chance.
COINCIDENCE = 0.15
FEWEST_FOR_A_DIGEST = 5
FEWEST_FOR_OUTCOMES_ALONE = 10


@dataclass(frozen=True)
class RecordFilter:
    """A one-hash Bloom filter of the patients' values in `columns`, as packed `bits`.

    `coincidence` is the chance that a stranger from the same population has some patient's very values.
    """

    columns: tuple[tuple[str, str], ...]
    bits: np.ndarray
    coincidence: float

    @classmethod
    def of(cls, columns: Sequence[tuple[str, str]], keys: np.ndarray, filled: float) -> RecordFilter:
        distinct, counts = np.unique(keys, return_counts=True)
        bits = np.zeros(8 * math.ceil(len(distinct) / -math.log1p(-filled) / 8), dtype=bool)
        bits[distinct % np.uint64(len(bits))] = True
        return cls(tuple(columns), np.packbits(bits), float(counts[counts > 1].sum() / len(keys)))

    @property
    def filled(self) -> float:
        return float(np.unpackbits(self.bits).mean())

    def matches(self, keys: np.ndarray) -> np.ndarray:
        return np.unpackbits(self.bits)[keys % np.uint64(8 * len(self.bits))].astype(bool)


def _shared(keys: np.ndarray) -> np.ndarray:
    return pd.Index(keys).duplicated(keep=False)


def _telling_columns(cohort: Cohort, name: str) -> list[tuple[str, str]]:
    """A table's first columns, with those first in which two patients are least often alike."""
    sample = cohort.only([name]).take(np.arange(0, len(cohort), len(cohort) // ROWS_TRIED + 1))
    columns = [(name, column) for column in cohort.modalities[name].table.columns[:COLUMNS_TRIED]]
    parts = (key_part(sample, column) for column in columns)
    alike = [(np.unique(part, return_counts=True)[1] ** 2).sum() for part in parts if part is not None]
    return [columns[at] for at in np.argsort(alike, kind="stable")]


def _shortest_key(
    cohort: Cohort, candidates: Iterator[tuple[str, str]]
) -> tuple[list[tuple[str, str]], np.ndarray]:
    """As few columns as tell the patients apart, because new patients must have every one of them."""
    columns: list[tuple[str, str]] = []
    keys, shared = np.zeros(len(cohort), dtype=np.uint64), len(cohort)
    for column in candidates:
        longer = record_keys(cohort, [column], keys)
        assert longer is not None
        still = _shared(longer).sum()
        if still < shared or still > len(cohort) / 2:
            columns, keys, shared = [*columns, column], longer, still
        if shared <= SHARED_KEYS * len(cohort):
            break
    return columns, keys


def _record_filters(cohort: Cohort) -> tuple[RecordFilter, ...]:
    """One of outcome and values; and if the first table tells patients apart, one of its values alone.

    The second still knows them after longer follow-up. Together they match as many strangers as one would.
    In a coarse table, the second adds the number in the identifier to the first.
    """
    tables = [name for name, modality in cohort.modalities.items() if kind_of(modality.kind).entry == "table"]
    first = _telling_columns(cohort, tables[0]) if tables else []

    def with_outcome() -> Iterator[tuple[str, str]]:
        yield from [MONTHS, *first, DAYS] if cohort.outcome is not None else first
        for name in tables[1:]:
            yield from _telling_columns(cohort, name)

    found = [_shortest_key(cohort, with_outcome())]
    columns, keys = found[0]
    if columns and _shared(keys).mean() > COARSE:
        numbered = record_keys(cohort, [NUMBER], keys)
        assert numbered is not None
        return RecordFilter.of(columns, keys, 0.4), RecordFilter.of(
            [*columns, NUMBER], numbered, STRANGERS_MATCHING / 0.4
        )
    if cohort.outcome is not None and _shared((alone := _shortest_key(cohort, iter(first)))[1]).mean() < 0.03:
        found.append(alone)
    filled = STRANGERS_MATCHING ** (1 / len(found))
    return tuple(RecordFilter.of(columns, keys, filled) for columns, keys in found if columns)


def _excess(matches: int, count: int, chance: float, false_alarms: float = FALSE_ALARMS) -> float:
    """The share of known patients that explains so many matches; 0 unless that is beyond doubt."""
    from scipy.special import bdtrc

    if not matches or chance >= 1 or bdtrc(matches - 1, count, chance) > false_alarms:
        return 0.0
    return (matches / count - chance) / (1 - chance)


@dataclass(frozen=True)
class CohortFingerprint:
    """`records` know patients by their values, and `marks` by identifier and whole months of follow-up.

    `marks` is kept two thirds full, and serves where new patients lack the columns of `records`. `digest` is
    of the whole cohort's outcomes. In all, about one stranger in 40 matches everything.
    """

    digest: str
    marks: np.ndarray
    records: tuple[RecordFilter, ...] = ()

    @classmethod
    def of(cls, cohort: Cohort) -> CohortFingerprint:
        marks = np.zeros(len(cohort), dtype=bool)
        marks[_hashes(cohort) % len(marks)] = True
        # The digest of a handful would confirm them.
        return cls(
            _digest(cohort) if len(cohort) >= FEWEST_FOR_A_DIGEST else "", marks, _record_filters(cohort)
        )

    def share_known(self, cohort: Cohort) -> float:
        """About what share of these patients were met before; 0 unless that is beyond doubt."""
        if not len(cohort):
            return 0.0
        if _digest(cohort) == self.digest:
            return 1.0
        return self._share_by_values(cohort) or self._share_by_identifiers(cohort)

    def _keyed(self, cohort: Cohort) -> list[tuple[RecordFilter, np.ndarray]]:
        found = ((record, record_keys(cohort, record.columns)) for record in self.records)
        return [(record, keys) for record, keys in found if keys is not None]

    def _share_by_values(self, cohort: Cohort) -> float:
        keyed, shares = self._keyed(cohort), [0.0]
        for chosen in [[one] for one in keyed] + [keyed] * (len(keyed) > 1):
            # Patients with one key match or miss together, so they count once.
            once = ~pd.Index(chosen[-1][1]).duplicated()
            matches = np.all([record.matches(keys[once]) for record, keys in chosen], axis=0)
            coincidence = min(record.coincidence for record, _ in chosen)
            chance = math.prod(r.filled + (1 - r.filled) * r.coincidence for r, _ in chosen)
            share = _excess(int(matches.sum()), len(matches), chance + coincidence * (len(chosen) > 1))
            # The margin is for large cohorts of a commoner sort of patient, who coincide more often.
            shares.append(share * (share > LEAST_SHARE + coincidence))
        return max(shares)

    def _share_by_identifiers(self, cohort: Cohort) -> float:
        places = _hashes(cohort) % len(self.marks)
        # Hospitals that both count from 1 and stop at five years have many a number and month in common.
        kinds = pd.factorize(np.array(_outcome_words(cohort), dtype=object))[0]
        rare = np.bincount(kinds)[kinds] <= max(COINCIDENCE * len(cohort), 5)
        if cohort.outcome is None:
            rare = np.array([not patient.isdigit() for patient in cohort.ids])
        share = _excess(int(self.marks[places[rare]].sum()), int(rare.sum()), self.marks.mean(), 1e-6)
        return share if share > COINCIDENCE else self._share_contained(places)

    def _share_contained(self, places: np.ndarray) -> float:
        """A larger cohort that holds the whole earlier one reaches every mark, which strangers would not."""
        reached = np.zeros(len(self.marks), dtype=bool)
        reached[places] = True
        log_chance = self.marks.sum() * np.log1p(-np.exp(-len(places) / len(self.marks)))
        sure = reached[self.marks].all() and log_chance < np.log(1e-6)
        return min(len(self.marks) / len(places), 1.0) if sure else 0.0

    def strangers(self, cohort: Cohort) -> np.ndarray | None:
        """Who was surely not met before, which is nearly every stranger. None if the values cannot tell."""
        keyed = self._keyed(cohort)
        if not keyed or len(keyed) < len(self.records) or keyed[0][0].coincidence > 0.1:
            return None
        matches = np.array([record.matches(keys) for record, keys in keyed])
        # Unless the filters agree as chance has it, some known patients' values have since changed.
        for record, matched, others in zip(self.records, matches, matches[::-1], strict=True):
            if _excess(int(matched[~others].sum()), int((~others).sum()), record.filled + record.coincidence):
                return np.asarray(~matches.any(axis=0))
        return np.asarray(~matches.all(axis=0))


NOBODY = CohortFingerprint("", np.zeros(1, dtype=bool))


def _outcome_words(cohort: Cohort) -> list[str]:
    months = np.zeros(len(cohort)) if cohort.outcome is None else np.round(cohort.outcome.months)
    labels = [""] * len(cohort) if cohort.outcome is not None or cohort.label is None else cohort.label
    return [f"{month} {label}" for month, label in zip(months.tolist(), labels, strict=True)]


def _hashes(cohort: Cohort) -> np.ndarray:
    """Of identifier and whole months together, because two hospitals may both number patients from 1."""
    keys = (
        f"{patient} {words}".casefold()
        for patient, words in zip(cohort.ids, _outcome_words(cohort), strict=True)
    )
    return np.frombuffer(
        b"".join(hashlib.blake2s(key.encode(), digest_size=4).digest() for key in keys), "<u4"
    )


def _digest(cohort: Cohort) -> str:
    outcome = cohort.outcome
    if outcome is None or len(cohort) < FEWEST_FOR_OUTCOMES_ALONE:
        return hashlib.sha256(np.sort(_hashes(cohort)).tobytes()).hexdigest()
    known = outcome.take(outcome.known)
    return hashlib.sha256(np.sort(np.round(known.months, 1) + 1j * known.event).tobytes()).hexdigest()
