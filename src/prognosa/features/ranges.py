"""What training showed of each measurement: its range, what it cannot be, and its codes for a blank."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prognosa.features.numbers import MOST_ROWS, QUANTILES, Numbers, column_quantiles
from prognosa.features.quantities import OLDEST, bounds_of, may_be_negative

# Far outside a column's range these are blanks, whether or not training had them.
USUAL_CODES = (-9999.0, -999.0, -99.0, 999.0, 9999.0, 99999.0)
# These are as often real, so training must have shown them again and again, apart from the rest.
SHORT_CODES = (-98.0, -88.0, -9.0, 9.0, 88.0, 98.0, 99.0, 888.0, 990.0, 997.0, 998.0, 999.9, 8888.0, 9998.0)
SIZE_QUANTILES = (0.01, 0.05, 0.5, 0.95, 0.99)
FEWEST_TO_JUDGE = 8
FEWEST_TO_LEARN_A_SIGN = 30
# A wider table holds genes or features, whose names say nothing of their bounds.
MOST_NAMED = 1000


def _codes_in(column: np.ndarray, never_negative: bool) -> list[float]:
    """The values of a training column that stand for a blank."""
    column = column[~np.isnan(column)]
    suspect = np.isin(column, USUAL_CODES + SHORT_CODES) | ((column == -1) & never_negative)
    rest = column[~suspect]
    if len(rest) < FEWEST_TO_JUDGE:
        return []
    least, size, codes = rest.min(), np.abs(rest).max(), []
    values, counts = np.unique(column[suspect], return_counts=True)
    for at in np.argsort(np.abs(values)):
        value, count = float(values[at]), counts[at]
        usual, gap = value in USUAL_CODES, abs(value) / max(size, 1e-12)
        if value < 0 <= least:
            is_code = usual or count > 1
        elif usual:
            is_code = gap > 3 or (gap > 1.5 and count > 2)
        else:
            is_code = count > 1 and gap > 2 and size >= 1 and (value != 9 or not (rest % 1).any())
        codes += [value] * bool(is_code)
        size = size if is_code else max(size, abs(value))
    return codes


def _holds(beyond: np.ndarray, count: int, width: float) -> bool:
    """Whether a bound holds but for slips: few values pass it, and none by only a little."""
    slips = beyond[beyond > 0]
    return not len(slips) or (len(slips) <= max(1, 0.02 * count) and slips.min() > 0.05 * width)


def _bounds_in(column: np.ndarray, floor: float, ceiling: float) -> tuple[float, float]:
    column = column[~np.isnan(column)]
    if len(column) < FEWEST_TO_JUDGE:
        return -np.inf, np.inf
    low, high = np.sort(column)[[len(column) // 20 + 1, -(len(column) // 20) - 2]]
    # Children's ages are often in months.
    capped = _holds(column - ceiling, len(column), ceiling) and not (
        ceiling == OLDEST and low < 12 < high / 4
    )
    return floor if _holds(
        floor - column, len(column), high - low
    ) else -np.inf, ceiling if capped else np.inf


def _rounded_out(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Wider by a little, so that a saved model does not hold its most extreme patients' values."""
    width = np.where(high > low, high - low, 1.0)
    step = 10 ** np.floor(np.log10(width / 4)) / 2
    return np.floor(low / step + 1e-9) * step, np.ceil(high / step - 1e-9) * step


def _sizes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sizes = np.abs(values)
    sizes[sizes == 0] = np.nan
    return np.nan_to_num(column_quantiles(sizes, SIZE_QUANTILES, trimmed=True)), (sizes > 0).sum(axis=0)


