"""One modality's values in a request. Each patient's are cleaned alone, so that others cannot change them."""

from typing import Any

import numpy as np

from prognosa.cohort.kinds import kind_of
from prognosa.cohort.records import Records
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.none import is_none
from prognosa.cohort.tables.numbers import parse_number
from prognosa.features.categories import same_value
from prognosa.features.preprocessor import Preprocessor
from prognosa.support.errors import InputError, listing
from prognosa.web import limits
from prognosa.web.refusal import FieldError

LARGEST = float(np.finfo(np.float32).max)
LONGEST_TEXT = 200
_NUMERIC, _TEXT = {float, int, type(None)}, {str, type(None)}


class Fields:
    def __init__(self, preprocessor: Preprocessor) -> None:
        self.preprocessor = preprocessor
        is_report = kind_of(preprocessor.kind).entry == "text"
        self.longest = limits.REPORT_CHARACTERS if is_report else LONGEST_TEXT
        self.known = frozenset((*preprocessor.columns, *preprocessor.constant))
        self._by_key = {column_key(name): name for name in (*preprocessor.constant, *preprocessor.columns)}
        self._is_binary = dict(
            zip(preprocessor.numbers.columns, preprocessor.numbers.binary.tolist(), strict=True)
        )

    def _names_a_code(self, column: str, text: str) -> bool:
        about = self.preprocessor.described.get(column)
        return about is not None and any(
            same_value("", text.strip(), meant) for meant in about.codes.values()
        )

    def _value(self, column: str, value: Any) -> Any:
        if isinstance(value, str):
            if len(value) > self.longest:
                raise InputError(f"the text is longer than {self.longest:,} characters. Give only the value.")
            if column not in self._is_binary or is_none(value) or self._names_a_code(column, value):
                return value
            if (number := parse_number(value)) is None:
                raise InputError(
                    f'"{value}" is not a number. Write it like 12.5, without a unit, or leave it blank.'
                )
            value = number
        elif isinstance(value, list | dict):
            raise InputError("give a number, text or null, not a list or an object.")
        elif isinstance(value, bool) and not self._is_binary.get(column, True):
            raise InputError(f"{str(value).lower()} is not a number. Give a number, or null.")
        if value is not None and abs(value) > LARGEST:
            raise InputError("the number is too large. Correct it, or leave it blank.")
        return value

    def are_plain(self, records: Records) -> bool:
        """Whether `clean` would change none of these. It judges them together, which is quicker.

        Only a number that is too large goes unseen, and building the table refuses that.
        """
        if not self.known.issuperset(records.columns):
            return False
        for column, values in () if records.types <= _NUMERIC else records.by_column():
            types = set(map(type, values))
            is_text = types <= _TEXT and column not in self._is_binary
            if not (
                types <= _NUMERIC
                or (is_text and max(map(len, filter(None, values)), default=0) <= self.longest)
            ):
                return False
        return True

    def clean(
        self,
        record: dict[str, Any],
        path: tuple[str | int, ...],
        problems: list[FieldError],
        unused: dict[str, None],
    ) -> dict[str, Any]:
        """The record under the model's column names, with numbers read. Adds to `problems` and `unused`."""
        name = self.preprocessor.name
        cleaned, earlier = {}, len(problems)
        for given, value in record.items():
            column = given if given in self.known else self._by_key.get(column_key(given))
            try:
                if column is None:
                    unused[given[:LONGEST_TEXT]] = None
                elif column in cleaned:
                    raise InputError(f'"{column}" is given twice, in two spellings. Keep one.')
                else:
                    cleaned[column] = self._value(column, value)
            except InputError as error:
                problems.append(
                    FieldError((*path, given), f"{name}, {given}: {error}", {"problem": str(error)})
                )
        if not cleaned and len(problems) == earlier:
            problems.append(
                FieldError(
                    path, f"{name} has none of the model's columns: {listing(self.preprocessor.columns)}."
                )
            )
        return cleaned
