"""What a cohort.toml says.

Each key's rule is a function that words its own fix. pydantic would call the same functions, replace only
the loop in `read_section`, and add 23 ms of CPU time to `check` and 10 ms to `predict` (3% and 1%).
"""
# ruff: noqa: RUF009

from __future__ import annotations

import math
import re
import tomllib
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, replace
from itertools import combinations
from pathlib import Path
from typing import Any, TypeVar

from prognosa.cohort import limits
from prognosa.cohort.findings import Findings
from prognosa.cohort.modality import ColumnInfo
from prognosa.cohort.prerequisites import resolve_prerequisites
from prognosa.cohort.tables.cells import cell_text, column_key, tidy, value_key
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.wording import counted

KINDS = ("table", "expression", "text", "ct", "histology")
MONTHS_IN = {"days": 12 / 365.25, "weeks": 7 * 12 / 365.25, "months": 1.0, "years": 12.0}
LONGEST_MONTHS = 1500
BURDEN_WEIGHTS = {"cost": 0.25, "turnaround": 0.25, "invasiveness": 0.35, "infrastructure": 0.15}
LEAST_BURDEN = 0.04
Section = TypeVar("Section")
Where = tuple[tuple[str, tuple[str, ...]], ...]


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | Path) or not str(value).strip():
        raise ValueError("Give some text, in quotation marks.")
    return str(value).strip()


def _name(value: object) -> str:
    return unicodedata.normalize("NFC", _text(value))


