"""One modality's coding: from the user's columns to a centred matrix without blanks."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd

from prognosa.cohort.genes import gene_key
from prognosa.cohort.kinds import Extractor, kind_of
from prognosa.cohort.modality import ColumnInfo, Modality, Table
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.numbers import parse_number
from prognosa.features.adverse import is_adverse_number
from prognosa.features.categories import Category
from prognosa.features.cautions import (
    WIDE,
    gap_notes,
    other_value_notes,
    range_notes,
    row_note,
    shared_value,
    unseen_note,
)
from prognosa.features.factors import Factors
from prognosa.features.numbers import Numbers
from prognosa.features.ordered_codes import holds_codes
from prognosa.features.ranges import Ranges
from prognosa.features.scales import FEWEST_GENES, ProfileRange, filled_with_zeros
from prognosa.features.synonyms import meaning
from prognosa.support.errors import InputError
from prognosa.support.state import State, from_state

LEAST_COVERAGE = 0.6


@dataclass(frozen=True)
class Block:
    """A coded modality. `values` is float32, with a row for each of `rows`, the patients who have it.

    `imputed` marks the cells that were blank, if any were. `extracted` is as in `Modality`.
    """

    preprocessor: Preprocessor
    rows: np.ndarray
    values: np.ndarray
    imputed: np.ndarray | None = None
    extracted: np.ndarray | None = None

    def keep(self, entries: np.ndarray, rows: np.ndarray) -> Block:
        imputed, extracted = (
            None if part is None else part[entries] for part in (self.imputed, self.extracted)
        )
        return Block(self.preprocessor, rows, self.values[entries], imputed, extracted)


@dataclass(frozen=True)
class Preprocessor:
    """Coded columns come in this order: the numbers, their bends, then each category's.

    `columns` are the user's columns that the model reads; `constant` are those dropped for not
    varying. `pathways` maps each usable gene set to its genes' coded positions. An
    `extractor` takes the place of numbers and categories. New values are judged against `ranges` column by
    column, or against `profile` if they are many genes. `described` has the labels, units and codes.
    `shared` has the value of each constant column.
    """

    name: str
    kind: str
    burden: float | None
    columns: tuple[str, ...]
    constant: tuple[str, ...]
    numbers: Numbers
    categories: tuple[Category, ...]
    factors: Factors
    pathways: dict[str, np.ndarray]
    extractor: Extractor | None = None
    requires: tuple[str, ...] | None = None
    ranges: Ranges | None = None
    profile: ProfileRange | None = None
    described: dict[str, ColumnInfo] = field(default_factory=dict)
    shared: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fit(cls, modality: Modality) -> Block | None:
        """Learn the coding and apply it. None if no column varies."""
        kind = kind_of(modality.kind)
        extractor = None if kind.extractor is None else kind.extractor.fit(modality)
        table = modality.table if kind.extractor is None else Table.empty(len(modality.rows))
        text = dict(table.text)
        if kind.clinical:
            text |= _codes_stored_as_numbers(table)
        numeric = table.select([name for name in table.columns if name not in text]) if text else table
        ranges, raw = None, numeric.numbers
        if _judged_by_column(modality.kind, len(numeric.number_columns)):
            units = {name: column.unit for name, column in modality.described.items()}
            ranges, raw = Ranges.fit(numeric.number_columns, raw, units)
        numbers, varies = Numbers.fit(numeric.number_columns, raw, bend=kind.clinical)
        raw = raw if varies.all() else raw[:, varies]
        fitted = (Category.fit(name, text[name]) for name in table.columns if name in text)
        categories = tuple(filter(None, fitted))
        used = {*numbers.columns, *(category.column for category in categories)}
        if not used and extractor is None:
            return None
        parts = [numbers.code(raw)]
        parts += [category.code(text[category.column])[0] for category in categories]
        values, blank = _join(parts if extractor is None else [extractor.code(modality)])
        preprocessor = cls(
            modality.name,
            modality.kind,
            modality.burden,
            tuple(name for name in table.columns if name in used) if extractor is None else extractor.columns,
            tuple(name for name in table.columns if name not in used),
            numbers,
            categories,
            Factors.fit(values, blank),
            _usable_pathways(tuple(modality.gene_sets.items()), modality.min_coverage, numbers.columns),
            extractor,
            requires=modality.requires,
            ranges=None if ranges is None else ranges.take(varies),
            profile=ProfileRange.fit(numbers, raw) if kind.has_genes and ranges is None else None,
            described={name: column for name, column in modality.described.items() if name in used},
            shared=_shared_values(table, used) if kind.clinical else {},
        )
        return preprocessor._block(modality, values, blank, preprocessor._too_blank(blank, len(values)))

    @classmethod
    def from_state(cls, state: State) -> Preprocessor:
        if (extractor := kind_of(state["kind"]).extractor) is not None:
            state = state | {"extractor": from_state(extractor, state["extractor"])}
        saved = from_state(cls, state)
        if "ranges" in state:
            return saved
        # Format 1 kept only quantiles.
        if _judged_by_column(saved.kind, len(saved.numbers.columns)):
            return replace(saved, ranges=Ranges.from_quantiles(saved.numbers))
        return replace(saved, profile=ProfileRange() if kind_of(saved.kind).has_genes else None)

    @cached_property
    def names(self) -> list[str]:
        """A name for each coded column, such as `age`, `stage` (its rank) and `stage=3`."""
        return [
            *self.numbers.columns,
            *(f"{self.numbers.columns[at]} (bend)" for at in self.numbers.bent),
            *(name for category in self.categories for name in category.names),
            *(self.extractor.names if self.extractor else ()),
        ]

    @cached_property
    def sources(self) -> list[str]:
        """The user's column behind each coded column."""
        return [
            *self.numbers.columns,
            *(self.numbers.columns[at] for at in self.numbers.bent),
            *(c.column for c in self.categories for _ in c.names),
            *(self.extractor.names if self.extractor else ()),
        ]

    @cached_property
    def anchors(self) -> np.ndarray:
        """Which coded columns are age, the rank of an ordered code or an adverse finding."""
        anchors = np.zeros(self.width, dtype=bool)
        if self.extractor is not None:
            anchors[:] = self.extractor.anchors
        elif kind_of(self.kind).has_anchors:
            numbers = list(map(is_adverse_number, self.numbers.columns, self.numbers.binary.tolist()))
            bends = [False] * len(self.numbers.bent)
            anchors[:] = numbers + bends + [flag for category in self.categories for flag in category.anchors]
        return anchors

    @property
    def bends(self) -> np.ndarray:
        """Which coded columns let a number's effect curve."""
        bends = np.zeros(self.width, dtype=bool)
        bends[len(self.numbers.columns) :][: len(self.numbers.bent)] = True
        return bends

    @property
    def width(self) -> int:
        return len(self.factors.noise)

    def pathway_matrix(self) -> np.ndarray:
        """(coded columns, pathways): `block.values @ matrix` gives the pathway means."""
        matrix = np.zeros((len(self.names), len(self.pathways)), dtype=np.float32)
        for pathway, genes in enumerate(self.pathways.values()):
            matrix[genes, pathway] = 1 / len(genes)
        return matrix

    def raw_numbers(self, modality: Modality, ids: np.ndarray | None = None) -> np.ndarray:
        """The modality's values for `numbers.columns`, matched by name, with NaN for an absent column."""
        table = modality.table
        if table.number_columns == self.numbers.columns:
            return table.numbers
        positions = column_positions(table.number_columns, self.numbers.columns)
        values = np.full((len(table), len(positions)), np.nan, dtype=table.numbers.dtype)
        values[:, positions >= 0] = table.numbers[:, positions[positions >= 0]]
        problems = []
        for column, found in enumerate(
            column_positions(tuple(table.text), self.numbers.columns) if table.text else ()
        ):
            if found < 0:
                continue
            name, cells = list(table.text.items())[found]
            flag = self.numbers.binary[column] and self.numbers.quantiles[-1, column] <= 1
            parsed = [np.nan if cell is None else _number_in(name, cell, flag) for cell in cells]
            values[:, column] = np.array(parsed, dtype=float)
            for entry in (at for at, number in enumerate(parsed) if number is None or np.isinf(number)):
                patient = "" if ids is None else f", patient {ids[modality.rows[entry]]}"
                problems.append(
                    f'{modality.source or self.name}{patient}, {name}: "{cells[entry]}" is not a number, '
                    "as this column was in training. Correct it or leave it blank."
                )
        if problems:
            raise InputError(*problems)
        return values

    def category_cells(self, table: Table) -> list[np.ndarray]:
        return _cells(table, tuple(category.column for category in self.categories))

    def absent(self, table: Table) -> list[str]:
        """The model's columns that a table lacks."""
        if table.columns == self.columns:
            return []
        return [self.columns[at] for at in np.flatnonzero(column_positions(table.columns, self.columns) < 0)]

    def code(self, modality: Modality, ids: np.ndarray) -> tuple[Block, list[str]]:
        """The coded patients, and notes on what weakens their forecasts."""
        if self.extractor is not None:
            coded, blank = _join([self.extractor.code(modality)])
            return self._block(modality, coded, blank, np.zeros(len(coded), dtype=bool)), []
        values, patients = self.raw_numbers(modality, ids), ids[modality.rows]
        notes: list[str] = []
        if self.ranges is not None:
            notes += range_notes(self.name, self.numbers.columns, self.ranges, values, patients)
            values = self.ranges.cleaned(values)
        elif self.profile is not None and (zeros := filled_with_zeros(self.numbers, values)).any():
            why = "zeros are read as blank, in genes that were never near zero in training"
            notes.append(row_note(self.name, why, patients[zeros.any(axis=1)], "zero_filled"))
            values = np.where(zeros, np.nan, values)
        parts = [self.numbers.code(values)]
        for category, cells in zip(self.categories, self.category_cells(modality.table), strict=True):
            coded, unseen = category.code(cells)
            parts.append(coded)
            if unseen:
                notes.append(unseen_note(self.name, category, cells, unseen, patients))
        for (name, value), cells in zip(
            self.shared.items(), _cells(modality.table, tuple(self.shared)), strict=True
        ):
            notes += other_value_notes(self.name, name, value, cells, patients)
        coded, blank = _join(parts)
        unusable, reasons = self._unusable(values, blank, patients)
        absent, gappy = self.absent(modality.table), blank if self.profile is None else None
        gaps = gap_notes(self.name, kind_of(self.kind).noun, len(self.columns), absent, gappy, patients)
        return self._block(modality, coded, blank, unusable), gaps + notes + reasons

    def _unusable(
        self, values: np.ndarray, blank: np.ndarray | None, patients: np.ndarray
    ) -> tuple[np.ndarray, list[str]]:
        """The patients who are better forecast without their genes, and why."""
        sparse = self._too_blank(blank, len(patients))
        if self.profile is None:
            return sparse, []
        odd = self.profile.judge(self.numbers, values)[0] & ~sparse
        found = (
            (
                sparse,
                f"not used, because under {LEAST_COVERAGE:.0%} of the genes are filled in",
                "poor_coverage",
            ),
            (odd, "not used, because the genes are on another scale than in training", "other_scale"),
        )
        return sparse | odd, [
            row_note(self.name, why, patients[who], kind) for who, why, kind in found if who.any()
        ]

    def _too_blank(self, blank: np.ndarray | None, patients: int) -> np.ndarray:
        """Whose few genes would otherwise count as a whole test."""
        if blank is None or self.profile is None:
            return np.zeros(patients, dtype=bool)
        return np.asarray(1 - blank.mean(axis=1) < LEAST_COVERAGE * self.profile.coverage)

    def _block(
        self, modality: Modality, values: np.ndarray, blank: np.ndarray | None, unusable: np.ndarray
    ) -> Block:
        block = Block(self, modality.rows, values, blank, modality.extracted)
        if blank is not None:
            unusable = unusable | blank.all(axis=1)
            self.factors.fill(values, blank & ~unusable[:, None])
        return block.keep(~unusable, modality.rows[~unusable]) if unusable.any() else block

    def extended(self, modality: Modality) -> tuple[Preprocessor, np.ndarray]:
        """A preprocessor that also knows this modality's new categories, and where each old column went."""
        cells = self.category_cells(modality.table)
        preprocessor = replace(self, categories=tuple(map(Category.extended, self.categories, cells)))
        moved = pd.Index(preprocessor.names).get_indexer(self.names)
        loadings = np.zeros((len(preprocessor.names), self.factors.loadings.shape[1]))
        noise = np.ones(len(preprocessor.names))
        loadings[moved], noise[moved] = self.factors.loadings, self.factors.noise
        ranges = self.ranges and self.ranges.widened(self.raw_numbers(modality))
        return replace(preprocessor, factors=Factors(loadings, noise), ranges=ranges), moved


