"""Coding numeric columns, all at once: tame long tails, then standardise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
CLIP = 4.0
NEAR_ZERO = 0.05
# Quantiles and moments settle long before this many patients.
MOST_ROWS = 5000
# A normal column's 1st and 99th percentiles lie 1.7 interquartile ranges from its median.
LONG_TAIL = 3.0
# A wider table has too many columns for anyone to learn how each one's effect curves.
MOST_BENT = 32
FEWEST_TO_TRIM = 9
CELLS_A_BAND = 2**15


def column_quantiles(
    values: np.ndarray, quantiles: tuple[float, ...] = QUANTILES, trimmed: bool = False
) -> np.ndarray:
    """(quantiles, columns), ignoring NaN. One sort is many times quicker than `np.nanquantile`.

    `trimmed` never uses a column's least or greatest value, so that no one cell sets a quantile.
    """
    ordered = np.array(values.T, order="C")
    ordered.sort(axis=1)
    last = np.full(len(ordered), len(values) - 1)
    gappy = np.isnan(ordered[:, -1])
    last[gappy] = np.maximum((~np.isnan(ordered[gappy])).sum(axis=1) - 1, 0)
    position = np.outer(quantiles, last)
    if trimmed:
        margin = last >= FEWEST_TO_TRIM
        position = position.clip(margin, last - margin)
    columns = np.arange(len(ordered))
    below, above = (
        ordered[columns, np.floor(position).astype(int)],
        ordered[columns, np.ceil(position).astype(int)],
    )
    return below + (position % 1) * (above.astype(float) - below)


@dataclass(frozen=True)
class Numbers:
    """`quantiles` is (len(QUANTILES), columns), in the user's units. The `bent` columns are coded twice."""

    columns: tuple[str, ...]
    quantiles: np.ndarray
    binary: np.ndarray
    tail_scale: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    bent: np.ndarray
    bend_mean: np.ndarray

    @classmethod
    def fit(cls, columns: tuple[str, ...], values: np.ndarray, bend: bool) -> tuple[Numbers, np.ndarray]:
        """The coding of the columns that vary, and which those are."""
        low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        varies = high > low
        sample = values[:: -(-len(values) // MOST_ROWS)]
        if not varies.all():
            sample, low, high = sample[:, varies], low[varies], high[varies]
            columns = tuple(np.array(columns, dtype=object)[varies])
        quantiles = np.nan_to_num(column_quantiles(sample, trimmed=True))
        first, lower, median, upper, last = quantiles
        binary = ((quantiles == low) | (quantiles == high)).sum(axis=0) >= len(QUANTILES) - 1
        suspects = sample[:, binary]
        binary[binary] = ((suspects == low[binary]) | (suspects == high[binary]) | np.isnan(suspects)).all(
            axis=0
        )
        reach = np.maximum(last - median, median - first)
        reach = np.where(reach > 0, reach, high - low)
        bulk = np.where(upper > lower, upper - lower, reach / 10)
        # asinh is straight near zero and logarithmic far out, so a wide scale leaves a column as it is.
        tail_scale = np.where((reach > LONG_TAIL * bulk) & ~binary, bulk / 2, 100 * reach)
        tamed = _tame(sample, median, tail_scale)
        # A typing error must not move the mean and spread by which everyone else is coded.
        least, most = _tame(np.array([first, last]), median, tail_scale)
        width = np.where((last > first) & ~binary, most - least, np.inf)
        lowest, highest = _tame(np.array([low, high]), median, tail_scale)
        for at in np.flatnonzero((lowest < least - width) | (highest > most + width)).tolist():
            column = tamed[:, at]
            column[(column < least[at] - width[at]) | (column > most[at] + width[at])] = np.nan
        blank = np.isnan(tamed)
        count = np.full(len(median), len(tamed))
        if blank.any():
            tamed[blank] = 0
            count = np.maximum(count - blank.sum(axis=0), 1)
        mean = tamed.sum(axis=0) / count
        spread = np.sqrt(np.maximum(np.einsum("ij,ij->j", tamed, tamed) / count - mean**2, 0))
        # A rare mutation's step is as tall as a common one's, not many standard deviations.
        spread = np.where(binary | (spread == 0), (high - low) / tail_scale / 2, spread)
        bent = np.flatnonzero(~binary & (bend and (~binary).sum() <= MOST_BENT))
        bends = _bend(np.clip((tamed[:, bent] - mean[bent]) / spread[bent], -CLIP, CLIP))
        bend_mean = (bends * ~blank[:, bent]).sum(axis=0) / count[bent]
        return cls(columns, quantiles, binary, tail_scale, mean, spread, bent, bend_mean), varies

    def code(self, values: np.ndarray) -> np.ndarray:
        coded = np.empty(values.shape, np.float32)
        mean, scale = self.mean.astype(np.float32), (1 / self.spread).astype(np.float32)
        for rows, tamed in _tamed_bands(values, self.quantiles[QUANTILES.index(0.5)], self.tail_scale):
            tamed -= mean
            tamed *= scale
            np.clip(tamed, -CLIP, CLIP, out=coded[rows])
        if not len(self.bent):
            return coded
        return np.hstack([coded, _bend(coded[:, self.bent]) - self.bend_mean.astype(np.float32)])


def _bend(standardised: np.ndarray) -> np.ndarray:
    """A parabola near the mean that straightens far from it, so that extremes do not run away."""
    return 2 * np.sqrt(1 + standardised**2)


def _tame(values: np.ndarray, median: np.ndarray, tail_scale: np.ndarray) -> np.ndarray:
    whole = np.empty(values.shape, np.float32)
    for rows, tamed in _tamed_bands(values, median, tail_scale):
        whole[rows] = tamed
    return whole


def _tamed_bands(
    values: np.ndarray, median: np.ndarray, tail_scale: np.ndarray
) -> Iterator[tuple[slice, np.ndarray]]:
    """A few rows at a time, so that the many passes over them stay in the processor's cache."""
    median, tail_scale = median.astype(values.dtype), tail_scale.astype(values.dtype)
    step = max(CELLS_A_BAND // max(values.shape[1], 1), 1)
    for start in range(0, len(values), step):
        band = np.subtract(values[start : start + step], median, order="C")
        band /= tail_scale
        yield slice(start, start + step), _arcsinh(band)


@np.errstate(over="ignore", invalid="ignore")
def _arcsinh(values: np.ndarray) -> np.ndarray:
    """In single precision: three terms of the series near zero, and the logarithm elsewhere.

    Without AVX-512, this is several times quicker than NumPy's function.

    >>> values = np.array([[0, -0.049, 0.051, 1e-3, -3, -1e30, 1e60, np.nan]])
    >>> np.allclose(_arcsinh(values), np.arcsinh(values), rtol=3e-6, atol=0, equal_nan=True)
    True
    """
    single = values.astype(np.float32, copy=False)
    size, square = np.abs(single), np.square(single)
    series = 3 / 40 * square
    series -= 1 / 6
    series *= square
    series *= single
    series += single
    far = size > NEAR_ZERO
    if not far.any():
        return series
    square += 1
    size += np.sqrt(square, out=square)
    logarithm = np.copysign(np.log(size, out=size), single, out=size)
    overflowed = np.isinf(logarithm)
    logarithm[overflowed] = np.arcsinh(values[overflowed])
    return np.where(far, logarithm, series)