def _several(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _names(value: object) -> tuple[str, ...]:
    return tuple(map(_name, _several(value)))


def _codes(value: object) -> tuple[str, ...]:
    codes = tuple(tidy(cell_text(code)) for code in _several(value))
    if not codes or "" in codes or isinstance(value, dict):
        raise ValueError(
            'Give a value as it is written in the column, such as 1 or "Dead", or a list of them.'
        )
    return codes


def _codes_or_blank(value: object) -> tuple[str, ...]:
    return tuple(code for each in _several(value) or [[]] for code in ([""] if each == "" else _codes(each)))


def _codes_or_none(value: object) -> tuple[str, ...]:
    return _codes(value) if _several(value) else ()


def _where(value: object) -> Where:
    if not isinstance(value, Mapping) or not value:
        raise ValueError('Give columns and the values to keep, such as { etype = 2, arm = ["A", "B"] }.')
    return tuple((_name(column), _codes(codes)) for column, codes in value.items())


def _flag(value: object) -> bool:
    if value_key(str(value)) not in ("0", "1"):
        raise ValueError("Give true or false.")
    return value_key(str(value)) == "1"


def _number(least: float, most: float = math.inf) -> Callable[[object], float]:
    def read(value: object) -> float:
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not (least <= number <= most and math.isfinite(number)):
            raise ValueError(
                f"Give a number from {least:g} " + (f"to {most:g}." if most < math.inf else "up.")
            )
        return number

    return read


def _duration(value: object) -> tuple[float, str | None]:
    """An amount, with its unit if one is written."""
    amount, _, word = tidy(str(value)).lower().partition(" ")
    unit = next((unit for unit in MONTHS_IN if word in (unit, unit[:-1])), None)
    with suppress(ValueError):
        if unit or not word:
            return _number(0.01)(amount), unit
    raise ValueError('Give a number of months from 0.01 up, or a time such as "5 years".')


def _choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = tidy(str(value)).lower()
        if word not in choices:
            raise ValueError(suggestion(word, choices))
        return word

    return read


def _scores(value: object) -> dict[str, float]:
    if not isinstance(value, Mapping) or set(value) != set(BURDEN_WEIGHTS):
        raise ValueError(f"Give a number for each of {listing(BURDEN_WEIGHTS)}.")
    return {name: _number(0, 10)(score) for name, score in value.items()}


def _burden(value: object) -> float | dict[str, float]:
    return _scores(value) if isinstance(value, Mapping) else _number(0)(value)


def _meanings(value: object) -> dict[str, str]:
    if not isinstance(value, Mapping) or not value:
        raise ValueError('Give each code its meaning, as in { 0 = "wild-type", 1 = "mutant" }.')
    return {tidy(cell_text(code)): _text(meant) for code, meant in value.items()}


def _columns_by_month(value: object) -> tuple[tuple[float, str], ...]:
    if not isinstance(value, Mapping) or not value or any(isinstance(own, Mapping) for own in value.values()):
        raise ValueError('Give each month its column, as in { 60 = "predict_5y", "1.5" = "six_weeks" }.')
    return tuple(sorted((_number(0.01)(month), _name(column)) for month, column in value.items()))


def _key(read: Callable[[Any], object], default: object = MISSING, about: str = "") -> Any:
    return field(default=default, metadata={"read": read, "about": about})


@dataclass(frozen=True, kw_only=True)
class FileSpec:
    file: str = _key(_text, about="the table's path")
    sheet: str | None = _key(_name, None)
    id: str | None = _key(_name, None)
    decimal: str | None = _key(_choice(".", ","), None)
    where: Where = _key(_where, ())


@dataclass(frozen=True, kw_only=True)
class OutcomeSpec(FileSpec):
    time: tuple[str, ...] = _key(_names, ())
    unit: str | None = _key(_choice(*MONTHS_IN), None)
    start: str | None = _key(_name, None)
    end: tuple[str, ...] = _key(_names, ())
    date_order: str | None = _key(_choice("day-first", "month-first"), None)
    event: tuple[str, ...] = _key(_names, about="the column that says whether the event happened")
    event_value: tuple[str, ...] = _key(_codes, ())
    censored_value: tuple[str, ...] = _key(_codes_or_blank, ())
    competing_value: tuple[str, ...] | None = _key(_codes_or_none, None)
    any_death: str | None = _key(_name, None)
    entry: str | None = _key(_name, None)
    censor_at: tuple[float, str | None] | None = _key(_duration, None)
    strata: str | None = _key(_name, None)
    endpoint: str | None = _key(_name, None)
    disease_specific: bool | None = _key(_flag, None)

    def __post_init__(self) -> None:
        if self.dated and self.any_death and not (self.event_value or self.is_end(self.any_death)):
            raise ValueError(
                f"needs {self.any_death} in end if it is a date, or else event_value to read it."
            )
        if self.dated and self.competing_value is None and not self.any_death:
            events = set(map(column_key, self.event))
            for name in self.end:
                if column_key(name) not in events and re.search("death|died", name.lower()):
                    raise ValueError(
                        f"would count {name} as censoring, which overstates the risk. Give it as any_death, "
                        "or add it to event. If it only ends follow-up, say so with competing_value = []."
                    )
        if not self.event_value and not self.dated:
            raise ValueError(f"needs event_value: the value that means the event happened. {ADD_THE_LINE}")
        if self.time and (self.start or self.end):
            raise ValueError("gives both time and dates. Keep time and unit, or start and end.")
        if not self.time and not (self.start and self.end):
            raise ValueError("needs time and unit, or two date columns as start and end.")
        if self.time and not self.unit:
            raise ValueError(f'needs unit, to say whether {self.time[0]} is in "days", "months" or "years".')
        if not self.event or len(self.time) not in (0, 1, len(self.event)):
            raise ValueError(
                f"has {counted(len(self.time), 'time column')} for "
                f"{counted(len(self.event), 'event column')}. Give one time for all, or one for each."
            )
        for pair in combinations(("event_value", "competing_value", "censored_value"), 2):
            first, second = (set(map(value_key, getattr(self, key) or ())) for key in pair)
            if first & second:
                raise ValueError(
                    f"has {listing(first & second)} as both {' and '.join(pair)}. Keep it in one."
                )
        if self.any_death and column_key(self.any_death) in map(column_key, self.event):
            raise ValueError(
                f"has {self.any_death} as both event and any_death, so no death could compete. Remove "
                "any_death, and give the value that means a competing event as competing_value."
            )
        if len(set(map(column_key, self.columns))) < len(self.columns) and (self.entry or self.strata):
            raise ValueError("uses one column twice. Entry and strata each need a column of their own.")
        amount, stated = self.censor_at or (0, "months")
        if not stated and (amount >= 365 or (self.unit == "years" and amount < 12)):
            raise ValueError(
                f"has censor_at = {amount:g}, and a bare number is in months whatever the unit of time. "
                f'Write "{amount:g} {"days" if amount >= 365 else "years"}", or "{amount:g} months".'
            )

    @property
    def last_month(self) -> float | None:
        """Where `censor_at` cuts follow-up. Whole years in days, as 1,825 or 1,826, end on the year."""
        if self.censor_at is None:
            return None
        amount, unit = self.censor_at
        months = amount * MONTHS_IN[unit or "months"]
        years = round(amount / 365.25)
        return (
            12.0 * years
            if unit == "days" and years and 365 * years <= amount <= 365.25 * years + 1
            else months
        )

    def is_end(self, column: str) -> bool:
        """An event column that is also a date of `end` marks the event by being filled in."""
        return column_key(column) in map(column_key, self.end)

    @property
    def dated(self) -> bool:
        return bool(self.event) and all(map(self.is_end, self.event))

    @property
    def competes(self) -> bool:
        return bool(self.any_death or self.competing_value)

    @property
    def columns(self) -> list[str]:
        statuses = [name for name in (*self.event, self.any_death) if name and not self.is_end(name)]
        names = (*self.time, self.start, *self.end, self.entry, *statuses, self.strata)
        return [name for name in names if name]


@dataclass(frozen=True, kw_only=True)
class LabelSpec(FileSpec):
    column: str = _key(_name, about="the column that holds the class")


@dataclass(frozen=True, kw_only=True)
class ComparatorSpec(FileSpec):
    name: str = _key(_name, about="what results will call it")
    risk: str | None = _key(_name, None)
    survival: tuple[tuple[float, str], ...] = _key(_columns_by_month, ())

    def __post_init__(self) -> None:
        if not self.columns:
            raise ValueError(
                'needs risk, a column in which higher is worse, or survival = { 60 = "column" }.'
            )

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.risk, *(column for _, column in self.survival)) if name]


