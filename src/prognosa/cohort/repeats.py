"""Finding one patient under two identifiers, who would be trained on and then tested on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pandas as pd

from prognosa.cohort.modality import Modality
from prognosa.support.errors import listing
from prognosa.support.notes import Note, private
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

Pairs = list[tuple[int, int]]

FEWEST_PAIRS = 5
FEWEST_COLUMNS = 3
COLUMNS_COMPARED = 24
NEIGHBOURS = 8
ROWS_JUDGED = 4000
ROWS_SORTED = 30_000
# A chi-square that chance gives less than once in a thousand million times.
BEYOND_CHANCE = 40
# This many different values in a row are a signature that no two patients share.
SIGNATURE = 16
MOST_SAMPLES = 6
_BARCODE = re.compile(r"(TCGA[-._]\w\w[-._]\w{4}|TARGET[-._]\d\d[-._]\w{6})(?:[-._].+)?", re.IGNORECASE)
_SUFFIXED = re.compile(r"(.+?)(?:[-._ /#(]+[^\W_]+\)?|(?<=\d)[a-z]{1,2})", re.IGNORECASE)


def _pairs_by(keys: Iterable[tuple[object, int]]) -> Pairs:
    groups = defaultdict(list)
    for key, patient in keys:
        groups[key].append(patient)
    return [
        (group[0], other) for group in groups.values() if len(group) <= MOST_SAMPLES for other in group[1:]
    ]


def _samples_of_one_case(ids: Sequence[str]) -> Pairs:
    if "t" not in "".join(ids).lower():
        return []
    barcodes = ((_BARCODE.fullmatch(name), at) for at, name in enumerate(ids) if name[:1] in "Tt")
    return _pairs_by((re.sub(r"[._]", "-", match[1]).upper(), at) for match, at in barcodes if match)


def _same_stem(ids: Sequence[str], order: np.ndarray, outcomes: np.ndarray) -> Pairs:
    """P7 beside P7-01, or P7a beside P7b, where such pairs nearly always share their outcome too."""
    # In a large cohort, a stretch of the sorted identifiers shows the habit.
    start = max(len(ids) - ROWS_JUDGED, 0) // 2
    stretch = sorted(order[start : start + ROWS_JUDGED].tolist(), key=ids.__getitem__)
    stems = [(_SUFFIXED.fullmatch(ids[at]), at) for at in stretch]
    suffixed = [(match[1], at) for match, at in stems if match]
    wanted = {stem for stem, _ in suffixed}
    bare = [(name, at) for at, name in enumerate(ids) if name in wanted] if wanted else []
    pairs = [pair for pair in _pairs_by(bare + suffixed) if min(outcomes[pair[0]], outcomes[pair[1]]) >= 0]
    agreeing = [pair for pair in pairs if outcomes[pair[0]] == outcomes[pair[1]]]
    others = (np.bincount(outcomes + 1) - 1) / len(ids)
    log_chance = sum(np.log(others[outcomes[first] + 1]) for first, _ in agreeing)
    sure = len(agreeing) >= 0.8 * len(pairs) and log_chance < np.log(1e-3 / max(len(pairs), 1))
    return agreeing if sure else []


def _same_signature(modality: Modality) -> Pairs:
    """Rows of many measurements that agree in every one."""
    if modality.table.numbers.shape[1] < SIGNATURE:
        return []
    numbers = modality.table.numbers[:, : 2 * SIGNATURE]
    totals = np.where(np.isnan(numbers), 0, numbers) @ np.sqrt(np.arange(2, numbers.shape[1] + 2))
    entries = np.flatnonzero(pd.Index(totals).duplicated(keep=False))[:ROWS_JUDGED]
    rich = (np.diff(np.sort(numbers[entries], axis=1), axis=1) > 0).sum(axis=1) >= SIGNATURE - 1
    rows = modality.table.numbers
    return _pairs_by((rows[entry].tobytes(), int(modality.rows[entry])) for entry in entries[rich])


def _columns(modality: Modality) -> Iterator[np.ndarray]:
    table = modality.table
    yield from table.numbers.T[:COLUMNS_COMPARED]
    yield from list(table.text.values())[:COLUMNS_COMPARED]


def _levels(cells: np.ndarray, rows: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """A number for each patient's value, or -1."""
    entries = np.searchsorted(rows, patients).clip(max=len(rows) - 1)
    return np.where(rows[entries] == patients, pd.factorize(cells[entries])[0], -1)


