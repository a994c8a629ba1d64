"""`kind = "text"`: reports, as a table with a column `text`, or `file` for .txt files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from prognosa.cohort import limits
from prognosa.cohort.columns import Part
from prognosa.cohort.kinds import Kind, Passage, Source
from prognosa.cohort.manifest import locate
from prognosa.cohort.modality import Modality, Table
from prognosa.cohort.patients import PatientRows
from prognosa.cohort.spec import ModalitySpec
from prognosa.cohort.tables.cells import column_key, is_missing
from prognosa.features.preprocessor import Preprocessor
from prognosa.modalities.text.corpus import COLUMN, Corpus, as_reports, reports_in
from prognosa.modalities.text.leaks import leaking_phrases
from prognosa.modalities.text.measurements import ADVERSE, ADVERSE_COUNT, measure
from prognosa.modalities.text.phrases import lower, spans
from prognosa.modalities.text.vocabulary import Vocabulary
from prognosa.support.errors import InputError, listing
from prognosa.support.notes import Note, private
from prognosa.support.output import note_input
from prognosa.support.toml import toml_line
from prognosa.support.wording import counted
from prognosa.survival.outcome import Outcome

LONGEST_REPORT = 1_000_000


class Text(Kind[Preprocessor]):
    entry = "text"
    extractor = Vocabulary

    def read(self, source: Source, spec: ModalitySpec, patients: Collection[str]) -> Part:
        rows = source.rows(spec)
        later = re.compile(
            "|".join(rf"\b{re.escape(words)}" for words in spec.exclude) or "(?!)", re.IGNORECASE
        )
        written: dict[str, set[str]] = defaultdict(set)
        for row, text in enumerate(_texts(rows, source, spec)):
            limits.refuse_above(
                rows.where(row), len(text), LONGEST_REPORT, "characters", "Give only the report."
            )
            if not is_missing(text := later.split(text, 1)[0].strip()):
                written[rows.ids[row]].add(unicodedata.normalize("NFC", text))
        # In alphabetical order, so that the order of the rows changes nothing.
        reports = as_reports(["\n".join(sorted(texts)) for texts in written.values()])
        table = Table((COLUMN,), (), np.empty((len(reports), 0)), {COLUMN: reports})
        return Part(rows.sheet.source, list(written), table)

    def leaks(self, modality: Modality, outcome: Outcome, spec: ModalitySpec) -> list[str]:
        allowed = {word for words in spec.allow for word in lower(words).split()}
        found = leaking_phrases(Corpus.of_modality(modality), outcome.take(modality.rows))
        if not (found := [phrase for phrase in found if allowed.isdisjoint(phrase.split())]):
            return []
        quoted = listing((f'"{phrase}"' for phrase in found), 4)
        return [
            Note(
                f"{modality.source}: the reports give the outcome away with {quoted}, which must have been "
                f'written after follow-up began. Remove the later notes or, in "{modality.name}", cut '
                'each report at the words that start them, as in exclude = ["addendum", "autopsy"]. '
                f"If it is known beforehand, set {toml_line('allow', found[:4])}.",
                kind="leak",
                modality=modality.name,
            )
        ]

    def review(self, trained: Preprocessor, modality: Modality, ids: np.ndarray) -> list[str]:
        assert trained.extractor is not None
        if modality.kind != trained.kind:
            raise InputError(f'{trained.name} is a text modality in the model. Give it kind = "text".')
        if not len(strange := ids[modality.rows[np.isnan(trained.extractor.code(modality)[:, 0])]]):
            return []
        finding = "has almost none of the training reports' words, and is not used."
        who = private(listing(strange), counted(len(strange), "patient"))
        facts = {"kind": "unfamiliar_text", "modality": trained.name, "caution": f"{trained.name} {finding}"}
        return [
            Note(
                f"{trained.name} of ",
                who,
                f" {finding} Check its language, and that it is whole.",
                patients=strange,
                **facts,
            )
        ]

    def describe(self, modality: Modality) -> str:
        words = np.median([len(text.split()) for text in reports_in(modality)] or [0])
        return f"text, of {words:,.0f} words at the median"

    def passages(self, modality: Modality, entry: int, features: Collection[str]) -> list[Passage]:
        text = str(reports_in(modality)[entry])
        named: Mapping[str, str] = {
            **{
                phrase: ADVERSE_COUNT
                for finding in ADVERSE
                for phrase in finding
                if ADVERSE_COUNT in features
            },
            **{name.strip('"'): name for name in features if name.startswith('"')},
        }
        marks = [
            (each.start, each.end, name) for name, each in measure(lower(text)).items() if name in features
        ]
        marks += [(start, end, named[phrase]) for start, end, phrase in spans(text, list(named))]
        passages, done = [], 0
        for start, end, feature in sorted(marks, key=lambda mark: (mark[0], -mark[1])):
            if end > done:
                passages += [Passage(text[done:start]), Passage(text[max(start, done) : end], feature)]
                done = end
        return [passage for passage in (*passages, Passage(text[done:])) if passage.text]


def _lone_column(rows: PatientRows) -> str:
    others = [name for name in rows.sheet.header if column_key(name) not in ("", rows.id_column)]
    if len(others) != 1:
        raise InputError(
            f'{rows.sheet.source} has no column "text" or "file". Name those that hold the reports under '
            f"columns. It has {listing(others) or 'no other'}."
        )
    return others[0]


def _texts(rows: PatientRows, source: Source, spec: ModalitySpec) -> Iterator[str]:
    sheet = rows.sheet
    if spec.columns or sheet.has(COLUMN) or not sheet.has("file"):
        columns = spec.columns or [COLUMN if sheet.has(COLUMN) else _lone_column(rows)]
        yield from map("\n".join, zip(*map(sheet.cells, columns), strict=True))
        return
    for row, name in enumerate(map(str.strip, sheet.cells("file"))):
        if is_missing(name):
            yield ""
            continue
        path = locate(locate(source.folder, spec.file).parent, name)
        try:
            limits.refuse_above(
                path, path.stat().st_size, 4 * LONGEST_REPORT, "bytes", "Give only the report."
            )
            yield path.read_text(encoding="utf-8-sig")
            note_input(path)
        except (OSError, UnicodeDecodeError) as error:
            why = (
                "is not text in the UTF-8 encoding. Save it so"
                if isinstance(error, ValueError)
                else "cannot be opened. Paths start from the table's folder"
            )
            source.findings.problems.append(f"{rows.where(row, 'file')}: {name} {why}.")
            yield ""


KIND = Text()
