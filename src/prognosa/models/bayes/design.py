"""The blocks of coefficients, each reduced to few enough directions for Newton's method."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from prognosa.cohort.kinds import kind_of
from prognosa.features.factors import principal_directions
from prognosa.features.features import Features
from prognosa.features.preprocessor import Block

EXACT_COLUMNS = 96
# How far, in natural logarithms, a scale is expected to lie from its usual value.
LOG_SCALE_SPREAD = 1.0


@dataclass(frozen=True)
class Components:
    """A modality's place among all coded columns, and its principal directions."""

    block: Block
    columns: slice
    directions: np.ndarray
    variances: np.ndarray
    narrowed: bool

    @cached_property
    def coordinates(self) -> np.ndarray:
        return (self.block.values @ self.directions.astype(np.float32)).astype(float)

    @cached_property
    def column_variances(self) -> np.ndarray:
        values = self.block.values
        return np.einsum("ij,ij->j", values, values).astype(float) / max(len(values), 1)


@dataclass(frozen=True)
class Group:
    """Coefficients that share a prior scale, which is the spread that they add to patients' scores.

    `design` is (patients, directions), and `basis` maps those directions back to coded columns.
    `column_scale` is the prior spread of each coded column's coefficient at scale 1. A group without
    one adds a few special directions on top of the others. `narrows` is the modality of which it holds
    only the principal directions, if so.
    """

    name: str
    design: np.ndarray
    basis: np.ndarray
    usual_scale: float
    column_scale: np.ndarray | None = None
    narrows: Components | None = None
    log_scale_spread: float = LOG_SCALE_SPREAD

    def padded(self, width: int) -> Group:
        """With room for more coded columns, which it leaves alone."""
        added = (0, width - len(self.basis))
        column_scale = None if self.column_scale is None else np.pad(self.column_scale, added)
        return replace(self, basis=np.pad(self.basis, (added, (0, 0))), column_scale=column_scale)


def group_numbers(groups: list[Group]) -> np.ndarray:
    """Which group each direction is in."""
    return np.repeat(np.arange(len(groups)), [group.design.shape[1] for group in groups])


def column_slices(features: Features) -> list[slice]:
    ends = accumulate((block.values.shape[1] for block in features.blocks.values()), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


class Design:
    """Builds groups for one set of training patients."""

    def __init__(self, features: Features, rank: int) -> None:
        self.size = features.size
        self.views = [
            _view(block, columns, rank)
            for block, columns in zip(features.blocks.values(), column_slices(features), strict=True)
        ]
        self.width = self.views[-1].columns.stop
        self.anchors = np.concatenate([view.block.preprocessor.anchors for view in self.views])

    def extended(self, features: Features) -> Design:
        """For these features, which add blocks to the present ones."""
        design, blocks = copy(self), list(zip(features.blocks.values(), column_slices(features), strict=True))
        design.views = self.views + [
            _view(block, own, own.stop - own.start) for block, own in blocks[len(self.views) :]
        ]
        design.width = design.views[-1].columns.stop
        design.anchors = np.pad(self.anchors, (0, design.width - self.width))
        return design

    def own_scores(self, coefficients: np.ndarray) -> np.ndarray:
        """(coded columns, outputs) to (patients, modalities, outputs), with zero for an absent modality."""
        scores = np.zeros((self.size, len(self.views), coefficients.shape[1]))
        for modality, view in enumerate(self.views):
            if (part := coefficients[view.columns]).any():
                scores[view.block.rows, modality] = view.block.values @ part.astype(np.float32)
        return scores

    def scores(self, coefficients: np.ndarray) -> np.ndarray:
        return self.own_scores(coefficients).sum(axis=1)

    def modality_group(
        self, view: Components, usual_scale: float, chosen: np.ndarray, unit: bool = True
    ) -> Group:
        """The `chosen` columns of a modality. With `unit`, their variances are scaled to sum to 1."""
        weight = 1 / np.sqrt(view.column_variances[chosen].sum() + 1e-9) if unit else 1.0
        column_scale = np.zeros(self.width)
        column_scale[view.columns] = weight * chosen
        narrows = view if view.narrowed and chosen.all() else None
        if narrows:
            values, directions = view.coordinates, view.directions
        else:
            values = view.block.values if chosen.all() else view.block.values[:, chosen]
            directions = np.zeros((len(chosen), values.shape[1]))
            directions[chosen, np.arange(values.shape[1])] = 1
        design = scaled = np.multiply(values, weight, dtype=float, order="C")
        if len(values) < self.size:
            design = np.zeros((self.size, values.shape[1]))
            design[view.block.rows] = scaled
        basis = np.zeros((self.width, values.shape[1]))
        basis[view.columns] = weight * directions
        return Group(view.block.preprocessor.name, design, basis, usual_scale, column_scale, narrows)

    def special_group(self, name: str, directions: np.ndarray, usual_scale: float) -> Group:
        """Given (coded columns, directions), each scaled so that its score has variance 1."""
        design = self.scores(directions)
        spread = np.sqrt((design**2).mean(axis=0)) + 1e-9
        return Group(name, design / spread, directions / spread, usual_scale)


def _view(block: Block, columns: slice, rank: int) -> Components:
    width = block.values.shape[1]
    narrowed = width > max(EXACT_COLUMNS, 1.5 * rank) or (
        not kind_of(block.preprocessor.kind).clinical and width > rank
    )
    if not len(block.rows):
        return Components(block, columns, np.zeros((width, 0)), np.zeros(0), narrowed)
    return Components(block, columns, *principal_directions(block.values, rank), narrowed)
