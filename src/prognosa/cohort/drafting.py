"""Drafting a cohort.toml from the files in a folder."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prognosa.cohort.follow_up import ENTRY, units_in_name
from prognosa.cohort.importing.vocabulary import is_outcome
from prognosa.cohort.reading import SETTINGS_FILE
from prognosa.cohort.recognising import (
    END,
    START,
    FollowUp,
    are_paired,
    find_follow_up,
    is_row_number,
    row_kinds,
)
from prognosa.cohort.spec import MONTHS_IN
from prognosa.cohort.surveying import FoundTable, choose_id, survey
from prognosa.cohort.tables.cells import column_key, value_key
from prognosa.support.errors import InputError, listing
from prognosa.support.output import working_file
from prognosa.support.toml import toml_line, toml_value

# Takes a question and its choices, and gives the one chosen, or None to leave the line to be filled in.
Ask = Callable[[str, Sequence[str]], str | None]

_EVENT_WORDS = re.compile(r"1:.+|dead|deceased|died")
_CENSORED_WORDS = re.compile(r"0:.+|alive|living|censored|lost.*")
_COMPETING_WORDS = re.compile(r".*(dead|died|death).*other.*")
_DISEASE_WORDS = re.compile(r"(dead|died) (of|from) (the )?(disease|cancer)")
ENTRY_QUESTION = "If patients came under observation after the start, which column says when?"
_SLIDE_ENDINGS = (".svs", ".tif", ".tiff", ".ndpi", ".mrxs", ".png", ".jpg", ".jpeg")


@dataclass
class Draft:
    """A drafted cohort.toml.

    Attributes
    ----------
    lines : list of str
        The file's lines.
    blanks : list of str
        The questions left for the user.
    skipped : list of str
        The files not used, and why.
    """

    ask: Ask
    lines: list[str] = field(default_factory=list)
    blanks: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    selections: dict[str, str] = field(default_factory=dict)

    def add(self, key: str, value: object, comment: str = "") -> None:
        self.lines.append(toml_line(key, value) + (f"   # {comment}" if comment else ""))

    def leave(self, key: str, question: str, hint: str = "") -> None:
        self.lines.append(f"# {key} =    # FILL IN. {question}{hint}")
        self.blanks.append(f"{key}: {question}")

    def select(self, table: FoundTable) -> None:
        """A table with a row for each endpoint needs a `where`, the same in each of its sections."""
        source = f"{table.file} {table.sheet_name}"
        if source not in self.selections and (kinds := row_kinds(table)):
            choices = [
                f"{{ {toml_value(name)} = {toml_value(_code(value))} }}"
                for name in kinds
                for value in sorted(table.values(name))
            ]
            question = f"Patients have several rows in {table.file}. Which are to be used?"
            if answer := self.ask(question, choices):
                self.lines.append(f"where = {answer}")
            else:
                self.leave("where", question, f" One of: {listing(choices, most=12)}")
            self.selections[source] = self.lines[-1]
        elif source in self.selections:
            self.lines.append(self.selections[source])

    def settle(self, key: str, sure: Sequence[str], question: str, choices: Sequence[str]) -> str | None:
        """Write the only `sure` answer, or else ask, or else leave the line to be filled in."""
        answer = sure[0] if len(sure) == 1 else self.ask(question, choices)
        if answer is None:
            self.leave(key, question, f" One of: {listing(choices, most=12)}")
        else:
            self.add(key, _code(answer) if key.endswith("_value") else answer)
        return answer

    def section(self, heading: str, table: FoundTable, id_column: str) -> None:
        self.lines += ["", heading]
        self.add("file", table.file)
        if table.sheet_name:
            self.add("sheet", table.sheet_name)
        if table.id_column and column_key(table.id_column) != column_key(id_column):
            self.add("id", table.id_column)
        if table.kind == "table" and not table.only_reports:
            self.select(table)


def _code(answer: str) -> int | str:
    return int(answer) if re.fullmatch(r"[1-9]?\d", answer) else answer


def _draft_dates(draft: Draft, found: FollowUp) -> None:
    dates = found.dates
    entries = [name for name in dates if ENTRY.search(column_key(name))]
    starts = [name for name in dates if START.search(column_key(name))]
    ends = [name for name in dates if name not in (*starts, *entries) and END.search(column_key(name))]
    start = draft.settle("start", starts, "Which date does follow-up start on?", dates)
    visits = [name for name in ends if name not in found.deaths]
    if len(found.deaths) == 1 and (len(visits) == 1 or found.dated_deaths):
        question = "Which date were the living last seen on?"
        choices = [name for name in dates if name not in (start, *found.deaths)]
        if visit := visits[0] if len(visits) == 1 else draft.ask(question, choices):
            draft.add("end", [*found.deaths, visit], "the first that is filled in")
        else:
            draft.leave("end", question, f" List it after {found.deaths[0]}. One of: {listing(choices)}")
    else:
        draft.settle("end", ends, "Which date does follow-up end on?", dates)
    if later := [name for name in entries if name != start]:
        draft.settle("entry", later if start else [], ENTRY_QUESTION, later)


def _draft_times(draft: Draft, found: FollowUp) -> str | None:
    times = found.times
    time = draft.settle("time", times, "Which column is the time to the event or to last contact?", times)
    units = {unit for name in ([time] if time else times) for unit in units_in_name(name) or [""]}
    draft.settle("unit", [] if "" in units else list(units), "What unit is the time in?", list(MONTHS_IN))
    if found.entries:
        draft.settle("entry", found.entries, ENTRY_QUESTION, found.entries)
    return time


def _draft_outcome(draft: Draft, table: FoundTable, found: FollowUp, id_column: str) -> None:
    draft.section("[outcome]", table, id_column)
    time, events = None, found.events
    if found.times and events:
        time = _draft_times(draft, found)
    else:
        _draft_dates(draft, found)
    if found.dated_deaths:
        draft.add("event", found.deaths[0], "it happened if this date is filled in")
        return
    # A plain `status` goes with a time that has no event of its own.
    matching = [name for name in events if time and are_paired(time, name)]
    unclaimed = [
        name for name in events if time and not any(are_paired(other, name) for other in found.times)
    ]
    event = draft.settle(
        "event", matching or unclaimed or events, "Which column says whether the event happened?", events
    )
    _draft_codes(
        draft, event, table.values(event) if event else sum(map(table.values, events), Counter[str]())
    )


def _draft_codes(draft: Draft, event: str | None, values: Counter[str]) -> None:
    """Only words settle these: 1 means the event in some studies and censored in others."""

    def worded(*patterns: re.Pattern[str]) -> list[str]:
        return [value for value in sorted(values) if any(p.fullmatch(value_key(value)) for p in patterns)]

    censored = worded(_CENSORED_WORDS)
    competing = [value for value in worded(_COMPETING_WORDS) if value not in censored]
    words = [value for value in worded(_EVENT_WORDS, _DISEASE_WORDS) if value not in competing]
    clear = event is not None and len(words) == 1 and set(values) == {*words, *censored, *competing}
    tally = listing(f"{count:,} have {value}" for value, count in sorted(values.items()))
    question = (
        f"Which value of {event} means that the event happened? {tally}."
        if event
        else "Which value means that the event happened?"
    )
    chosen = draft.settle("event_value", words if clear else [], question, sorted(values))
    if len(values) <= 2:
        return
    if clear:
        for key, codes in (("competing_value", competing), ("censored_value", censored)):
            if codes:
                draft.add(key, codes)
        return
    rest = sorted(set(values) - {chosen})
    question = "Which value rules the event out, as another death does? Write [] if none."
    rest = sorted(set(rest) - {draft.settle("competing_value", [], question, rest)})
    draft.settle("censored_value", rest, "Which values mean that follow-up ended without any event?", rest)


def _label_column(table: FoundTable) -> str | None:
    """A column called label, or a subtype or class that has a file to itself."""
    names = (
        ("label", "subtype", "class")
        if len(table.columns) == 1 or "label" in table.file.lower()
        else ("label",)
    )
    return next((name for name in table.columns if table.sheet and column_key(name) in names), None)


def _names(tables: Sequence[FoundTable], first_report: int) -> Iterator[str]:
    """A lone table of reports is not named for its file, so that new patients' gets the same name."""
    used: Counter[str] = Counter()
    for at, table in enumerate(tables):
        name = column_key(table.sheet_name or Path(table.file).name.partition(".")[0]) or "table"
        name = table.kind if name == "manifest" else name
        name = "report" if at == first_report == len(tables) - 1 else name
        used[name] += 1
        yield name + (f"_{used[name]}" if used[name] > 1 else "")


