"""Writing results so that a failure leaves nothing behind, and a success loses nothing of the user's.

An output is made in a scratch folder, and then moved into place. It replaces the earlier output of its kind
whole. A file in its way that Prognosa did not write, or that has changed since, is refused unless forced.
"""

from __future__ import annotations

import csv
import filecmp
import glob
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from prognosa.support.errors import InputError, listing
from prognosa.support.layouts import OutputLayout
from prognosa.support.notes import Note, Phrase
from prognosa.support.ownership import Entry, Record, file_digest, is_intact_state, read_record, write_record
from prognosa.support.scratch import clear_abandoned, enclosing_scratch, scratch_folder

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NOT_CSV = re.compile(
    r"\.(docx?|odt|rtf|pages|pdf|tex|md|rmd|qmd|ipynb|epub|html?|xml|pptx?|odp|xls[xm]?|ods|tsv|parquet|json"
    r"|sav|dta|rds|svg|png|jpe?g|tiff?|eps|zip|gz)",
    re.IGNORECASE,
)
MOVING_LOCK, MOST_WAITING_SECONDS = ".prognosa.lock", 60
FORCE = Phrase("force=True", "--force")

_inputs: ContextVar[set[Path] | None] = ContextVar("inputs", default=None)
_force: ContextVar[bool] = ContextVar("force", default=False)


@contextmanager
def protecting_inputs() -> Iterator[None]:
    """Inside the block, no output may change a file that was read as an input, even by force."""
    token = _inputs.set(set())
    try:
        yield
    finally:
        _inputs.reset(token)


def note_input(path: Path) -> None:
    if (inputs := _inputs.get()) is not None:
        inputs.add(path.resolve())


@contextmanager
def forcing(force: bool) -> Iterator[None]:
    """With `force`, output inside the block also replaces the files that would otherwise be refused."""
    token = _force.set(force or _force.get())
    try:
        yield
    finally:
        _force.reset(token)


def _is_input(path: Path) -> bool:
    return path.resolve() in (_inputs.get() or ())


def _is_state(name: str, layout: OutputLayout) -> bool:
    return any(map(PurePosixPath(name).match, layout.state_files))


def _objection(place: Path, entry: Entry | None, layout: OutputLayout, is_state: bool) -> str | None:
    """Why this file is not the output's to replace."""
    if place.is_file() and (not place.stat().st_size or (is_state and is_intact_state(place))):
        return None
    if entry is None:
        return "which Prognosa did not write or cannot recognise"
    if file_digest(place) not in entry.digests:
        return "changed since Prognosa's last run"
    return None if entry.output == layout.name else f"from another output of Prognosa's ({entry.output})"


def _displaced(
    folder: Path, layout: OutputLayout, record: Record, new: Mapping[str, Path], shown: Path
) -> list[str]:
    """The files that the output would replace or remove. Refuses if that would lose anything."""
    matching = (path for pattern in (*layout.files, *layout.state_files) for path in folder.glob(pattern))
    names = {path.relative_to(folder).as_posix() for path in matching if not path.is_dir()}
    names |= {name for name, entry in record.items() if entry.output == layout.name}
    for name in new:
        if (folder / name).is_dir():
            raise InputError(
                f"{shown / name} is a folder where a file must go. Choose another place to write."
            )
        _nearest_folder(shown / name)
        if os.path.lexists(folder / name):
            names.add(name)
    objections: dict[str, list[str]] = {}
    for name in sorted(names):
        place = folder / name
        why = None if _force.get() else _objection(place, record.get(name), layout, _is_state(name, layout))
        if name in new and (why or _is_input(place)) and place.is_file():
            if filecmp.cmp(new[name], place, shallow=False):
                continue
            if _is_input(place):
                raise InputError(
                    f"{shown / name} is an input of this command, and would be overwritten. "
                    "Choose another place to write."
                )
        if why:
            objections.setdefault(why, []).append(name)
    if objections:
        held = "; and ".join(f"{listing(names)}, {why}" for why, names in objections.items())
        where = "The current folder" if shown == Path() else shown
        raise InputError(
            Note(
                f"{where} already holds {held}. Choose another place to write, or give ",
                FORCE,
                " to discard what is there under these names.",
                kind="output_in_the_way",
            )
        )
    return [name for name in names if name in new or not _is_input(folder / name)]


def _nearest_folder(path: Path) -> Path:
    """The closest folder above `path` that exists: on its file system, moving into place is a rename."""
    anchor = next(parent for parent in path.absolute().parents if parent.exists())
    if not anchor.is_dir():
        raise InputError(f"Cannot write there: {anchor} is a file. Choose another place.")
    return anchor