@dataclass(frozen=True, kw_only=True)
class ModalitySpec(FileSpec):
    name: str = _key(_name, about="what results will call it")
    kind: str = _key(_choice(*KINDS), "table")
    columns: tuple[str, ...] | None = _key(_names, None)
    exclude: tuple[str, ...] = _key(_names, ())
    allow: tuple[str, ...] = _key(_names, ())
    categorical: tuple[str, ...] = _key(_names, ())
    burden: float | dict[str, float] | None = _key(_burden, None)
    requires: tuple[str, ...] | None = _key(_names, None)
    genes: str | None = _key(_choice("rows", "columns"), None)
    layer: str | None = _key(_name, None)
    gene_sets: str | None = _key(_text, None)
    min_coverage: float = _key(_number(0, 1), 0.9)
    segmenter: str | None = _key(_text, None)
    encoder: str | None = _key(_text, None)
    microns_per_pixel: float | None = _key(_number(0.01, 100), None)
    normalise_stains: bool = _key(_flag, False)


@dataclass(frozen=True, kw_only=True)
class ColumnSpec(ColumnInfo):
    label: str | None = _key(_name, None)
    unit: str | None = _key(_name, None)
    codes: dict[str, str] = field(default_factory=dict, metadata={"read": _meanings})


@dataclass(frozen=True, kw_only=True)
class CohortSpec:
    id: str = _key(_name, "patient_id")
    name: str | None = _key(_name, None)
    description: str = _key(_name, "")
    simulated: bool = _key(_flag, False)
    distinct_patients: bool = _key(_flag, False)
    burden_weights: dict[str, float] | None = _key(_scores, None)
    outcome: OutcomeSpec | None = None
    secondary_outcome: tuple[OutcomeSpec, ...] = ()
    comparator: tuple[ComparatorSpec, ...] = ()
    label: LabelSpec | None = None
    modality: tuple[ModalitySpec, ...] = ()
    column: dict[str, ColumnSpec] = field(default_factory=dict)


ADD_THE_LINE = "Add the line, or complete the one marked FILL IN and remove its #."


def read_section(kind: type[Section], given: object, where: str) -> Section:
    """One table of settings, with every fault in it reported together."""
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a section with one key = value on each line.")
    known = {entry.name: entry for entry in fields(kind)}  # type: ignore[arg-type]
    values, problems = {}, []
    written = {column_key(key): value for key, value in given.items() if value is not None}
    for key, value in written.items():
        if key not in known:
            problems.append(f'{where} has an unknown key "{key}". {suggestion(key, known)}')
            continue
        try:
            values[key] = known[key].metadata["read"](value)
        except ValueError as error:
            problems.append(f"{where} has {key} = {value!r}. {error}")
    for key, entry in known.items():
        if entry.default is MISSING and entry.default_factory is MISSING and key not in written:
            problems.append(f"{where} needs {key}: {entry.metadata['about']}. {ADD_THE_LINE}")
    if problems:
        raise InputError(*problems)
    try:
        return kind(**values)
    except ValueError as error:
        raise InputError(f"{where} {error}") from None


