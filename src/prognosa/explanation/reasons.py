"""One patient's largest contributions, each with the value that the patient had."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.kinds import Passage, kind_of
from prognosa.cohort.modality import Modality
from prognosa.cohort.tables.cells import value_key
from prognosa.explanation.contributions import Contributions
from prognosa.features.features import Features
from prognosa.features.preprocessor import Block
from prognosa.support.errors import listing

BLANK = "blank, imputed"
STATED, NOT_STATED = "stated", "not stated"
PHRASES_MARKED = 12


@dataclass(frozen=True)
class Reason:
    """`value` is the patient's own, as text. It is empty for a group of columns, such as a pathway."""

    modality: str
    feature: str
    value: str
    contribution: float


@dataclass(frozen=True)
class MarkedText:
    """A report as consecutive passages, each with its contribution, or None if it is not marked."""

    modality: str
    passages: list[tuple[str, float | None]]


def largest_reasons(
    contributions: Contributions, cohort: Cohort, features: Features, row: int, most: int
) -> list[Reason]:
    """At most `most` features and pathways, then the rest as one."""
    grouping = contributions.pathways
    held = np.flatnonzero(contributions.present[row, grouping.modality])
    values = grouping.values[row]
    ranked = held[np.argsort(-np.abs(values[held]), kind="stable")]
    shown = len(ranked) if len(ranked) <= most + 1 else most
    reasons = []
    for at in ranked[:shown]:
        modality, name = contributions.feature_groups.modalities[grouping.modality[at]], grouping.names[at]
        preprocessor = contributions.preprocessors[modality]
        is_column = not preprocessor.pathways and name in preprocessor.columns
        value = _value(cohort.modalities[modality], features.blocks[modality], name, row) if is_column else ""
        if preprocessor.extractor is not None:
            value = _quotation(cohort.modalities[modality], name, row)
        reasons.append(Reason(modality, name, value, float(values[at])))
    if len(rest := ranked[shown:]):
        reasons.append(Reason("", f"{len(rest)} others", "", float(values[rest].sum())))
    return reasons


def marked_text(contributions: Contributions, cohort: Cohort, row: int) -> Iterator[MarkedText]:
    """Each of the patient's reports, with the phrases in it that counted most."""
    groups, values = contributions.feature_groups, contributions.attribution.values[row]
    for position, name in enumerate(groups.modalities):
        if contributions.present[row, position] and contributions.preprocessors[name].extractor is not None:
            own = groups.modality == position
            counted = dict(zip(groups.names[own], values[own].tolist(), strict=True))
            held = {passage.feature for passage in _passages(cohort.modalities[name], counted, row)}
            leading = sorted(filter(None, held), key=lambda feature: (-abs(counted[feature]), feature))
            passages = _passages(cohort.modalities[name], leading[:PHRASES_MARKED], row)
            yield MarkedText(name, [(text, counted.get(feature)) for text, feature in passages])


def _passages(modality: Modality, features: Collection[str], row: int) -> list[Passage]:
    return kind_of(modality.kind).passages(modality, int(np.searchsorted(modality.rows, row)), features)


def _quotation(modality: Modality, feature: str, row: int) -> str:
    found = dict.fromkeys(
        " ".join(text.split()) for text, marked in _passages(modality, [feature], row) if marked
    )
    return NOT_STATED if not found else STATED if feature.startswith('"') else listing(found, 3)


def _value(modality: Modality, block: Block, column: str, row: int) -> str:
    """As the user wrote it, marked if the model could not use it and imputed one."""
    table, entry = modality.table, np.searchsorted(modality.rows, row)
    spellings = (name for name in table.columns if name.casefold() == column.casefold())
    name, text = column if column in table.columns else next(spellings, None), None
    if name in table.text:
        text = table.text[name][entry]
    elif name is not None and not np.isnan(number := table.numbers[entry, table.number_columns.index(name)]):
        text = f"{number:.0f}" if abs(number) >= 1e4 else f"{number:.5g}"
    if text is None:
        return BLANK
    if about := block.preprocessor.described.get(column):
        text = next(
            (meant for code, meant in about.codes.items() if value_key(code) == value_key(text)), text
        )
    coded = np.array(block.preprocessor.sources) == column
    imputed = block.imputed is not None and block.imputed[np.searchsorted(block.rows, row), coded].all()
    return f"{text} (imputed)" if imputed else text
