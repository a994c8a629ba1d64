"""What a kind of modality supplies. Each kind is the file of its name in `prognosa.modalities`."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from prognosa.cohort.columns import Part
from prognosa.cohort.findings import Findings
from prognosa.cohort.modality import Modality
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import ModalitySpec
from prognosa.cohort.tables.matrix import Matrix
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

Trained = TypeVar("Trained")


class Source(Protocol):
    """A cohort that is being read. Paths start from `folder`."""

    folder: Path
    findings: Findings
    training: bool

    def id_column(self, spec: ModalitySpec) -> str: ...

    def rows(self, spec: ModalitySpec) -> PatientRows: ...

    def matrix(self, spec: ModalitySpec) -> Matrix: ...

    def target_columns(self, spec: ModalitySpec) -> list[str]:
        """The outcome's and the label's columns, where this modality's file holds them too."""


class Extractor(ABC):
    """A dataclass that codes the user's `columns` in a kind's own way. It is learned in the fold."""

    columns: ClassVar[tuple[str, ...]]

    @classmethod
    @abstractmethod
    def fit(cls, modality: Modality) -> Self | None:
        """None if there is nothing to learn."""

    @abstractmethod
    def code(self, modality: Modality) -> np.ndarray:
        """Centred float32 values, each row from that patient alone. A row of NaN cannot be used."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Of the coded columns. Explanations show them, and priors are matched by them."""

    @property
    def anchors(self) -> list[bool]:
        """Which coded columns mean worse disease in most cancers."""
        return [False] * len(self.names)


class Passage(NamedTuple):
    """A stretch of what a patient's data say, with the feature that was read from it, if any."""

    text: str
    feature: str | None = None


class Kind(ABC, Generic[Trained]):
    """The rest of the package asks a kind what it is like, and never which one it is.

    `Trained` is what a model has learned about such a modality, against which new patients are checked.
    """

    noun: ClassVar[str] = "column"
    entry: ClassVar[Literal["table", "image", "text"]] = "table"
    """What a user supplies. Only a table has columns that are the user's own, and are matched by name."""
    clinical: ClassVar[bool] = False
    """Whether each column means something alone: it may be a code, curve, or define a subgroup."""
    has_anchors: ClassVar[bool] = False
    """Whether a column's name can show that it means worse disease."""
    has_genes: ClassVar[bool] = False
    needs_patients: ClassVar[bool] = False
    """Whether reading it needs the other files' patients, so that it comes last."""
    tuned: ClassVar[dict[str, tuple[int, int]]] = {}
    """Settings that matter only for this kind, with the ranges that `tune` searches."""
    dtype: ClassVar[type[np.floating]] = np.float64
    extractor: ClassVar[type[Extractor] | None] = None

    @abstractmethod
    def read(self, source: Source, spec: ModalitySpec, patients: Collection[str]) -> Part:
        """Learns nothing from the patients: it runs before any folds are made."""

    @abstractmethod
    def review(self, trained: Trained, modality: Modality, ids: np.ndarray) -> list[str]:
        """Notes on new patients' values. Raises `InputError` where they would give a wrong forecast."""

    def leaks(self, modality: Modality, outcome: Outcome, spec: ModalitySpec) -> list[str]:
        """Problems where the outcome is given away otherwise than by a column."""
        return []

    def passages(self, modality: Modality, entry: int, features: Collection[str]) -> list[Passage]:
        """One patient's text, if there is any, with these features marked."""
        return []

    def describe(self, modality: Modality) -> str:
        """What the modality holds, for `check`."""
        table = modality.table
        blank = np.isnan(table.numbers).sum() + sum(
            (~cells.astype(bool)).sum() for cells in table.text.values()
        )
        share = f"; {blank / (len(table) * len(table.columns)):.1%} blank" if blank else ""
        numeric = f" ({len(table.number_columns):,} numeric)" * self.clinical
        return counted(len(table.columns), self.noun) + numeric + share

    def inspect(self, modality: Modality, ids: np.ndarray) -> list[str]:
        """For `check`: problems in the listed files, which reading the cohort does not open."""
        return []

    def feature_of(self, column: str) -> str:
        """The name under which a column is explained. Columns that share one are explained together."""
        return column


@cache
def kind_of(name: str) -> Kind[Any]:
    """A kind's file, which calls it `KIND`, loads only when a cohort or a model has that kind."""
    kind: Kind[Any] = importlib.import_module(f"prognosa.modalities.{name}").KIND
    return kind
