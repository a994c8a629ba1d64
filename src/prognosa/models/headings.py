"""Matching new patients' headings, units and codes to those that a model learned.

A column that the model lacks is imputed. That is wrong if it is there under another name, so this is refused.
"""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.columns import table_of
from prognosa.cohort.descriptions import unit_of
from prognosa.cohort.kinds import kind_of
from prognosa.cohort.modality import ColumnInfo, Modality, Table
from prognosa.cohort.tables.amounts import read_amounts
from prognosa.cohort.tables.cells import column_key, objects, value_key
from prognosa.cohort.tables.none import NONE_ADVICE, none_rows
from prognosa.cohort.units import split_unit, unit_key
from prognosa.features.categories import count_texts, distinct_texts
from prognosa.features.numbers import column_quantiles
from prognosa.features.preprocessor import Preprocessor, column_positions
from prognosa.features.synonyms import meaning
from prognosa.support.errors import InputError
from prognosa.support.notes import Note, Phrase

MOST_COMPARED = 20_000
# In a wider table, some unused column resembles any absent one by chance.
MOST_COMPARED_BY_VALUES = 40
FEWEST_VALUES = 8
_SAME_WORDS = {"gender": "sex", "tumour": "tumor", "diameter": "size", "wt": "weight", "ln": "nodes"}
_FILLERS = {"status", "of", "at", "the", "patient", "number", "no", "n", "num", "count", "score", "type"}


def _cells(table: Table, column: str) -> np.ndarray:
    return (
        table.text[column] if column in table.text else table.numbers[:, table.number_columns.index(column)]
    )


def _words(heading: str) -> set[str]:
    words = split_unit(heading)[0].split()
    return {_SAME_WORDS.get(word, word) for word in words if word not in _FILLERS or word == words[0]}


def _named_alike(wanted: str, given: str) -> bool:
    """
    >>> _named_alike("nodes_positive", "Positive lymph nodes"), _named_alike("KMT2C", "KMT2D")
    (True, False)
    """
    # Genes, and columns such as mut_ATR and mut_ATRX, differ by a letter and are not the same.
    symbols = [set(re.findall(r"(?<![A-Za-z])[A-Z][A-Z\d]{2,}(?![a-z])", name)) for name in (wanted, given)]
    fewer, more = sorted((_words(wanted), _words(given)), key=len)
    if all(symbols) and not (fewer <= more or (len(fewer) > 1 and wanted.isupper() and given.isupper())):
        return False
    if re.findall(r"\d+", split_unit(wanted)[0]) != re.findall(r"\d+", split_unit(given)[0]):
        return False

    def same(one: str, other: str) -> bool:
        short, long = sorted((one, other), key=len)
        close = len(short) > 4 and (
            sorted(one) == sorted(other) or difflib.SequenceMatcher(None, one, other).ratio() >= 0.85
        )
        return one == other or (len(short) > 2 and long.startswith(short)) or close

    joined = ["".join(split_unit(name)[0].split()) for name in (wanted, given)]
    return joined[0] == joined[1] or all(any(same(word, other) for other in more) for word in fewer)


def _filled_alike(trained: Preprocessor, wanted: str, cells: np.ndarray) -> bool:
    """Whether these could only be that column's values."""
    for category in trained.categories:
        if category.column == wanted and cells.dtype == object:
            counts = count_texts(cells)
            telling = [
                text
                for text in counts
                if category.level_of(text) in category.levels
                and meaning(wanted, text) not in ("yes", "no")
                and (len(text) > 2 or len(counts) > 1)
            ]
            return sum(counts[text] for text in telling) > 0.8 * counts.total()
    if cells.dtype == object or wanted not in trained.numbers.columns:
        return False
    quartiles = trained.numbers.quantiles[1:4, trained.numbers.columns.index(wanted)]
    width = quartiles[2] - quartiles[0]
    # Standardised columns all look alike.
    if len(set(cells[~np.isnan(cells)][:200].tolist())) < FEWEST_VALUES or quartiles[0] < 0:
        return False
    return bool(
        (np.abs(column_quantiles(cells[:, None], (0.25, 0.5, 0.75))[:, 0] - quartiles) < width / 4).all()
    )


def _problem(trained: Preprocessor, column: str, kind: str, *parts: str | Phrase) -> Note:
    return Note(*parts, kind=kind, modality=trained.name, column=column)


