"""Finding features that give the outcome away."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from prognosa.cohort.modality import Modality, Table
from prognosa.cohort.tables.cells import column_key
from prognosa.survival.cox import CoxLikelihood
from prognosa.survival.outcome import Outcome

COPY_CORRELATION = 0.98
FEWEST_PATIENTS = 5
MOST_CLASSES = 100
BLOCK_CELLS = 2**18
ROWS_JUDGED = 5000
ROWS_SCREENED = 32
# A column gives a class away if it errs for no more than this share of the patients outside the largest.
MOST_WRONG = 0.03
# A cause of death is often blank for some of the dead, as it is for all the living.
MOST_UNRECORDED = 0.25
_ENDPOINT = r"(os|dss|css|pfs|pfi|dfs|dfi|rfs|efs|dmfs)"
OUTCOME_NAME = re.compile(
    rf"{_ENDPOINT}_(time|days|months|years|event|status|censorship)|vital_status|cause_of_death"
    r"|days_to_(death|last_follow_?up|last_known_alive)|(death|last_contact)_days_to"
    r"|(overall_)?survival_(time|days|months|years|status)|follow_?up_(time|days|months|years)|censorship"
    r"|age_(at|of)_(death|last_(follow_?up|contact|visit))|(year|date)_of_death|death_(cause|year|age)"
)
EVENT_COPY = "is a copy or a recoding of the event"
TIME_COPY = "is a copy or a rescaling of the follow-up time"
_VITAL_WORD = re.compile(r"(\d+:)?(alive|living|dead|died|deceased)\b", re.IGNORECASE)
_COUNTER_NAME = re.compile(r"x1?|(\w+_)?(row_?(names?|id|num)?|index|idx|id|no|nr|number|obs|seq|serial)|#")


def _correlations(numbers: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The size of each column's correlation with each target, over the rows where it has a value."""
    targets = (targets - targets.mean(axis=0)) / np.maximum(targets.std(axis=0), 1e-12)
    targets = targets.astype(numbers.dtype)
    width = max(BLOCK_CELLS // len(numbers), 64)
    found = []
    with np.errstate(all="ignore"):
        for start in range(0, numbers.shape[1], width):
            block = numbers[:, start : start + width]
            means = block.mean(axis=0)
            if np.isnan(means).any():
                present = (~np.isnan(block)).astype(block.dtype)
                count = present.sum(axis=0)
                block = np.nan_to_num(block - np.nansum(block, axis=0) / count)
                spread = present.T @ targets**2 - (present.T @ targets) ** 2 / count[:, None]
            else:
                block, spread = block - means, np.full((1, 1), len(block))
            found.append((block.T @ targets) / np.sqrt(np.einsum("ij,ij->j", block, block)[:, None] * spread))
    return np.nan_to_num(np.abs(np.concatenate(found)), posinf=0)


def ranks(values: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse]


def _copies_time(values: np.ndarray, months: np.ndarray) -> bool:
    """Whether the values follow the time in order or in proportion, more closely than chance allows."""
    if len(values) < FEWEST_PATIENTS or len(np.unique(values)) < 4 or len(np.unique(months)) < 4:
        return False
    linear = abs(np.corrcoef(values, months)[0, 1])
    if len(values) < 20:
        return linear > 1 - 1e-6
    ordered = abs(np.corrcoef(ranks(values), ranks(months))[0, 1])
    return ordered > COPY_CORRELATION or (linear > COPY_CORRELATION - 0.01 and ordered > 0.85)


def is_row_number(name: str, values: np.ndarray) -> bool:
    """Whether a column counts the rows: whole numbers, all different, where a measurement would repeat.

    Files are often sorted by outcome or by date, so the count can stand for either.

    >>> is_row_number("rownames", np.arange(1.0, 13)), is_row_number("age", np.arange(50.0, 62))
    (True, False)
    """
    if values.dtype == object or len(values) < 10 or not float(values[0]).is_integer():
        return False
    if len(set(first := values[:100].tolist())) < len(first) or any(value % 1 != 0 for value in first):
        return False
    ties_expected = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    counts_up = ties_expected > 10 and (values.min() in (0, 1) or len(values) >= 100)
    named = _COUNTER_NAME.fullmatch(column_key(name)) and (ties_expected > 3 or (np.diff(values) > 0).all())
    return bool(counts_up or named) and len(np.unique(values)) == len(values)


def _levels(cells: np.ndarray) -> np.ndarray:
    """0 for a blank, 1 for a value that one patient alone has, and from 2 up for the others."""
    levels = pd.factorize(cells)[0] + 2
    levels[levels == 1] = 0
    return np.where((np.bincount(levels)[levels] == 1) & (levels > 0), 1, levels)


def _log_arrangements(counts: np.ndarray) -> float:
    return math.lgamma(counts.sum() + 1) - sum(math.lgamma(count + 1) for count in counts)


def _gives_classes(counts: np.ndarray, wrong: float, columns: int) -> bool:
    """Whether levels (rows) give classes (columns), where chance would in under 1 of 1,000 tables."""
    counts = counts[counts.any(axis=1)]
    sizes, guesses = counts.sum(axis=0), counts.argmax(axis=1) if len(counts) else np.empty(0, int)
    if len(counts) < 2 or wrong > MOST_WRONG * (sizes.sum() - sizes.max()):
        return False
    evidence = _log_arrangements(sizes) - sum(
        _log_arrangements(counts[guesses == guess].sum(axis=0)) for guess in set(guesses.tolist())
    )
    return evidence > math.log(1000 * columns) + (len(counts) - 2) * math.log(np.count_nonzero(sizes))


def _copies_classes(levels: np.ndarray, classes: np.ndarray, columns: int) -> bool:
    """Among the filled cells, or with a blank as one more level."""
    counts = np.zeros((levels.max() + 1, classes.max() + 1), dtype=int)
    np.add.at(counts, (levels, classes), 1)
    wrong = counts.sum(axis=1) - counts.max(axis=1)
    if _gives_classes(counts[1:], wrong[1:].sum(), columns):
        return True
    strays = np.arange(counts.shape[1]) != counts[0].argmax()
    unrecorded = counts[0, strays].sum() <= MOST_UNRECORDED * counts[:, strays].sum()
    return bool(unrecorded) and _gives_classes(counts, wrong[1:].sum(), columns)


def _screen(cells: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Which columns deserve a closer look: in a few rows, equal cells mostly go with equal classes."""
    rows = np.concatenate(
        [
            members[np.linspace(0, len(members) - 1, min(len(members), most), dtype=int)]
            for most in [max(ROWS_SCREENED // len(set(classes.tolist())), 4)]
            for members in (np.flatnonzero(classes == kind) for kind in np.argsort(-np.bincount(classes))[:8])
        ]
    )
    sample = np.nan_to_num(cells[rows], nan=-np.inf)
    first, second = np.triu_indices(len(rows), 1)
    alike, equal = classes[rows[first]] == classes[rows[second]], sample[first] == sample[second]
    within, between = equal[alike].sum(axis=0) / alike.sum(), equal[~alike].sum(axis=0) / (~alike).sum()
    return within > 2 * between + 0.1


def _coded_columns(table: Table, rows: np.ndarray, classes: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The levels, in these rows, of each column that could be a code for the classes."""
    numbers = table.numbers if len(rows) == len(table) else table.numbers[rows]
    narrow = numbers.shape[1] <= ROWS_SCREENED
    for at in range(numbers.shape[1]) if narrow else np.flatnonzero(_screen(numbers, classes)).tolist():
        yield table.number_columns[at], _levels(numbers[:, at])
    for name, cells in table.text.items():
        yield name, _levels(cells[rows])


def _thinned(mask: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Enough rows to judge by, with all of a rare class."""
    rows = np.flatnonzero(mask)
    if len(rows) <= ROWS_JUDGED:
        return rows
    groups = (rows[classes[rows] == kind] for kind in np.unique(classes[rows]))
    return np.sort(np.concatenate([group[:: -(-2 * len(group) // ROWS_JUDGED)] for group in groups]))


def _label_copies(table: Table, label: np.ndarray) -> Iterator[str]:
    classes, names = pd.factorize(label)
    if 2 <= len(names) <= MOST_CLASSES:
        rows = _thinned(classes >= 0, classes)
        for name, levels in _coded_columns(table, rows, classes[rows]):
            if _copies_classes(levels, classes[rows], len(table.columns)):
                yield name


def _marks_the_living(cells: np.ndarray, levels: np.ndarray, outcome: Outcome) -> bool:
    """Whether one value, held by many of the censored, rules the event out.

    Vital status does so for a disease-specific outcome, although not every death is an event.
    """
    censored, events = (np.bincount(levels, among, minlength=2) for among in (~outcome.event, outcome.event))
    spared = censored * (events <= 0.02 * censored) * (np.arange(len(events)) >= 2)
    if spared.max() < censored.sum() / 3:
        return False
    members = levels == spared.argmax()
    # Recent patients have few events too, so the expected number allows for how long each was followed.
    expected = CoxLikelihood(outcome).residuals(np.zeros(len(outcome)))[1][members].sum()
    worded = any(_VITAL_WORD.match(str(cell)) for cell in pd.unique(cells[:ROWS_JUDGED])[:50])
    return expected > (7 if worded else 25) and outcome.event[members].sum() <= 0.01 * expected


def _leaks(table: Table, outcome: Outcome) -> Iterator[tuple[str, str]]:
    known = outcome.known
    if known.sum() >= FEWEST_PATIENTS:
        rows = _thinned(known, outcome.event)
        judged = outcome.take(rows)
        classes = judged.event.astype(int)
        for name, levels in _coded_columns(table, rows, classes) if 0 < classes.mean() < 1 else ():
            if _copies_classes(levels, classes, len(table.columns)):
                yield name, EVENT_COPY
            elif _marks_the_living(table.text.get(name, levels[:0]), levels, judged):
                yield name, "has a value that rules the event out, as vital status does"
        numbers = table.numbers if len(rows) == len(table) else table.numbers[rows]
        times = [judged.months, *([] if judged.entry is None else [judged.months - judged.entry])]
        if table.number_columns:
            closeness = _correlations(
                numbers, np.column_stack([*times, *np.log(np.add(times, 0.1)), classes])
            )
            for position in np.flatnonzero(closeness.max(axis=1) > 0.6):
                present = ~np.isnan(numbers[:, position])
                values = numbers[present, position].astype(float)
                # Follow-up that was cut short no longer follows its copy, but the events' times do.
                events = judged.event[present]
                if any(
                    _copies_time(values, months[present])
                    or (events.sum() >= 20 and _copies_time(values[events], months[present][events]))
                    for months in times
                ):
                    yield table.number_columns[position], TIME_COPY
                elif _copies_classes(1 + (values > values.mean()), classes[present], len(table.columns)):
                    yield table.number_columns[position], EVENT_COPY
    for name in table.columns:
        if OUTCOME_NAME.fullmatch(column_key(name)):
            yield name, "is named as an outcome"


def find_leaks(table: Table, outcome: Outcome) -> dict[str, str]:
    """Each column that gives the outcome away, and how."""
    return dict(_leaks(table, outcome))


def _only_for_events(modality: Modality, outcome: Outcome) -> bool:
    has = np.isin(np.arange(len(outcome)), modality.rows)[outcome.known]
    return len(has) > 0 and not has.all() and _copies_classes(2 * has, outcome.event[outcome.known] * 1, 1)


def leak_problems(
    modality: Modality,
    outcome: Outcome | None,
    label: np.ndarray | None,
    allowed: tuple[str, ...],
    secondary: Sequence[Outcome] = (),
) -> list[str]:
    """One problem for each column of this modality that gives away the cohort's outcome or label."""
    leaks = {} if outcome is None else find_leaks(modality.table, outcome.take(modality.rows))
    if outcome is not None and _only_for_events(modality, outcome):
        leaks |= dict.fromkeys(modality.table.columns[:5], "is filled in or not according to the event")
    for number, other in enumerate(secondary, 1):
        for name, why in _leaks(modality.table, other.take(modality.rows)):
            if why in (EVENT_COPY, TIME_COPY):
                leaks.setdefault(name, f"{why} of secondary outcome {number}")
    if label is not None:
        copies = _label_copies(modality.table, label[modality.rows])
        leaks |= dict.fromkeys(copies, "is a copy or a recoding of the label")
    allowed_keys = set(map(column_key, allowed))
    return [
        f"{modality.source}: the column {name} {why}, so a model would be told the answer. In the modality "
        f'"{modality.name}", set exclude = ["{name}"], or allow = ["{name}"] if it is known beforehand.'
        for name, why in leaks.items()
        if column_key(name) not in allowed_keys
    ]
