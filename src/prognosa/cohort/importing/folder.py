"""Writing a download as a cohort folder."""

import gzip
import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.cohort.importing import cbioportal, gdc, outcome_table, xena
from prognosa.cohort.importing.archives import downloaded_files
from prognosa.cohort.importing.attributes import ImportedColumns, baseline_features
from prognosa.cohort.importing.endpoints import bias_in, endpoint_names, follow_up
from prognosa.cohort.importing.study import Download
from prognosa.cohort.importing.vocabulary import Role
from prognosa.cohort.limits import within_memory
from prognosa.cohort.reading import SETTINGS_FILE, read_cohort
from prognosa.cohort.tables.cells import column_key
from prognosa.support import layouts
from prognosa.support.errors import InputError, listing, suggestion
from prognosa.support.notes import Note, option
from prognosa.support.output import atomic_folder, check_output, csv_text, forcing
from prognosa.support.toml import toml_line

SOURCES = {"cbioportal": cbioportal, "gdc": gdc, "xena": xena}
NOTES_FILE = "import_notes.txt"


@dataclass(frozen=True)
class Imported:
    """What `import_study` wrote.

    Attributes
    ----------
    cohort : Cohort or None
        None if the download held outcomes and nothing to predict them from.
    notes : list of str
        What was left out, and why.
    """

    cohort: Cohort | None
    notes: list[str]


def _write_table(frame: pd.DataFrame, path: Path) -> None:
    whole = [
        name
        for name in frame.select_dtypes("float")
        if (frame[name].dropna() % 1 == 0).all() and frame[name].abs().max() < 2**53
    ]
    table = frame.astype(dict.fromkeys(whole, "Int64")).sort_index().rename_axis("patient_id").reset_index()
    path.write_text(csv_text(table), encoding="utf-8")


def _write_expression(frame: pd.DataFrame, path: Path) -> None:
    """Row by row, since pandas takes many times longer over thousands of columns."""
    header, ids = (
        csv_text(pd.DataFrame({"name": names})).splitlines()[1:] for names in (frame.columns, frame.index)
    )
    layout = ",%.7g" * frame.shape[1] + "\n"
    with gzip.open(path, "wt", encoding="utf-8", compresslevel=1, newline="") as file:
        file.write(",".join(["patient_id", *header]) + "\n")
        for patient, values in zip(ids, frame.to_numpy(), strict=True):
            file.write(patient + (layout % tuple(values.tolist())).replace("nan", ""))


def _outcome(study: Download, endpoint: str | None) -> pd.DataFrame | None:
    outcome = follow_up(study, endpoint or "os", study.notes)
    if outcome is not None:
        if bias := bias_in(study, endpoint or "os"):
            raise InputError(f"In this study's {endpoint or 'os'} follow-up, {bias}")
        return outcome
    available = endpoint_names(study)
    if available:
        raise InputError(
            Note(
                f"This study has no {endpoint or 'os'} follow-up. Set ",
                option("endpoint"),
                f" to {listing(available)}.",
            )
        )
    if endpoint:
        raise InputError(
            f"These files hold no follow-up, so no {endpoint}. Add the clinical or survival file."
        )
    study.notes.append("These files hold no follow-up, so the cohort can be predicted but not trained on.")
    return None


def _write_outcome(
    study: Download, outcome: pd.DataFrame, endpoint: str, features: ImportedColumns, folder: Path
) -> list[str]:
    table = outcome_table.outcome_table(study, endpoint, outcome)
    if features.site is not None and len(features.site):
        table.frame["site"] = features.site
    _write_table(table.frame, folder / outcome_table.FILE)
    return table.lines


def _write_modalities(study: Download, features: ImportedColumns, folder: Path) -> list[str]:
    frames = {
        "clinical": pd.DataFrame(features.clinical),
        "genomics": pd.DataFrame(features.genomics),
        "expression": study.expression,
        "mutations": study.mutations,
    }
    lines = []
    for name, frame in frames.items():
        if frame is None or frame.empty:
            continue
        file = f"{name}.csv" + ".gz" * (name == "expression")
        (_write_expression if name == "expression" else _write_table)(frame, folder / file)
        section = ["[[modality]]", toml_line("name", name), toml_line("file", file)]
        if name == "expression":
            section.append(toml_line("kind", "expression"))
        if name == "clinical" and features.unrecognised:
            section.append("# Take a column off this list if it is known before follow-up starts.")
            section.append(toml_line("exclude", features.unrecognised))
            if len(features.unrecognised) == len(features.clinical):
                section = [f"# {line}" for line in "\n".join(section).split("\n")]
        lines += ["", *section]
    return lines