def _unit_problem(trained: Preprocessor, wanted: str, modality: Modality, given: str) -> Iterator[Note]:
    ours, theirs = unit_of(wanted, trained.described), unit_of(given, modality.described)
    if ours and theirs and unit_key(ours) != unit_key(theirs):
        yield _problem(
            trained,
            wanted,
            "other_unit",
            f"{modality.source or modality.name}, {given} is in {theirs}, but the model learned {wanted} in "
            f"{ours}. Convert it to {ours}.",
        )


def _recoded(cells: np.ndarray, ours: Mapping[str, str], theirs: Mapping[str, str]) -> np.ndarray:
    """In the model's codes, from their meanings or from other codes for the same meanings."""
    by_meaning = {meaning("", label) or value_key(label): code for code, label in ours.items()}
    if len(by_meaning) < len(ours):
        by_meaning = {value_key(label): code for code, label in ours.items()}
    labels, own = {value_key(code): label for code, label in theirs.items()}, set(map(value_key, ours))
    positions, texts = distinct_texts(cells)
    coded = []
    for text in texts:
        label = labels.get(value_key(text), text)
        if label is text and value_key(text) in own:
            coded.append(text)
        else:
            coded.append(by_meaning.get(value_key(label)) or by_meaning.get(meaning("", label) or "", label))
    return cells if coded == texts else objects([*coded, None], len(coded) + 1)[positions]


def _unused(preprocessors: Mapping[str, Preprocessor], modality: Modality) -> list[str]:
    own = [each for name, each in preprocessors.items() if name.casefold() == modality.name.casefold()]
    known = {
        column_key(column)
        for each in own or preprocessors.values()
        for column in each.columns + each.constant
    }
    return [name for name in modality.table.columns if column_key(name.rpartition(":")[2]) not in known]


