"""What a patient's modalities say about the scores of the ones they lack.

Setting an absent modality to zero would discard everything that it shares with the others. Instead
each modality predicts the others' scores, and what cannot be predicted is kept as variance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from prognosa.models.bayes.design import Components

SIGNAL_SHARES = np.geomspace(1e-3, 30, 16)
FEWEST_SHARED = 8


@dataclass(frozen=True)
class ScoreImputer:
    """`maps` is (coded columns, modalities, outputs): each modality's predictions of the others' scores.

    `moments` is (outputs, source, target, source, target): the covariance of all those predictions,
    where a modality's prediction of itself is its score.
    """

    maps: np.ndarray
    moments: np.ndarray

    @classmethod
    def fit(cls, views: list[Components], own_scores: np.ndarray, present: np.ndarray) -> ScoreImputer:
        """`own_scores` is (patients, modalities, outputs), with zeros where a modality is absent."""
        size, count, outputs = own_scores.shape
        maps = np.zeros((views[-1].columns.stop, count, outputs))
        predictions = np.zeros((size, count, count, outputs))
        predictions[:, range(count), range(count)] = own_scores
        for source, view in enumerate(views if count > 1 else ()):
            rows = view.block.rows
            known = np.repeat(present[rows], outputs, axis=1)
            slopes, held_out = _shrunk_regression(view, own_scores[rows].reshape(-1, count * outputs), known)
            maps[view.columns] = (view.directions @ slopes).reshape(-1, count, outputs)
            maps[view.columns, source] = 0
            others = np.flatnonzero(np.arange(count) != source)
            predictions[rows[:, None], source, others] = held_out.reshape(-1, count, outputs)[:, others]
        flat = predictions.reshape(size, count * count, outputs).transpose(2, 0, 1)
        seen = np.repeat(present, count, axis=1).astype(float)
        moments = flat.transpose(0, 2, 1) @ flat / np.maximum(seen.T @ seen, FEWEST_SHARED)
        return cls(maps, moments.reshape(outputs, count, count, count, count))

    def blend(self, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one set of modalities: (modalities, outputs) trust in each one's predictions of the
        absent total, and the (outputs,) variance of that total which remains."""
        absent = ~present
        # Row m sums what modality m says about the absent ones; the last row is their true total.
        pick = np.zeros((len(present) + 1, len(present), len(present)))
        pick[np.arange(len(present)), np.arange(len(present))] = np.outer(present, absent)
        pick[-1] = np.diag(absent)
        flat = pick.reshape(len(pick), -1)
        joint = flat @ self.moments.reshape(len(self.moments), flat.shape[1], -1) @ flat.T
        among, with_total, total = joint[:, :-1, :-1], joint[:, :-1, -1], joint[:, -1, -1]
        ridge = (0.02 * total + 1e-12)[:, None, None] * np.eye(len(present))
        trust = np.linalg.solve(among + 0.05 * among * np.eye(len(present)) + ridge, with_total[..., None])[
            ..., 0
        ]
        trust = np.clip(trust, 0, 1.2)
        left = total - 2 * (trust * with_total).sum(axis=1) + np.einsum("ka,kab,kb->k", trust, among, trust)
        return trust.T, np.clip(left, 0.05 * np.abs(total), np.abs(total))


def _shrunk_regression(
    view: Components, targets: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Ridge slopes on principal components, with the penalty of best evidence, and leave-one-out fits."""
    coordinates, variances = view.coordinates, view.variances
    counts = known.sum(axis=0)
    energy = np.maximum((coordinates**2).T @ known, 1e-12)
    spread = (targets**2).sum(axis=0) / np.maximum(counts, 1) + 1e-12
    products = coordinates.T @ targets
    signal = SIGNAL_SHARES[:, None, None] * energy / (variances.sum() + 1e-12)
    evidence = (products**2 / (energy * spread) * signal / (1 + signal) - np.log1p(signal)).sum(axis=1)
    best = np.take_along_axis(signal, evidence.argmax(axis=0)[None, None], axis=0)[0]
    gain = best / (1 + best) / energy * (counts >= FEWEST_SHARED)
    slopes = gain * products
    return slopes, coordinates @ slopes - (coordinates**2 @ gain) * targets
