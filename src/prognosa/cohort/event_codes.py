"""How follow-up ended, from the codes in a status column."""

from __future__ import annotations

import re
from collections import Counter

import numpy as np

from prognosa.cohort.findings import Findings
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import OutcomeSpec
from prognosa.cohort.tables.cells import (
    MISSING,
    MISSING_AMONG_NUMBERS,
    UNKNOWN,
    Label,
    column_key,
    is_missing,
    tidy,
    value_key,
)
from prognosa.cohort.tables.column import distinct
from prognosa.cohort.tables.dates import is_filled
from prognosa.support.errors import listing
from prognosa.support.wording import counted

CENSORED, EVENT, COMPETING = 0.0, 1.0, 2.0
_EMPTY = (MISSING | MISSING_AMONG_NUMBERS) - UNKNOWN
_NO_DATE = {"", ".", "--", "---", "na", "n/a", "nan", "nat", "null", "not applicable", "[not applicable]"}
_ALIVE = re.compile(r"(?:\d:)?(?:alive|living|censored)", re.IGNORECASE)
_NAMED_CENSORED = re.compile(r"censor(ed|ship)|cnsr")
_NAMED_FREE = re.compile(
    r"(?!.*(dead|death|died|decea|expir|(^|_)no[nt]|0_?alive|alive_?0))"
    r".*(alive|living|survived|survivor|_free$)"
)
_ANY_DEATH = re.compile(r"\b(dead|died|death|deceased)\b", re.IGNORECASE)
_DEAD = re.compile(r"(?:\d:)?(?:dead|died|death|deceased)", re.IGNORECASE)


def read_status(rows: PatientRows, column: str, spec: OutcomeSpec, findings: Findings) -> np.ndarray:
    """`CENSORED`, `EVENT` or `COMPETING` for each row, and NaN for a blank."""
    cells = rows.sheet.cells(column)
    written, codes = distinct(cells)
    if spec.is_end(column):
        blanks = {cell: tidy(cell).lower() for cell in written if not is_filled(tidy(cell))}
        # One word throughout is the file's blank. Beside another, a word says that something is not known.
        doubtful = MISSING - _NO_DATE if len(set(blanks.values())) > 1 else UNKNOWN
        findings.problems += [
            f'{rows.where(cells.index(cell), column)}: "{tidy(cell)}" could mean that it happened on an '
            "unknown day. Give a date, even a rough one, or empty the cell if it did not happen."
            for cell, word in blanks.items()
            if word in doubtful
        ]
        return np.array([EVENT if is_filled(tidy(cell)) else CENSORED for cell in written])[codes]
    counts = dict(zip(written, np.bincount(codes).tolist(), strict=True))
    tidied = {cell: tidy(cell) for cell in counts}
    keys = {cell: value_key(re.sub(r"^(\d+),0+$", r"\1", text)) for cell, text in tidied.items()}
    meaning = {value_key(code): CENSORED for code in spec.censored_value}
    meaning |= {value_key(code): EVENT for code in spec.event_value}
    meaning |= {value_key(code): COMPETING for code in spec.competing_value or ()}
    for cell in written:
        if isinstance(cell, Label) and keys[cell] not in meaning and not keys[cell].isdigit():
            keys[cell] = value_key(cell.code)  # A labelled value may be declared by its code.
        if "" in meaning and keys[cell] not in meaning and tidied[cell].lower() in _EMPTY:
            keys[cell] = ""
    others = Counter[str]()
    for cell, count in counts.items():
        if keys[cell] not in meaning and not is_missing(tidied[cell]):
            others[keys[cell]] += count
    for blank in MISSING_AMONG_NUMBERS & set(others) if len(others) > 1 or spec.censored_value else ():
        del others[blank]
    if not spec.censored_value and len(others) == 1:
        meaning[others.popitem()[0]] = CENSORED
    declared = f"event_value is {listing(spec.event_value)}"
    if others and not spec.censored_value:
        first = {keys[cell]: row for row, cell in reversed(list(enumerate(cells)))}
        found = [f'"{tidied[cells[first[key]]]}" ({counted(n, "row")})' for key, n in others.most_common()]
        findings.problems.append(
            f"{rows.where(first[others.most_common()[-1][0]], column)}: {declared}, and the column "
            "also holds "
            f"{listing(found)}. Correct the cells, or list each value under event_value or censored_value, "
            "or under competing_value if it rules the event out, as another death does."
        )
    elif others:
        findings.problems += [
            f'{rows.where(row, column)}: "{tidied[cell]}" is not declared; {declared} and censored_value is '
            f"{listing(spec.censored_value)}. Correct the cell, or add the value to one of them or to "
            "competing_value."
            for row, cell in enumerate(cells)
            if keys[cell] in others
        ]
    _check_words(rows, column, {tidied[cell]: meaning.get(keys[cell]) for cell in counts}, spec, findings)
    return np.array([meaning.get(keys[cell], np.nan) for cell in written])[codes]