class _Matcher:
    def __init__(self, preprocessors: Mapping[str, Preprocessor], cohort: Cohort) -> None:
        self.preprocessors, self.problems, self.notes = preprocessors, list[str](), list[str]()
        self.ids = cohort.ids
        self.tables = {name: m for name, m in cohort.modalities.items() if kind_of(m.kind).clinical}

    def rewrite(self, name: str, given: str, wanted: str, cells: np.ndarray, spec: ColumnInfo | None) -> None:
        modality = self.tables[name]
        columns = {column: _cells(modality.table, column) for column in modality.table.columns}
        columns = {
            wanted if key == given else key: cells if key == given else c for key, c in columns.items()
        }
        described = {key: each for key, each in modality.described.items() if key != given}
        self.tables[name] = replace(
            modality,
            table=table_of(columns, len(modality.table)),
            described=described | ({wanted: spec} if spec else {}),
        )

    def read_amounts(self, trained: Preprocessor, column: str, name: str, given: str) -> None:
        """Text where the model learned numbers may be "61 years" or ">89". Coding refuses other text."""
        modality = self.tables[name]
        where = f"{modality.source or modality.name}, {given}"
        amounts = read_amounts(cells := [cell or "" for cell in modality.table.text[given]])
        low, *_, high = trained.numbers.quantiles[:, trained.numbers.columns.index(column)]
        if low == 0 and not (amounts.values == 0).any() and none_rows(cells, amounts.values):
            raise InputError(_problem(trained, column, "none_or_zero", f"{where}: {NONE_ADVICE}"))
        if amounts.unread or not (amounts.reading() or amounts.mixed_units()):
            return
        if mixed := amounts.mixed_units():
            raise InputError(_problem(trained, column, "mixed_units", f"{where}: {mixed}"))
        caution, told = "", modality.described.get(given, ColumnInfo())
        if amounts.unit and not unit_of(column, trained.described):
            is_age = "age" in _words(column)
            if not (amounts.unit == "years" if is_age else low <= np.nanmedian(amounts.values) <= high):
                finding = (
                    f"{where} is in {amounts.unit}. The model learned {column} without a unit, from "
                    f"{low:.3g} to {high:.3g}. Give plain numbers in the unit of training."
                )
                raise InputError(_problem(trained, column, "other_unit", finding))
            caution = (
                "" if is_age else f"{column} is in {amounts.unit}, but its unit in training is not known."
            )
        self.rewrite(name, given, given, amounts.values, replace(told, unit=amounts.unit or told.unit))
        patients = self.ids[modality.rows[~np.isnan(amounts.values)]] if caution else ()
        finding = f"{where}: {amounts.reading()}." + " Its unit in training is not known." * bool(caution)
        self.notes.append(
            Note(finding, kind="read_amounts", column=column, patients=patients, caution=caution)
        )

    def check(self, trained: Preprocessor, column: str, name: str, given: str) -> None:
        if given in self.tables[name].table.text and column in trained.numbers.columns:
            self.read_amounts(trained, column, name, given)
        modality, ours = self.tables[name], trained.described.get(column)
        self.problems += _unit_problem(trained, column, modality, given)
        theirs, cells = modality.described.get(given, ColumnInfo()), _cells(modality.table, given)
        codes = ours.codes if ours else {}
        # A model that learned the words themselves needs no codes of its own.
        if theirs.codes and not codes:
            spellings = (c.spellings for c in trained.categories if c.column == column and not c.scheme)
            codes = {text: text for found in spellings for text in found if not text.isdigit()}
        if codes and (recoded := _recoded(cells, codes, theirs.codes)) is not cells:
            self.rewrite(name, given, given, recoded, ours)

    def look_for(self, trained: Preprocessor, absent: list[str], own: str | None, home: str | None) -> None:
        """Read each absent column from the same name and unit written otherwise, or refuse a look-alike.

        `own` is the table of the modality's name, and `home` the one that holds its other columns.
        """
        unused = [
            (name, given) for name, m in self.tables.items() for given in _unused(self.preprocessors, m)
        ]
        by_words = {split_unit(given)[0]: (name, given) for name, given in unused}
        by_values = len(trained.columns) + len(unused) <= MOST_COMPARED_BY_VALUES
        for column in absent:
            alike = by_words.get(split_unit(column)[0])
            if alike and alike[1] in self.tables[alike[0]].table.columns and own in (None, alike[0]):
                name, given = alike
                units = unit_of(column, trained.described), unit_of(given, self.tables[name].described)
                if all(units) or not any(units):
                    self.check(trained, column, name, given)
                    cells = _cells(self.tables[name].table, given)
                    self.rewrite(name, given, column, cells, trained.described.get(column))
                    continue
            for name, given in unused if not alike and len(absent) * len(unused) <= MOST_COMPARED else ():
                if _named_alike(column, given) or (
                    by_values
                    and name == home
                    and given in self.tables[name].table.columns
                    and _filled_alike(trained, column, _cells(self.tables[name].table, given))
                ):
                    alike = name, given
                    break
            if alike:
                modality, unit = self.tables[alike[0]], unit_of(column, trained.described)
                moved = f' in the table of "{trained.name}"' * (own not in (None, alike[0]))
                self.problems.append(
                    _problem(
                        trained,
                        column,
                        "renamed_column",
                        f"{trained.name} lacks the model's column {column}, while {alike[1]} in "
                        f"{modality.source or modality.name} goes unused. If they are the same, name it "
                        f"{column}{moved}{f', in {unit}' * bool(unit)}. If not, leave it out",
                        Phrase(f' with exclude = ["{alike[1]}"].', page="."),
                    )
                )

    def match(self, trained: Preprocessor) -> None:
        own = next((name for name in self.tables if name.casefold() == trained.name.casefold()), None)
        tables = self.tables if own is None else {own: self.tables[own]}
        found, home = np.zeros(len(trained.columns), dtype=bool), own
        for name, modality in list(tables.items()):
            headings = modality.table.columns
            places = column_positions(headings, trained.columns)
            if own is None and (places < 0).any():
                prefixed = tuple(f"{trained.name}:{column}" for column in trained.columns)
                places = np.where(places < 0, column_positions(headings, prefixed), places)
            found |= places >= 0
            home = name if (places >= 0).any() else home
            special = trained.described.keys() | modality.described.keys() | modality.table.text.keys()
            for at in np.flatnonzero(places >= 0) if special else ():
                column, given = trained.columns[at], headings[places[at]]
                if column in special or given in special:
                    self.check(trained, column, name, given)
        if not found.all():
            self.look_for(trained, [trained.columns[at] for at in np.flatnonzero(~found)], own, home)


def match_headings(preprocessors: Mapping[str, Preprocessor], cohort: Cohort, wanted: list[str]) -> Cohort:
    """The cohort with its tables' headings and codes as in training. Refuses other units and look-alikes."""
    matcher = _Matcher(preprocessors, cohort)
    for name in wanted:
        if kind_of(preprocessors[name].kind).clinical:
            matcher.match(preprocessors[name])
    if matcher.problems:
        raise InputError(*matcher.problems)
    return replace(
        cohort, modalities=cohort.modalities | matcher.tables, notes=(*cohort.notes, *matcher.notes)
    )