def _is_for_outcomes(table: FoundTable) -> bool:
    return bool(re.search("outcome|surviv|follow|label", f"{table.file} {table.sheet_name}", re.IGNORECASE))


def _is_later(table: FoundTable, column: str) -> bool:
    """A response with many values is a gene signature's score, not a response to treatment."""
    return is_row_number(table, column) or (
        is_outcome(column) and not ("respon" in column.lower() and len(table.values(column)) > 10)
    )


def _draft_modality(
    draft: Draft, table: FoundTable, name: str, id_column: str, gene_sets: list[str], taken: list[str]
) -> None:
    draft.section("[[modality]]", table, id_column)
    if table.kind == "images":
        slides = any(image.lower().endswith(_SLIDE_ENDINGS) for image in table.values("image"))
        kind = "histology" if slides else "ct"
        draft.add("name", name.replace("images", kind))
        draft.add("kind", kind)
        return
    draft.add("name", name)
    if table.kind == "expression":
        draft.add("kind", "expression")
        if len(gene_sets) == 1:
            draft.add("gene_sets", gene_sets[0])
    elif later := [column for column in table.columns if column in taken or _is_later(table, column)]:
        draft.lines.append(
            "# These look like outcomes or row numbers. Add anything else known only after follow-up began."
        )
        draft.add("exclude", list(dict.fromkeys([*later, *table.reports])))
    elif table.reports:
        draft.add("exclude", table.reports, "read as reports, below")