def _derive_burdens(spec: CohortSpec, where: str) -> tuple[ModalitySpec, ...]:
    """SAGEAgent's burden: the weighted score over 10, at least 0.04, scaled so that all sum to 1."""
    scores = [modality.burden for modality in spec.modality if isinstance(modality.burden, dict)]
    if not scores:
        return spec.modality
    if len(scores) < len(spec.modality):
        raise InputError(
            f"{where} scores the burden of only some modalities. Score all, or give each a number."
        )
    weights = spec.burden_weights or BURDEN_WEIGHTS
    total = 10 * sum(weights.values())
    if not total:
        raise InputError(f"{where} has burden_weights that are all 0. Give at least one a weight.")
    raw = [max(sum(weights[key] * score[key] for key in weights) / total, LEAST_BURDEN) for score in scores]
    return tuple(replace(m, burden=burden / sum(raw)) for m, burden in zip(spec.modality, raw, strict=True))


def parse_spec(settings: Mapping[str, Any], source: str, findings: Findings, *, outcomes: bool) -> CohortSpec:
    """The sections that are sound. Faults in the others go to `findings`."""
    top = {column_key(key): value for key, value in settings.items()}
    listed = _several(top.pop("modality", []))
    sections: dict[str, Any] = {}
    declared = top.get("outcome") is not None
    for key, kind in (("outcome", OutcomeSpec), ("label", LabelSpec)):
        if (given := top.pop(key, None)) is not None:
            with (findings if outcomes else Findings()).gathering():
                sections[key] = read_section(kind, given, f"{source}: [{key}]")
    for key, section in (("secondary_outcome", OutcomeSpec), ("comparator", ComparatorSpec)):
        for number, given in enumerate(_several(top.pop(key, [])), 1):
            with (findings if outcomes else Findings()).gathering():
                read: object = read_section(section, given, f"{source}: [[{key}]] number {number}")
                if not declared:
                    raise InputError(f"{source}: a [[{key}]] needs an [outcome], and there is none.")
                if (outcome := sections.get("outcome")) is None:
                    continue
                if column_key(own := getattr(read, "strata", None) or "") not in (
                    "",
                    column_key(outcome.strata or ""),
                ):
                    raise InputError(
                        f'{source}: [[{key}]] number {number} has strata = "{own}", but shares the strata '
                        "of [outcome]. Give it there."
                    )
                sections[key] = (*sections.get(key, ()), read)
    described = top.pop("column", None) or {}
    if not isinstance(described, Mapping):
        findings.problems.append(f"{source} has column without a name. Write it as [column.weight].")
    for name, given in described.items() if isinstance(described, Mapping) else ():
        with findings.gathering():
            column = read_section(ColumnSpec, given, f"{source}: [column.{name}]")
            sections.setdefault("column", {})[_name(name)] = column
    modalities: dict[str, ModalitySpec] = {}
    for number, given in enumerate(listed, 1):
        with findings.gathering():
            modality = read_section(ModalitySpec, given, f"{source}: [[modality]] number {number}")
            if modalities.setdefault(modality.name, modality) is not modality:
                raise InputError(f'{source} has two modalities named "{modality.name}". Rename one.')
    if not listed:
        findings.problems.append(f"{source} has no [[modality]]. Add one, with a name and a file.")
    spec = CohortSpec()
    with findings.gathering():
        spec = read_section(CohortSpec, top, source)
    spec = replace(spec, modality=tuple(modalities.values()), **sections)
    with findings.gathering():
        spec = replace(spec, modality=_derive_burdens(spec, source))
    if len(modalities) == len(listed):
        # Patients to predict need no order of tests, and may lack the modality that another requires.
        with (findings if outcomes else Findings()).gathering():
            graph = resolve_prerequisites({name: m.requires for name, m in modalities.items()}, source)
            spec = replace(spec, modality=tuple(replace(m, requires=graph[m.name]) for m in spec.modality))
    return spec


def read_settings(path: Path) -> dict[str, Any]:
    limits.refuse_above(
        path, path.stat().st_size, limits.SETTINGS_BYTES, "bytes", "Check that it is a cohort.toml."
    )
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not text in the UTF-8 encoding. Give a cohort.toml saved as UTF-8."
        ) from None
    lines = text.replace("\N{NO-BREAK SPACE}", " ").split("\n")
    try:
        return tomllib.loads("\n".join("" if line.startswith("```") else line for line in lines))
    except (ValueError, RecursionError) as error:
        number = str(error).rpartition("at line ")[2].partition(",")[0]
        line = f": {lines[int(number) - 1].strip()[:80]}" if number.isdigit() else ""
        raise InputError(
            f"{path} is not a valid cohort.toml. {error}{line}\n"
            '  Put text in straight quotation marks ("), and write paths with forward slashes.'
        ) from None