@dataclass(frozen=True)
class Ranges:
    """Each array has an entry for each numeric column.

    `low` and `high` span the training values. No value can be under `floor` or over `ceiling`, which are
    infinite where there is no bound. `slipped` is (2, columns): whether training had such values anyway.
    `sizes` are the `SIZE_QUANTILES` of the `counts` values that were not 0, which a change of units
    multiplies. `codes` holds a row of column and value for each code for a blank.
    """

    low: np.ndarray
    high: np.ndarray
    floor: np.ndarray
    ceiling: np.ndarray
    slipped: np.ndarray
    sizes: np.ndarray
    counts: np.ndarray
    codes: np.ndarray

    @classmethod
    def fit(
        cls, columns: Sequence[str], values: np.ndarray, units: Mapping[str, str | None]
    ) -> tuple[Ranges, np.ndarray]:
        """The ranges, and the values with codes and impossible ones blank."""
        low, high = np.fmin.reduce(values, axis=0, dtype=float), np.fmax.reduce(values, axis=0, dtype=float)
        floor, ceiling = np.full((2, len(columns)), [[-np.inf], [np.inf]])
        if 0 < len(columns) <= MOST_NAMED:
            floor, ceiling = np.array([bounds_of(name, units.get(name)) for name in columns]).T
        coded = np.isin(low, USUAL_CODES + SHORT_CODES) | np.isin(high, USUAL_CODES + SHORT_CODES)
        suspects = np.flatnonzero(coded | (low < floor) | (high > ceiling) | (ceiling == OLDEST))
        slipped, codes, given = np.zeros((2, len(columns)), dtype=bool), [], values
        for at in suspects.tolist():
            found = _codes_in(given[:, at], floor[at] == 0)
            blank = np.isin(given[:, at], found)
            floor[at], ceiling[at] = _bounds_in(given[~blank, at], floor[at], ceiling[at])
            beyond = ~blank & np.array([given[:, at] < floor[at], given[:, at] > ceiling[at]])
            slipped[:, at], blank = beyond.any(axis=1), blank | beyond.any(axis=0)
            codes += [(at, code) for code in found]
            if blank.any():
                values = values.copy() if values is given else values
                values[blank, at] = np.nan
                low[at], high[at] = np.nanmin(values[:, at]), np.nanmax(values[:, at])
        sample = values[:: -(-len(values) // (MOST_ROWS if len(columns) <= MOST_NAMED else 100))]
        sizes, counts = _sizes(sample)
        # Whatever its name, an amount that was never negative cannot be so by as much as a usual value.
        amounts = np.isinf(floor) & (low >= 0) & (counts >= FEWEST_TO_LEARN_A_SIGN) & (sizes[3] > sizes[2])
        for at in np.flatnonzero(amounts & (high >= 5) & (len(columns) <= MOST_NAMED)).tolist():
            if not may_be_negative(columns[at]):
                floor[at] = -sizes[2, at] / 2 if np.nan_to_num(sample[:, at] % 1).any() else 0.0
        # In a column that was scaled to run from 0 to 1, a new patient may fall a little outside.
        scaled = (low == 0) & (np.abs(high - 1) < 1e-9) & (sizes[2] < 1) & (counts >= FEWEST_TO_JUDGE)
        floor[scaled & (floor == 0)] = -0.5
        ends = _rounded_out(low, high)
        low, high = np.maximum(ends[0], floor), np.minimum(ends[1], ceiling)
        return cls(low, high, floor, ceiling, slipped, sizes, counts, np.reshape(codes, (-1, 2))), values

    @classmethod
    def from_quantiles(cls, numbers: Numbers) -> Ranges:
        """As near as a model that kept only quantiles can tell."""
        first, last = numbers.quantiles[[0, -1]]
        shares = np.linspace(QUANTILES[0], QUANTILES[-1], 100)
        weights = np.array([np.interp(shares, QUANTILES, corner) for corner in np.eye(len(QUANTILES))])
        ranges = cls.fit(numbers.columns, weights.T @ numbers.quantiles, {})[0]
        # Five quantiles do not show how small the values beside 0 are.
        ranges.sizes[:2, first <= 0] = 0
        # A rare flag's quantiles are all alike, but its spread is half its step.
        margin = np.where(last > first, (last - first) / 4 * ~numbers.binary, np.inf)
        margin = np.where(numbers.binary & (last == first), 2 * numbers.spread * numbers.tail_scale, margin)
        low, high = np.maximum(first - margin, ranges.floor), np.minimum(last + margin, ranges.ceiling)
        return replace(ranges, low=np.where(first >= 0, low.clip(0), low), high=high, codes=np.empty((0, 2)))

    def take(self, kept: np.ndarray) -> Ranges:
        """Only the columns of this mask."""
        codes = self.codes[kept[self.codes[:, 0].astype(int)]]
        codes[:, 0] = np.cumsum(kept)[codes[:, 0].astype(int)] - 1
        return Ranges(
            **{name: part[..., kept] for name, part in vars(self).items() if name != "codes"}, codes=codes
        )

    def widened(self, values: np.ndarray) -> Ranges:
        """After learning from these values too."""
        values = np.vstack([self.cleaned(values), self.low, self.high])
        low, high = _rounded_out(np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0))
        return replace(self, low=np.maximum(low, self.floor), high=np.minimum(high, self.ceiling))

    def departures(self, values: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """Each column with values beyond its range: the rows with a code, an impossible value or another."""
        if not len(values):
            return
        lowest, highest = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
        for at in np.flatnonzero((lowest < self.low) | (highest > self.high)).tolist():
            rows = np.flatnonzero((values[:, at] < self.low[at]) | (values[:, at] > self.high[at]))
            cells = values[rows, at]
            far = np.abs(cells) > 3 * max(-self.low[at], self.high[at])
            usual = np.isin(cells, USUAL_CODES) & (far | ((cells < 0) & (self.low[at] >= 0)))
            coded = usual | np.isin(cells, self.codes[self.codes[:, 0] == at, 1])
            impossible = ~coded & ((cells < self.floor[at]) | (cells > self.ceiling[at]))
            yield at, rows[coded], rows[impossible], rows[~coded & ~impossible]

    def cleaned(self, values: np.ndarray, impossible: bool = True) -> np.ndarray:
        """With codes and impossible values blank. Each cell is judged alone, so a batch changes nothing."""
        given = values
        for at, coded, wrong, _ in self.departures(given):
            if len(rows := np.concatenate([coded, wrong]) if impossible else coded):
                values = values.copy() if values is given else values
                values[rows, at] = np.nan
        return values
