"""Which of a table's columns hold the follow-up, judging by their names and values."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from prognosa.cohort.follow_up import ENTRY
from prognosa.cohort.importing.vocabulary import is_outcome
from prognosa.cohort.surveying import FoundTable
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.dates import looks_like_date

START = re.compile(r"diagnos|dx|surgery|start|entry|enrol|random|baseline")
END = re.compile(r"death|died|last|follow|end|contact")
_TIME = re.compile(
    r"(^|[_(])(time|(fu|surv|os)time|days|weeks|months|years|survival|follow_?up|duration|t?stop|exit)($|[_)])"
)
_NOT_TIME = re.compile(r"(^|_)age|birth|pack|smok|year_of|flag")
_TO_TREATMENT = re.compile(r"to_(first_)?(treat|surg|therap|chemo)")
_EVENT = re.compile(
    r"(^|_)(event|status|fustat|dead|death|died|deceased|censor\w*|os|dss|pfs|pfi|dfs)$|^vital_stat"
)
# These name an event only beside a time of their own, as `recur` does beside `rtime`.
_PAIRED_EVENT = re.compile(
    r"^(recur\w*|rel|relapse\w*|progress\w*|[dre]fs|d?mfs|[a-z]{1,3}stat|cens|dead_.+)$"
)
_GENERIC = re.compile(r"time|days|weeks|months|years|t?stop|status|stat|event|dead(?=_)|[_()]")
_CAUSE = re.compile(r"(^|_)(cod|cause)(_|$)")
_ROW_NUMBER = re.compile(r"row_?(names?|n(um(ber)?|o|r)|id)?|index|unnamed:?_\d+|seq_?no|obs")
FEWEST_NUMBERED = 10
MOST_CODES = 5


@dataclass
class FollowUp:
    """The columns that could be the time, the event, the entry and dates. `others` come later too."""

    times: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)
    dates: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)

    @property
    def complete(self) -> bool:
        return bool(self.events and (self.times or len(self.dates) > 1)) or self.dated_deaths

    @property
    def deaths(self) -> list[str]:
        return [name for name in self.dates if re.search("death|died", column_key(name))]

    @property
    def dated_deaths(self) -> bool:
        """Whether there is no status, and only its date shows that a patient died."""
        alone = len(self.deaths) == 1 and not re.search("last|contact|follow", self.deaths[0].lower())
        return not self.events and alone and len(self.dates) > 2

    @property
    def columns(self) -> list[str]:
        return [*self.times, *self.events, *self.entries, *self.dates, *self.others]


def _stem(name: str) -> str:
    return _GENERIC.sub("", column_key(name))


def are_paired(time: str, event: str) -> bool:
    """
    >>> [are_paired(*pair) for pair in [("rtime", "recur"), ("edrel", "rel"), ("OS.time", "PFI")]]
    [True, True, False]
    """
    ours, theirs = _stem(time), _stem(event)
    if ours in ("fu", "surv", "survival") and re.match("de|died|vital", theirs):
        return True
    return ours == theirs or bool(ours and theirs and (theirs.startswith(ours) or ours.endswith(theirs)))


def _numbers(table: FoundTable, name: str) -> np.ndarray:
    assert table.sheet is not None
    return table.sheet.numbers(name).values


def _is_entry(table: FoundTable, name: str, times: list[str]) -> bool:
    """An entry comes before the exit, which a calendar year or a count would not."""
    entry = _numbers(table, name)
    late = entry > 0
    return bool(late.any()) and (
        not times or any((entry > _numbers(table, t))[late].mean() < 0.1 for t in times)
    )


def find_follow_up(table: FoundTable) -> FollowUp:
    found, paired, entries = FollowUp(), [], []
    keys = {name: column_key(name) for name in table.columns} if table.sheet else {}
    for name, key in keys.items():
        if (
            not any(sign.search(key) for sign in (_TIME, _EVENT, _PAIRED_EVENT, START, END, ENTRY))
            and "date" not in key
        ):
            continue
        values = table.values(name)
        if values and all(map(looks_like_date, list(values)[:5])):
            found.dates.append(name)
        elif _EVENT.search(key) and 1 <= len(values) <= MOST_CODES and (is_outcome(name) or key == "fustat"):
            found.events.append(name)
        elif _PAIRED_EVENT.search(key) and 2 <= len(values) <= MOST_CODES:
            paired.append(name)
        elif _NOT_TIME.search(key) or not table.is_numeric(name):
            continue
        elif ENTRY.search(key) and not END.search(key) and not re.search("from_(entry|enrol|start|seq)", key):
            entries.append(name)
        elif _TIME.search(key):
            (found.others if _TO_TREATMENT.search(key) else found.times).append(name)
    events = [*found.events, *paired]
    for name, key in keys.items():
        joined = key.endswith("time") or any(key[2:] == column_key(event) for event in events)
        if joined and name not in (*found.columns, *paired, *entries) and table.is_numeric(name):
            own = re.fullmatch("([defpr]|[dper]fs|dss)time", key) or any(
                are_paired(name, event) for event in events
            )
            found.times += [name] * bool(own)
    found.events += [name for name in paired if any(are_paired(time, name) for time in found.times)]
    found.entries = [name for name in entries if _is_entry(table, name, found.times)]
    found.others += [
        name for name, key in keys.items() if _CAUSE.search(key) or _only_after(table, name, found)
    ]
    # Beside `stop`, `stop_liver` is the time to something else.
    for names in (found.times, found.events):
        variants = [
            name
            for name in names
            if any(keys[name].startswith(f"{keys[n]}_") for n in names if keys[n] in ("stop", "dead"))
        ]
        found.others += variants
        names[:] = [name for name in names if name not in variants]
    return found


def _only_after(table: FoundTable, name: str, found: FollowUp) -> bool:
    """Whether a column is filled in for just the patients with one status, as a cause of death is."""
    assert table.sheet is not None
    if not found.events or name in found.columns:
        return False
    filled = table.sheet.text(name).astype(bool)
    if not FEWEST_NUMBERED <= filled.sum() <= len(filled) - FEWEST_NUMBERED:
        return False
    statuses = (table.sheet.text(event) for event in found.events)
    return any(((status == status[filled][0]) == filled).mean() > 0.99 for status in statuses)


def is_row_number(table: FoundTable, name: str) -> bool:
    """By its name, or by counting the rows. A file's order often follows the outcome."""
    if _ROW_NUMBER.fullmatch(column_key(name)):
        return True
    values = _numbers(table, name)
    return len(values) >= FEWEST_NUMBERED and bool((np.diff(values) == 1).all())


def row_kinds(table: FoundTable) -> list[str]:
    """Where patients have several rows, the columns of a few values that tell a patient's rows apart."""
    if table.sheet is None or table.id_column is None:
        return []
    ids = table.sheet.text(table.id_column)
    if len(set(ids)) > 0.75 * len(ids):
        return []
    return [
        name
        for name in table.columns
        if len(table.values(name)) <= MOST_CODES
        and (kinds := table.sheet.text(name)).astype(bool).all()
        and len(set(zip(ids, kinds, strict=True))) == len(ids)
    ]