def _check_words(
    rows: PatientRows, column: str, meanings: dict[str, float | None], spec: OutcomeSpec, findings: Findings
) -> None:
    """Catch a coding that contradicts what its words mean."""
    events, censored, competing = (
        [word for word, found in meanings.items() if found == wanted]
        for wanted in (EVENT, CENSORED, COMPETING)
    )
    if alive := [word for word in events if _ALIVE.fullmatch(word)]:
        findings.problems.append(
            f'{rows.sheet.source}, {column}: event_value makes "{alive[0]}" the event. Give the value that '
            f"means the event happened, such as {listing(censored) or 'Dead'}."
        )
    elif (yes := set(map(value_key, events)) & {"1", "y", "yes"}) and (opposite := _opposite(column, spec)):
        no = next((value_key(word) if value_key(word).isdigit() else f'"{word}"' for word in censored), 0)
        findings.problems.append(
            f"{rows.sheet.source}: event_value is {min(yes)}, but in a column named {column} {min(yes)} "
            f"usually means {opposite}. Set event_value = {no}; or if "
            f"{min(yes)} is the event, confirm it with censored_value = {no}."
        )
    elif alive := [word for word in competing if _ALIVE.fullmatch(word)]:
        findings.problems.append(
            f'{rows.sheet.source}, {column}: competing_value makes "{alive[0]}" a competing event. Give the '
            "value that rules the event out, such as a death from another cause."
        )
    elif not spec.censored_value and (dead := [word for word in censored if _DEAD.fullmatch(word)]):
        findings.problems.append(
            f'{rows.sheet.source}, {column}: "{dead[0]}" would count as censored. Add it to event_value or '
            "competing_value."
        )
    elif lost := _maybe_competing(censored, column, spec):
        findings.problems.append(
            f"{rows.sheet.source}, {column}: {listing(lost)} would count as censored, which overstates the "
            f"risk if it rules the event out, as another death does. Move it to competing_value. If it "
            "only ends follow-up, say so with competing_value = []."
        )


def _opposite(column: str, spec: OutcomeSpec) -> str:
    """What a yes means in a column that is named for the lack of the event, unless that is settled."""
    if spec.censored_value:
        return ""
    key = column_key(column)
    return "censored" if _NAMED_CENSORED.search(key) else "no event" * bool(_NAMED_FREE.match(key))


def _maybe_competing(censored: list[str], column: str, spec: OutcomeSpec) -> list[str]:
    """Censoring codes that name a death, or are a second bare number, unless that is known to be meant."""
    recorded_apart = spec.any_death and column != spec.any_death
    if spec.competing_value is not None or recorded_apart or (spec.disease_specific and not spec.any_death):
        return []
    numbers = sorted({value_key(word) for word in censored if value_key(word).isdigit()}, key=int)
    return numbers[1:] + [f'"{word}"' for word in censored if _ANY_DEATH.search(word.replace("_", " "))]
