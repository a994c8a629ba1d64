"""Columns that give the outcome away together, as current age less age at diagnosis gives the time."""

from collections.abc import Iterable

import numpy as np

from prognosa.cohort.leaks import ranks
from prognosa.cohort.modality import Modality
from prognosa.cohort.tables.cells import column_key
from prognosa.survival.outcome import Outcome

ROWS_JUDGED = 1000
# Of a wider table, only this many columns at each end: clinical columns are not put among the genes.
COLUMNS_AT_AN_END = 100
FEWEST_PATIENTS = 15
MOST_TERMS = 12
# No real predictor explains this much of when events happen.
NEARLY_ALL = 0.9
# Whole years blur a short follow-up, so less is enough where the columns say next to nothing apart.
HALF = 0.5
FALSE_ALARMS = 1e-5


def _standardised(values: np.ndarray) -> np.ndarray:
    """With each column's wild values blank, so that one typing error hides nothing."""
    ordered = np.sort(values, axis=0)
    last, columns = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0), np.arange(values.shape[1])
    low, high = ordered[last // 20, columns], ordered[last - last // 20, columns]
    reach = np.where(high > low, 3 * (high - low), np.inf)
    values = np.where((values < low - reach) | (values > high + reach), np.nan, values)
    count = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    values -= np.nansum(values, axis=0) / count
    return values / np.maximum(np.sqrt(np.nansum(values**2, axis=0) / count), 1e-12)


def _best_pair(values: np.ndarray, target: np.ndarray) -> list[int]:
    """The two columns that explain most of the target beyond either alone, where both are filled."""
    present, filled = (~np.isnan(values)).astype(float), np.nan_to_num(values)
    # Columns of one table mostly have their blanks in the same rows, so each pattern is summed over once.
    packed = np.packbits(present.T > 0, axis=1).copy(order="C")
    _, first, pattern = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    rows = present[:, first]
    weighted = rows * target[:, None]
    count, target_sums = (rows.T @ rows)[pattern], (weighted.T @ rows)[pattern]
    sums = filled.T @ rows
    spread = (filled**2).T @ rows - sums**2 / count
    target_spread = (weighted.T @ weighted)[pattern] - target_sums**2 / count
    alone = (filled.T @ weighted - sums * target_sums / count) / np.sqrt(spread * target_spread)
    scale = np.where((count >= FEWEST_PATIENTS) & (spread > 1e-6), spread**-0.5, np.nan)[:, pattern]
    alone, means = alone[:, pattern], (sums / np.sqrt(count))[:, pattern]
    between = (filled.T @ filled - means * means.T) * scale * scale.T
    explained = alone.T**2 + (alone - alone.T * between) ** 2 / (1 - between**2)
    one, other = np.nonzero((explained > HALF) & (between**2 < 1 - 1e-9))
    gain = np.log((1 - np.maximum(alone[one, other] ** 2, alone[other, one] ** 2)).clip(1e-9))
    gain -= np.log((1 - explained[one, other]).clip(1e-9))
    evidence = np.nan_to_num((count[one, pattern[other]] - 3) * gain)
    return sorted([int(one[evidence.argmax()]), int(other[evidence.argmax()])]) if evidence.any() else []


def _best_sum(values: np.ndarray, target: np.ndarray) -> list[int]:
    """The few columns that carry a regression on all, if it explains nearly everything."""
    kept = np.flatnonzero((np.isnan(values).mean(axis=0) < 0.1) & (np.nan_to_num(values) != 0).any(axis=0))
    kept = kept[: len(values) // 3]
    filled = np.nan_to_num(values[:, kept])
    gram, moments = filled.T @ filled + 1e-6 * np.eye(len(kept)), filled.T @ target
    while len(kept) > 1:
        inverse = np.linalg.inv(gram)
        slopes = inverse @ moments
        unexplained = 1 - slopes @ moments / len(target)
        if unexplained > 1 - NEARLY_ALL:
            break
        worth = slopes**2 / np.diag(inverse) / len(target)
        if worth.min() > 0.01 or (len(kept) <= MOST_TERMS and unexplained + worth.min() > 1 - NEARLY_ALL):
            return kept.tolist() if len(kept) <= MOST_TERMS else []
        rest = np.arange(len(kept)) != worth.argmin()
        kept, gram, moments = kept[rest], gram[rest][:, rest], moments[rest]
    return []


def _confirmed(values: np.ndarray, target: np.ndarray, choices: int) -> np.ndarray | None:
    """The columns' slopes, if together they give the target far better than any alone or than chance."""
    filled = ~np.isnan(values).any(axis=1)
    values, target = values[filled], target[filled]
    if len(target) < FEWEST_PATIENTS or not np.ptp(target):
        return None
    slopes = np.linalg.lstsq(values - values.mean(axis=0), target - target.mean(), rcond=None)[0]
    fit = np.round(values @ slopes, 6)
    together, *alone = np.corrcoef(target, np.vstack([fit, values.T]))[0, 1:] ** 2
    in_order = np.corrcoef(ranks(fit), ranks(target))[0, 1] ** 2
    freedom = len(target) - 1 - len(slopes)
    log_chance = freedom / 2 * np.log(max(1 - in_order, 1e-12)) + len(slopes) * np.log(choices)
    strong = (together > NEARLY_ALL and 1 - together < (1 - max(alone)) / 3) or (
        together > HALF and together > 2 * sum(alone)
    )
    return slopes if strong and log_chance < np.log(FALSE_ALARMS) else None


def _giving(values: np.ndarray, target: np.ndarray) -> list[int]:
    """Columns that give the target together, with the one that rises with it first."""
    if len(target) < FEWEST_PATIENTS or not np.ptp(target):
        return []
    with np.errstate(all="ignore"):
        values, target = _standardised(values), (target - target.mean()) / target.std()
        for search in (_best_pair, _best_sum):
            found = search(values, target)
            if found and (slopes := _confirmed(values[:, found], target, values.shape[1])) is not None:
                return [found[at] for at in np.argsort(-slopes)]
    return []


def _gathered(
    modalities: Iterable[Modality], patients: np.ndarray
) -> tuple[list[tuple[Modality, str]], np.ndarray]:
    """The numbers of these patients, side by side from every table."""
    names, parts = [], [np.empty((len(patients), 0))]
    for modality in modalities:
        columns, passed = modality.table.number_columns, set(map(column_key, modality.allow))
        ends = {*range(len(columns))[:COLUMNS_AT_AN_END], *range(len(columns))[-COLUMNS_AT_AN_END:]}
        chosen = [at for at in sorted(ends) if column_key(columns[at]) not in passed]
        _, places, entries = np.intersect1d(patients, modality.rows, assume_unique=True, return_indices=True)
        parts.append(np.full((len(patients), len(chosen)), np.nan))
        parts[-1][places] = modality.table.numbers[np.ix_(entries, np.array(chosen, dtype=int))]
        names += [(modality, columns[at]) for at in chosen]
    return names, np.hstack(parts)


def joint_leak_problems(modalities: Iterable[Modality], outcome: Outcome | None) -> list[str]:
    """A problem if a weighted sum of a few columns, from any tables, gives the time or the event."""
    if outcome is None:
        return []
    modalities = sorted(modalities, key=lambda modality: len(modality.table.columns))
    # An age at death says nothing of the living, and a last visit's nothing of the dead.
    for among, target, what in (
        (outcome.known & outcome.event, outcome.months, "follow-up time"),
        (outcome.known, outcome.months, "follow-up time"),
        (outcome.known, outcome.event * 1.0, "event"),
    ):
        patients = np.flatnonzero(among)
        patients = patients[:: len(patients) // ROWS_JUDGED + 1]
        names, values = _gathered(modalities, patients)
        if len(names) > 1 and (found := _giving(values, target[patients])):
            (modality, later), *others = (names[at] for at in found)
            return [
                f"{modality.source}: the column {later}, together with "
                f"{', '.join(name for _, name in others)}, gives the {what}, so a model would be told the "
                f'answer. Exclude what was recorded later, as with exclude = ["{later}"] in the modality '
                f'"{modality.name}"; or set allow = ["{later}"] if all are known beforehand.'
            ]
    return []
