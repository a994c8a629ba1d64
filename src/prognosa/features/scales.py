"""Whether new patients' values are in other units, judged by how unlikely they are in the training ones.

Sicker or older patients are unlikely too, so the values must also be off by as much as a unit makes them.
"""

import re
from dataclasses import dataclass

import numpy as np

from prognosa.features.numbers import Numbers, column_quantiles
from prognosa.features.ranges import MOST_NAMED, SIZE_QUANTILES, Ranges

UNLIKELY = 1e-5
POUNDS = 2.2
FEWEST_IN_TRAINING = 10
# A flag that so many patients took both ways has no third value.
FEWEST_FOR_A_FLAG = 100
ROWS_JUDGED = 500
GENES_JUDGED = 500
FEWEST_GENES = 10
_WEIGHT = re.compile("weight|wt", re.IGNORECASE)


def chance_of(beyond: np.ndarray | int, count: np.ndarray | int, each: np.ndarray | float) -> np.ndarray:
    """Of so many or more values in a tail."""
    from scipy.special import bdtrc

    return np.where(beyond > 0, bdtrc(np.maximum(beyond - 1, 0), count, np.minimum(each, 1)), 1.0)


def off_scale(numbers: Numbers, ranges: Ranges, values: np.ndarray) -> np.ndarray:
    """Which columns are, as a batch of any size, in other units or codes."""
    values = values[:: -(-len(values) // (ROWS_JUDGED if values.shape[1] <= MOST_NAMED else 50))]
    first, low, middle, high, last = ranges.sizes
    sizes = np.abs(values)
    sizes[(sizes == 0) & ~((ranges.low > 2) & (4 * first > middle) & (len(values) >= 3))] = np.nan
    count = (~np.isnan(sizes)).sum(axis=0)
    median = sizes[0] if len(sizes) == 1 else column_quantiles(sizes, (0.5,))[0]
    with np.errstate(all="ignore"):
        larger, ratio = median > middle, np.maximum(median / middle, middle / median)
        past = np.where(larger, median / high, low / median)
        ends = np.where(ranges.low > 0, ranges.low, 0), np.maximum(-ranges.low, ranges.high)
        outside = (median < ends[0]) | (median > ends[1])
        pounds = (np.abs(ratio / POUNDS - 1) < 0.25) & (past > 1)
        pounds[pounds] = [bool(_WEIGHT.search(numbers.columns[at])) for at in np.flatnonzero(pounds)]
        unit_sized = ((ratio > 4) & (past > 1.5)) | ((ratio > 1.8) & outside & (count >= 3)) | pounds
        unit_sized &= (ranges.ceiling != 100) | (median <= 1) | (median > 100)
        # Where the tail is long, as of mutation counts, one real patient can be far out.
        spread = last / first
        huge = ((median > 2 * ends[1]) & (spread < 15)) | ((median > 30 * ends[1]) & (spread < 40))
        lone = np.where(larger, huge, (median < ends[0] / 4) & (spread < 8))
        unit_sized &= (count >= 3) | lone
    off = (ratio > 30) & (past > 1) & (count >= 30) & ~numbers.binary
    if (unit_sized := unit_sized & ~numbers.binary).any():
        chance = np.ones(len(count))
        tails = zip((low, first), (high, last), SIZE_QUANTILES[1::-1], strict=True)
        for under, over, share in tails:
            beyond = np.where(larger, sizes > over, sizes < under).sum(axis=0)
            chance = np.minimum(chance, chance_of(beyond, count, np.maximum(share, 2 / (ranges.counts + 1))))
        # Past the training range, each further step as long as the whole tail's is 100 times rarer.
        with np.errstate(all="ignore"):
            tail = np.maximum(np.log(np.where(larger, last / middle, middle / first)), np.log(1.5))
            steps = np.log(
                np.where(larger, median / ends[1], np.minimum(first, ends[0] + first / 2) / median)
            )
            chance *= 0.01 ** (np.nan_to_num(steps / tail).clip(0, 9) * np.ceil(count / 2).clip(max=9))
        off |= unit_sized & (chance < UNLIKELY)
    off &= ranges.counts >= FEWEST_IN_TRAINING
    third = ((values < ranges.low) | (values > ranges.high)).sum(axis=0) * numbers.binary
    if third.any():
        filled, steps = (~np.isnan(values)).sum(axis=0), numbers.quantiles[-1] > numbers.quantiles[0]
        unlikely = chance_of(third, filled, 0.02) < UNLIKELY
        off |= steps & unlikely & (third > 0.2 * filled)
    return off


def off_scale_cells(numbers: Numbers, ranges: Ranges, at: int, cells: np.ndarray) -> np.ndarray:
    """Which cells no patient could have in a column that hardly varies: a height in metres, a flag of 2."""
    first, _, _, _, last = ranges.sizes[:, at]
    if numbers.binary[at]:
        lower, upper = numbers.quantiles[[1, 3], at]
        return np.full(len(cells), upper > lower and ranges.counts[at] >= FEWEST_FOR_A_FLAG / 2)
    steady = ranges.low[at] > 0 and last < 5 * first and ranges.counts[at] >= 3 * FEWEST_IN_TRAINING
    # A percentage can be anything, but a fraction in its place is under 1.
    steady &= (ranges.ceiling[at] != 100) | ((cells > 0) & (cells < 1))
    return steady & ((cells < ranges.low[at] / 8) | (cells > 5 * ranges.high[at]))


def _profiles(numbers: Numbers, values: np.ndarray) -> np.ndarray:
    """For each patient, the share of genes under their median, their spread, and the share out of range."""
    step = -(-values.shape[1] // GENES_JUDGED)
    values, (first, lower, median, upper, last) = values[:, ::step], numbers.quantiles[:, ::step]
    measured = (~np.isnan(values)).sum(axis=1)
    with np.errstate(all="ignore"):
        under = ((values < median).sum(axis=1) + (values == median).sum(axis=1) / 2) / measured
        scaled = (values - median) / np.where(upper > lower, upper - lower, np.nan)
        low, high = column_quantiles(scaled.T, (0.25, 0.75))
        # Counts read as logs can leave the many silent genes in range, so the far-off genes count for more.
        far = values > 2 * np.sort(last)[len(last) * 19 // 20] - first.min()
        outside = (
            np.maximum(((values < first) | (values > last)).sum(axis=1), 4.5 * far.sum(axis=1)) / measured
        )
    return np.where(measured >= FEWEST_GENES, [under, high - low, outside], np.nan).T


def filled_with_zeros(numbers: Numbers, values: np.ndarray) -> np.ndarray:
    """The zeros of patients who have them in many genes that were never near zero, as after fillna(0)."""
    first, last = numbers.quantiles[[0, -1]]
    zeros = (values == 0) & (expressed := first > np.maximum((last - first) / 2, 0))
    count = zeros.sum(axis=1, keepdims=True)
    return np.asarray(zeros & (count >= max(3, 0.05 * expressed.sum())) & (count < expressed.sum()))


@dataclass(frozen=True)
class ProfileRange:
    """How far the training patients' genes strayed together, as (least, most) of what `_profiles` gives.

    `coverage` is the share of the genes that a usual patient had.
    """

    under: tuple[float, float] = (0.2, 0.8)
    spread: tuple[float, float] = (0.5, 2.5)
    outside: float = 0.3
    coverage: float = 1.0

    @classmethod
    def fit(cls, numbers: Numbers, values: np.ndarray) -> "ProfileRange":
        sample = values[:: -(-len(values) // ROWS_JUDGED)]
        coverage = float(
            np.median(1 - np.isnan(sample[:, :: -(-values.shape[1] // GENES_JUDGED)]).mean(axis=1))
        )
        found = column_quantiles(_profiles(numbers, sample), (0, 1), trimmed=True).round(2)
        usual = cls(coverage=coverage)
        (under, spread, _), (most_under, most_spread, outside) = (
            np.fmin(found[0], [0.3, 0.6, 0]).tolist(),
            np.fmax(found[1], [0.7, 1.8, usual.outside]).tolist(),
        )
        return cls((under, most_under), (spread, most_spread), outside, coverage)

    def judge(self, numbers: Numbers, values: np.ndarray) -> tuple[np.ndarray, bool]:
        """Which patients' genes are on another scale; and whether the batch's are, if each by less."""
        under, spread, outside = _profiles(numbers, values).T
        # Among few genes, one patient's share is far from sure.
        doubt = 1.5 / np.sqrt(min(values.shape[1], GENES_JUDGED)) - 0.07
        sunk = np.minimum(under - self.under[0] / 3, 1 - under - (1 - self.under[1]) / 3) < -max(doubt, 0)
        flat = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
        odd = sunk | (outside > 1.5 * self.outside) | (flat & ~np.isnan(under) & (self.spread[0] > 0))
        if doubt < 0.1:
            odd |= (spread < self.spread[0] / 3) | (spread > 3 * self.spread[1])
        leaning = max((under < self.under[0]).mean(), (under > self.under[1]).mean())
        return odd, bool(leaning > 0.75 and len(values) >= 5)
