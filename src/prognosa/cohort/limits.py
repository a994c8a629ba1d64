"""The largest inputs that are read. docs/reference/formats.md lists them."""

from collections.abc import Iterator
from contextlib import contextmanager

from prognosa.support.errors import InputError

ROWS = 2_000_000
COLUMNS = 1_000_000
TABLE_CELLS = 50_000_000
MATRIX_CELLS = 1_000_000_000
LINE_CHARACTERS = 32 * 2**20
UNPACKED_BYTES = 4 * 2**30
WORKBOOK_BYTES = 2**30
SETTINGS_BYTES = 4 * 2**20
ARCHIVE_BYTES = 32 * 2**30
ARCHIVE_FILES = 100_000
# Real downloads shrink 3 to 30 times; only a made-up archive shrinks this much.
ARCHIVE_GROWTH = 200


def refuse_above(source: object, found: int, limit: int, what: str, fix: str) -> None:
    if found > limit:
        raise InputError(f"{source} has more than {limit:,} {what}, which is the limit. {fix}")


@contextmanager
def within_memory(source: object) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise InputError(f"{source} does not fit in this computer's memory. Keep less of it.") from None


def check_shape(source: object, rows: int, columns: int, *, matrix: bool = False) -> None:
    refuse_above(source, rows, ROWS, "rows", "Keep the patients that the study needs.")
    refuse_above(source, columns, COLUMNS, "columns", "Keep the columns that the study needs.")
    if matrix:
        refuse_above(source, rows * columns, MATRIX_CELLS, "values", "Keep fewer genes or patients.")
    else:
        fix = 'Keep fewer columns or, if all are numbers, set kind = "expression".'
        refuse_above(source, rows * columns, TABLE_CELLS, "cells", fix)


def check_unpacked(source: object, size: int) -> None:
    refuse_above(source, size, UNPACKED_BYTES, "bytes when unpacked", "Keep only what the study needs.")