def _in_blocks(modality: Modality, outcome: Outcome, patients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Patients in an order that puts repeats side by side, and the block within which each is compared."""
    if step := len(patients) // ROWS_SORTED:  # Stretches of the follow-up keep their ties and near misses.
        times = outcome.months[patients]
        stretches = np.unique(times[::step])[:: 2 * NEIGHBOURS]
        patients = patients[np.searchsorted(stretches, times, side="right") % min(step, len(stretches)) == 0]
    blocks, months = outcome.event[patients].astype(int), pd.factorize(outcome.months[patients])[0]
    for cells in _columns(modality):
        if len(pd.unique(blocks * len(months) + months)) > len(patients) / 4:
            break
        blocks = pd.factorize(blocks * (len(patients) + 1) + _levels(cells, modality.rows, patients))[0]
    order = np.lexsort((outcome.months[patients], blocks))
    if len(order) > ROWS_JUDGED:
        order = order[np.arange(len(order)) // 100 % (len(order) // ROWS_JUDGED + 1) == 0]
    return patients[order], blocks[order]


def _same_record(modalities: Sequence[Modality], outcome: Outcome, among: np.ndarray) -> Pairs:
    """Patients with one outcome whose values agree far more than those of patients with nearly that outcome.

    Few categories make many rows alike, and recent patients are censored alike. The near misses show how
    much of that to expect. A column counts by how rare its shared value is, so one of noise hides nothing.
    """
    if among.sum() < 2 * FEWEST_PAIRS:
        return []
    patients, blocks = _in_blocks(modalities[0], outcome, np.flatnonzero(among))
    first = np.tile(np.arange(len(patients)), NEIGHBOURS)
    second = first + np.repeat(np.arange(1, NEIGHBOURS + 1), len(patients))
    near = (second < len(patients)) & (blocks[first] == blocks[second.clip(max=len(patients) - 1)])
    first, second = first[near], second[near]
    same = outcome.months[patients[first]] == outcome.months[patients[second]]
    if same.sum() < FEWEST_PAIRS or same.all():
        return []
    surprise, agreements = np.zeros((2, len(first)))
    for modality in modalities:
        agreed, compared, weight = np.zeros((3, len(first)))
        for cells in _columns(modality):
            levels = _levels(cells, modality.rows, patients)
            rarity = -np.log(np.bincount(levels + 1)[levels + 1] / max((levels >= 0).sum(), 1))
            both = (levels[first] >= 0) & (levels[second] >= 0)
            equal = both & (levels[first] == levels[second])
            compared += both
            agreed += equal
            weight += equal * rarity[first]
        surprise += np.where(agreed >= 0.66 * compared, weight, 0)
        agreements += agreed
    surprise[agreements < FEWEST_COLUMNS] = 0
    order = np.argsort(-surprise, kind="stable")
    cuts = np.flatnonzero(np.diff(surprise[order]) < -1e-9)
    top, found = cuts + 1, np.cumsum(same[order])[cuts]
    counts = np.array([found, top - found, same.sum() - found, (~same).sum() - top + found], dtype=float)
    expected = np.outer([same.mean(), 1 - same.mean()] * 2, np.ones(len(top)))
    expected *= [top, top, len(same) - top, len(same) - top]
    deviance = 2 * (counts * np.log(counts.clip(1e-9) / expected)).sum(axis=0)
    excess = (found >= FEWEST_PAIRS) & (counts[0] * (~same).sum() > 4 * counts[1] * same.sum())
    if not (excess & (deviance > BEYOND_CHANCE)).any():
        return []
    best = order[: top[np.argmax(deviance * excess)]]
    best = best[same[best]]
    # A study that closes on one day censors each year's patients alike. Repeats have events too.
    if outcome.event[patients[first[best]]].mean() < outcome.event[among].mean() / 3:
        return []
    return list(zip(patients[first[best]].tolist(), patients[second[best]].tolist(), strict=True))


def _evidence(
    ids: Sequence[str],
    order: np.ndarray,
    modalities: Sequence[Modality],
    outcome: Outcome | None,
    label: np.ndarray | None,
) -> Iterator[tuple[Pairs, str]]:
    yield _samples_of_one_case(ids), "are samples of one case"
    if outcome is not None:
        outcomes = pd.factorize(np.where(outcome.event, -1 - outcome.months, outcome.months))[0]
        yield _same_stem(ids, order, outcomes), "share the start of their identifier, and their outcome"
    elif label is not None:
        yield (
            _same_stem(ids, order, pd.factorize(label)[0]),
            "share the start of their identifier, and their label",
        )
    tables = [modality for modality in modalities if len(modality.rows) and modality.table.columns]
    for modality in tables:
        pairs = _same_signature(modality)
        yield pairs * (len(pairs) >= FEWEST_PAIRS), f"have the same {modality.name} to the last digit"
    if outcome is not None and tables:
        # Only tied patients are compared, because a centre that rounds its times has more ties than the rest.
        tied = (outcome.months > 0) & (np.bincount(outcomes + 1)[outcomes + 1] > 1)
        for among in (tied, tied & outcome.event):
            yield _same_record(tables, outcome, among), "share their outcome and values, far beyond chance"


def repeat_problems(
    ids: Sequence[str],
    order: np.ndarray,
    modalities: Sequence[Modality],
    outcome: Outcome | None,
    label: np.ndarray | None,
) -> list[str]:
    """A problem if some of these identifiers are one patient's. `order` sorts them."""
    for pairs, why in _evidence(ids, order, modalities, outcome, label):
        if pairs:
            return [
                Note(
                    f"Patients are listed more than once: {counted(len(pairs), 'pair')} of identifiers {why}",
                    private(f" ({listing((f'{ids[a]} and {ids[b]}' for a, b in pairs), 3)})"),
                    ". A model would be tested on patients whom it had learned. Keep one row for each "
                    "patient, such as the primary tumour's. If all are different people, put "
                    "distinct_patients = true at the top of cohort.toml.",
                    kind="repeated_patient",
                    patients=[ids[at] for pair in pairs for at in pair],
                )
            ]
    return []