def import_study(
    source: str,
    paths: str | Path | Sequence[str | Path],
    out: str | Path,
    *,
    endpoint: str | None = None,
    expression: str | None = None,
    pool: bool = False,
    force: bool = False,
) -> Imported:
    """Write a public study's download as a cohort folder.

    Parameters
    ----------
    source
        "cbioportal", "gdc" or "xena".
    paths
        The downloaded files, folders or archives.
    out
        The cohort's folder.
    endpoint
        "os" (the default), "dss", "pfs", "dfs" or a study's own.
    expression
        The file to use where a study has several.
    pool
        Make one cohort of Xena files that share no patient.
    force
        Also replace files there that Prognosa did not write, or that were edited since.

    Returns
    -------
    Imported

    Examples
    --------
    >>> import tempfile
    >>> patients = {"PATIENT_ID": ["A", "B", "C"], "AGE": [61, 48, 70], "OS_MONTHS": [13, 31, 4]}
    >>> patients["OS_STATUS"] = ["1:DECEASED", "0:LIVING", "1:DECEASED"]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     download = Path(folder, "data_clinical_patient.txt")
    ...     pd.DataFrame(patients).to_csv(download, sep="\\t", index=False)
    ...     import_study("cbioportal", download, Path(folder, "study")).cohort
    <Cohort study: 3 patients, 2 events; clinical>
    """
    source, endpoint = source.lower(), endpoint and column_key(endpoint)
    if source not in SOURCES:
        raise InputError(f'There is no source "{source}". {suggestion(source, SOURCES)}')
    with forcing(force):
        check_output(out, layouts.IMPORT)
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    with within_memory(listing(given)), downloaded_files(given) as files:
        study = SOURCES[source].read_study(files, expression, pool)
    if not study.tables and study.expression is None and study.mutations is None:
        problem = f"{listing(given)} holds nothing to import from {source}. Give {SOURCES[source].EXPECTED}."
        raise InputError(" ".join([problem, *study.notes]))
    outcome = _outcome(study, endpoint)
    features = baseline_features(study, outcome)
    left_out = {why: list(dict.fromkeys(names)) for why, names in features.left_out.items()}
    if features.unrecognised:
        left_out[f"{Role.UNRECOGNISED.value}; see exclude in {SETTINGS_FILE}"] = features.unrecognised
    if unread := [path.name for path in files if path not in study.used]:
        left_out["files not read"] = unread
    with forcing(force), atomic_folder(out, layouts.IMPORT) as folder:
        lines = [f"# Written by prognosa import {source}. {NOTES_FILE} lists what was left out."]
        if outcome is not None:
            lines += _write_outcome(study, outcome, endpoint or "os", features, folder)
        lines += _write_modalities(study, features, folder)
        usable = "[[modality]]" in lines
        if not usable:
            study.notes.append(
                f"Nothing here can predict the outcome. Add a [[modality]] to {SETTINGS_FILE}."
            )
        (folder / SETTINGS_FILE).write_text("\n".join(lines) + "\n", encoding="utf-8")

        def notes(most: int) -> list[str]:
            lists = (
                f"Left out, {why}: {listing(names, most if why != Role.LATER.value else len(names))}."
                for why, names in left_out.items()
            )
            return [*dict.fromkeys(study.notes), *lists]

        written = (
            textwrap.fill(note, 110, break_on_hyphens=False, break_long_words=False) for note in notes(10**9)
        )
        (folder / NOTES_FILE).write_text("\n\n".join(written) + "\n", encoding="utf-8")
        cohort = replace(read_cohort(folder), name=Path(out).resolve().name) if usable else None
    return Imported(cohort, notes(6))