def _ready(folder: Path) -> Path:
    """Where to make an output for `folder`. A killed run may have begun before that folder existed."""
    anchor = _nearest_folder(folder / "inside").resolve()
    if not os.access(anchor, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write in {anchor}: permission is denied. Choose another place.")
    for each in (anchor, *anchor.parents):
        clear_abandoned(each)
    return anchor


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """Runs that share a folder share its record. This kind of lock leaves no file behind."""
    from filelock import SoftFileLock, Timeout

    try:
        with SoftFileLock(folder / MOVING_LOCK, timeout=MOST_WAITING_SECONDS):
            yield
    except Timeout as error:
        raise InputError(
            f"Another run is writing in {folder}. If none is, delete {error.lock_file}."
        ) from None


def _move_in(staged: Path, shown: Path, layout: OutputLayout) -> None:
    folder, spare = shown.resolve(), staged / MOVING_LOCK
    new = {file.relative_to(staged).as_posix(): file for file in staged.rglob("*") if file.is_file()}
    ours = {
        name: Entry(layout.name, [file_digest(file)])
        for name, file in new.items()
        if not _is_state(name, layout)
    }
    if not folder.exists():
        write_record(staged, ours, spare)
        folder.parent.mkdir(parents=True, exist_ok=True)
        # This fails if another run has just made the folder.
        with suppress(OSError):
            staged.rename(folder)
            return
    with _one_at_a_time(folder):
        record = read_record(folder)
        displaced = _displaced(folder, layout, record, new, shown)
        # Old and new are both on record meanwhile, so a run that is killed here can simply be repeated.
        both = {
            name: Entry(layout.name, entry.digests + record[name].digests) if name in record else entry
            for name, entry in ours.items()
        }
        write_record(folder, record | both, spare)
        for name in displaced:
            record.pop(name, None)
            if name not in new:
                (folder / name).unlink(missing_ok=True)
                with suppress(OSError):
                    for parent in Path(name).parents[:-1]:
                        (folder / parent).rmdir()
        for name, file in new.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            file.replace(folder / name)
        write_record(folder, record | ours, spare)


def _folder(path: str | Path, layout: OutputLayout) -> Path:
    folder = Path(path)
    if not folder.is_dir():
        alone = f", or one that ends in {layout.alone[0]} for the report alone" if layout.alone else ""
        fix = f"Give the name of a folder to write{alone}."
        if folder.exists():
            raise InputError(f"{path} is a file. {fix}")
        if _NOT_CSV.fullmatch(folder.suffix) or folder.suffix.lower() in (".csv", ".txt"):
            raise InputError(f"{path} names a file, but this is not written as {folder.suffix}. {fix}")
    return folder


def _file(path: str | Path, beside: Sequence[str] = ()) -> tuple[Path, OutputLayout]:
    """A file is an output in its folder, and is known by its own name."""
    file = Path(path)
    if file.is_dir():
        raise InputError(f"{file} is a folder. Give the name of a file to write.")
    return file.parent, OutputLayout(file.name, tuple(map(glob.escape, (file.name, *beside))))


def _check(folder: Path, layout: OutputLayout) -> None:
    _ready(folder)
    _displaced(folder.resolve(), layout, read_record(folder.resolve()), {}, folder)


def check_output(path: str | Path, layout: OutputLayout) -> None:
    """Refuse now, before the long part of the work, what writing there would refuse after it."""
    if Path(path).suffix.lower() in layout.alone:
        _check(*_file(path))
    else:
        _check(_folder(path, layout), layout)


@contextmanager
def _atomic(folder: Path, layout: OutputLayout) -> Iterator[Path]:
    with scratch_folder(_ready(folder)) as staged:
        yield staged
        _move_in(staged, folder, layout)


@contextmanager
def atomic_folder(path: str | Path, layout: OutputLayout) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `path` only if the block succeeds.

    Files in `path` that are no part of this kind of output stay.
    """
    folder = _folder(path, layout)
    if enclosing_scratch(folder.resolve()) == folder.resolve():
        yield folder
        return
    with _atomic(folder, layout) as staged:
        yield staged


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    Whatever else is written in the scratch path's folder goes with it, as part of the same output.
    """
    folder, layout = _file(path)
    if enclosing_scratch(folder.resolve()):
        folder.mkdir(parents=True, exist_ok=True)
        yield Path(path)
        return
    with _atomic(folder, layout) as staged:
        yield staged / layout.name


_clear_once = cache(clear_abandoned)


@contextmanager
def working_file(path: Path) -> Iterator[Path]:
    """As `atomic_file`, for a cache or a run's progress: it is not put on record, and is always replaced."""
    _clear_once(anchor := _nearest_folder(path))
    with scratch_folder(anchor) as staged:
        yield staged / path.name
        path.parent.mkdir(parents=True, exist_ok=True)
        (staged / path.name).replace(path)


def unguarded(cell: str) -> str:
    """Without the apostrophe that our tables put before what a spreadsheet would take for a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _as_text(cell: object) -> str:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else str(cell)


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which no text can act as a spreadsheet formula. The index is not written."""
    import pyarrow
    import pyarrow.csv

    columns, plain = [], frame.shape[1] > 1
    for _, column in frame.items():
        if column.dtype.kind in "fiu":
            columns.append(pyarrow.array(column, from_pandas=True))
            continue
        positions, distinct = column.factorize()
        texts = [_as_text(cell) for cell in distinct]
        plain = plain and not re.search(r'[",\r\n]', "".join(texts))
        columns.append(
            pyarrow.array(texts, pyarrow.string()).take(pyarrow.array(positions, mask=positions < 0))
        )
    header, body = io.StringIO(), io.BytesIO()
    csv.writer(header, lineterminator="\n").writerow(map(_as_text, frame.columns))
    # Arrow is several times quicker than pandas, but quotes either all text or none.
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none" if plain else "needed")
    pyarrow.csv.write_csv(pyarrow.table(columns, list(map(str, range(len(columns))))), body, options)
    return header.getvalue() + body.getvalue().decode()


def _csv_name(path: str | Path) -> str | Path:
    if _NOT_CSV.fullmatch(Path(path).suffix):
        raise InputError(f"{path} would hold CSV, which its name does not say. End the name with .csv.")
    return path


def check_csv(path: str | Path, beside: Sequence[str] = ()) -> None:
    """As `check_output`, for a table and the files that will be written `beside` it."""
    _check(*_file(_csv_name(path), beside))


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    with atomic_file(_csv_name(path)) as scratch:
        scratch.write_text(csv_text(frame), encoding="utf-8")