@lru_cache(maxsize=64)
def column_positions(available: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    """Where each wanted column is, by its exact name or else by another spelling of it; -1 if absent."""
    exact = {name: at for at, name in enumerate(available)}
    if exact.keys() >= set(wanted):
        return np.array([exact[name] for name in wanted], dtype=int)
    # Another wanted column's exact match is not this one misspelt.
    spare = {column_key(name): exact[name] for name in exact.keys() - set(wanted)}
    loosely = (lambda name: spare.get(column_key(name), -1)) if spare else (lambda name: -1)
    return np.array([exact[name] if name in exact else loosely(name) for name in wanted], dtype=int)


def _cells(table: Table, wanted: tuple[str, ...]) -> list[np.ndarray]:
    """Each column, whether of text or of numbers; blank if the table lacks it."""
    if not wanted:
        return []
    available = [*table.text.values(), *table.numbers.T]
    positions = column_positions((*table.text, *table.number_columns), wanted)
    return [available[found] if found >= 0 else np.full(len(table), None) for found in positions]


def _shared_values(table: Table, used: set[str]) -> dict[str, str]:
    constant = tuple(name for name in table.columns if name not in used and len(table.columns) <= WIDE)
    found = zip(constant, map(shared_value, _cells(table, constant)), strict=True)
    return {name: value for name, value in found if value is not None}


def _judged_by_column(kind: str, columns: int) -> bool:
    return kind_of(kind).clinical or (kind_of(kind).has_genes and columns < FEWEST_GENES)


def _number_in(column: str, cell: str, flag: bool) -> float | None:
    """Yes and positive are 1 in a column that held only 0 and 1. Elsewhere, not even true is a number."""
    if (answer := meaning(column, cell)) in ("yes", "no") and flag:
        return float(answer == "yes")
    return None if cell.casefold() in ("true", "false") else parse_number(cell)


def _join(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    values = parts[0] if len(parts) == 1 else np.hstack(parts)
    blank = np.isnan(values)
    if not blank.any():
        return values, None
    values[blank] = 0
    return values, blank


def _codes_stored_as_numbers(table: Table) -> dict[str, np.ndarray]:
    columns = zip(table.number_columns, table.numbers.T, strict=True)
    return {name: cells for name, cells in columns if holds_codes(name, cells)}


@lru_cache(maxsize=4)
def _gene_keys(gene_sets: tuple[tuple[str, tuple[str, ...]], ...]) -> list[frozenset[str]]:
    return [frozenset(map(gene_key, members)) for _, members in gene_sets]


@lru_cache(maxsize=16)
def _usable_pathways(
    gene_sets: tuple[tuple[str, tuple[str, ...]], ...], min_coverage: float, genes: tuple[str, ...]
) -> dict[str, np.ndarray]:
    """Cached, because most folds ask the same."""
    position = {gene_key(gene): at for at, gene in enumerate(genes)} if gene_sets else {}
    pathways = {}
    for (name, members), keys in zip(gene_sets, _gene_keys(gene_sets), strict=True):
        found = position.keys() & keys
        if found and len(found) >= min_coverage * len(members):
            pathways[name] = np.array(sorted(map(position.__getitem__, found)), dtype=np.int32)
    return pathways