def _draft_reports(draft: Draft, table: FoundTable, name: str, id_column: str) -> None:
    draft.section("[[modality]]", table, id_column)
    draft.add("name", name)
    draft.add("kind", "text")
    if list(map(column_key, table.reports)) not in (["text"], ["file"]):
        draft.add("columns", table.reports, "leave out anything written after follow-up began")


def draft_cohort(folder: str | Path, ask: Ask = lambda question, choices: None) -> Draft:
    """Write a cohort.toml for the tables in a folder, as `prognosa init` does.

    Parameters
    ----------
    folder
        It holds the study's tables, and no cohort.toml yet.
    ask
        Called with a question and its choices where the files do not settle something. If it returns
        None, a line is left to fill in.

    Returns
    -------
    Draft

    Examples
    --------
    >>> import tempfile, prognosa
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     (prognosa.simulate(50).write(folder) / "cohort.toml").unlink()
    ...     'time = "os_months"' in prognosa.draft_cohort(folder).lines
    True
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Give the folder that holds the study's tables.")
    if (folder / SETTINGS_FILE).exists():
        raise InputError(
            f"{folder / SETTINGS_FILE} already exists. Edit it, or remove it to draft a new one."
        )
    draft = Draft(ask, ["# Drafted by prognosa init. Read it through, then run: prognosa check ."])
    tables = survey(folder, draft.skipped)
    if not tables:
        raise InputError(
            f"{folder} holds no table of patients in CSV, TSV, a workbook, Parquet, AnnData, or a file of "
            "SPSS, Stata, SAS or R.",
            *draft.skipped,
        )
    id_column = choose_id(tables)
    draft.add("id", id_column, "the column that joins the files")
    candidates = {index: find_follow_up(table) for index, table in enumerate(tables)}
    complete = [index for index, found in candidates.items() if found.complete]
    outcome = min(complete, key=lambda at: (not candidates[at].events, len(tables[at].columns)), default=None)
    taken: dict[int, list[str]] = {}
    if outcome is None:
        draft.lines += ["", "# No follow-up was recognised. To train, fill this in.", "# [outcome]"]
        draft.lines += [f"# {key} =" for key in ("file", "time", "unit", "event", "event_value")]
    else:
        _draft_outcome(draft, tables[outcome], candidates[outcome], id_column)
        taken[outcome] = candidates[outcome].columns
    labelled = [(index, column) for index, table in enumerate(tables) if (column := _label_column(table))]
    for index, column in sorted(labelled, key=lambda found: len(tables[found[0]].columns))[:1]:
        draft.section("[label]", tables[index], id_column)
        draft.add("column", column)
        taken.setdefault(index, []).append(column)

    def has_features(index: int) -> bool:
        table = tables[index]
        if table.only_reports:
            return False
        if index not in taken or table.kind == "images":
            return True
        spoken_for = {*taken[index], *table.reports}
        rest = [name for name in table.columns if name not in spoken_for and not _is_later(table, name)]
        return bool(rest) and (not _is_for_outcomes(table) or len(tables) == 1)

    used = sorted(filter(has_features, range(len(tables))), key=lambda index: tables[index].order)
    gene_sets = sorted(path.name for path in folder.iterdir() if path.suffix.lower() == ".gmt")
    draft.lines += [
        "",
        "# Modalities go in the order in which a patient gets them. The first is the baseline to beat.",
    ]
    written = [table for table in tables if table.reports and not _is_for_outcomes(table)]
    names = _names([*(tables[index] for index in used), *written], len(used))
    for index, name in zip(used, names, strict=False):
        own = candidates[index]
        _draft_modality(draft, tables[index], name, id_column, gene_sets, taken.get(index, own.entries))
        if own.entries and outcome is not None and not candidates[outcome].entries:
            draft.blanks.append(
                f"entry: {own.entries[0]} in {tables[index].file} looks like delayed entry. If it is, "
                f"copy it to {tables[outcome].file} and name it as entry."
            )
            draft.lines.append(f"# FILL IN. {draft.blanks[-1]}")
    for table, name in zip(written, names, strict=True):
        _draft_reports(draft, table, name, id_column)
    with working_file(folder / SETTINGS_FILE) as scratch:
        scratch.write_text("\n".join(draft.lines) + "\n", encoding="utf-8")
    return draft
