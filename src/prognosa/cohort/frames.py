"""A cohort from pandas frames, with the same checks as for files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from prognosa.cohort.assembly import Assembly
from prognosa.cohort.findings import Findings
from prognosa.cohort.kinds import kind_of
from prognosa.cohort.spec import FileSpec, ModalitySpec, parse_spec
from prognosa.cohort.tables.cells import column_key
from prognosa.cohort.tables.files import with_index_as_column
from prognosa.cohort.tables.matrix import Matrix, matrix_of_frame
from prognosa.cohort.tables.sheet import Sheet
from prognosa.support.errors import InputError


def _has_column(frame: pd.DataFrame, name: str) -> bool:
    return column_key(name) in (column_key(str(column)) for column in frame.columns)


def _is_indexed(frame: pd.DataFrame) -> bool:
    """Whether someone set the index. Row numbers could join one patient's data to another's."""
    return frame.index.name is not None or frame.index.dtype.kind not in "iu"


def _may_name_patients(frame: pd.DataFrame) -> bool:
    named = (
        cells for name, cells in frame.items() if cells.dtype.kind == "O" or str(name).lower().endswith("id")
    )
    return len(frame) > 2 and any(cells.is_unique for cells in named)


def _is_part(frame: pd.DataFrame, whole: pd.DataFrame) -> bool:
    """Whether the two frames' row numbers can be trusted to mean the same patients."""
    renumbered = len(frame) < len(whole) and frame.index.equals(pd.RangeIndex(len(frame)))
    if renumbered or not (whole.index.is_unique and frame.index.isin(whole.index).all()):
        return False
    if len(shared := frame.columns.intersection(whole.columns)):
        return bool(frame[shared].equals(whole.loc[frame.index, shared]))
    return not (_may_name_patients(frame) and _may_name_patients(whole))


@dataclass
class _Frames:
    frames: dict[str, pd.DataFrame] = field(default_factory=dict)
    folder: Path = field(default_factory=Path.cwd)

    def add(self, frame: pd.DataFrame | pd.Series, role: str) -> str:
        """The name that messages give this frame. One frame used twice keeps one name."""
        if not isinstance(frame, pd.DataFrame | pd.Series):
            raise InputError(f"{role} is a {type(frame).__name__}. Give a pandas DataFrame.")
        name = next((name for name, known in self.frames.items() if known is frame), None)
        if name is None:
            name = f"the second {role} frame" if f"the {role} frame" in self.frames else f"the {role} frame"
        self.frames[name] = frame.to_frame(frame.name or role) if isinstance(frame, pd.Series) else frame
        return name

    def identify_by_index(self, id_column: str) -> None:
        """Where no frame names its patients, a default index does, if the frames are parts of one table."""
        frames = list(self.frames.values())
        if any(_is_indexed(frame) or _has_column(frame, id_column) for frame in frames):
            return
        whole = max(frames, key=len)
        if len(frames) == 1 and not whole.index.is_unique:
            self.frames = {name: whole.reset_index(drop=True).rename_axis(id_column) for name in self.frames}
        elif all(frame is whole or _is_part(frame, whole) for frame in frames):
            self.frames = {name: frame.rename_axis(id_column) for name, frame in self.frames.items()}

    def sheet(self, spec: FileSpec, id_column: str) -> Sheet:
        frame = self.frames[spec.file]
        if frame.index.nlevels > 1:
            frame = frame.reset_index(allow_duplicates=True)
        if _is_indexed(frame) and not _has_column(frame, id_column):
            frame = with_index_as_column(frame.rename_axis(id_column))
        return replace(Sheet.from_frame(spec.file, frame), decimal=spec.decimal)

    def matrix(self, spec: ModalitySpec, id_column: str) -> Matrix:
        frame = with_index_as_column(self.frames[spec.file])
        if not frame.shape[1] or (
            frame.dtypes.iloc[0].kind in "fiu"
            and not self.frames[spec.file].index.name
            and not _has_column(frame, id_column)
        ):
            raise InputError(
                f"{spec.file} does not name its patients. Give it a column or an index {id_column}."
            )
        matrix = matrix_of_frame(spec.file, frame, id_column, spec.exclude)
        # Unless the names show otherwise, a frame's rows are its patients.
        return matrix if matrix.corner else replace(matrix, corner=id_column)


def _require_keys(given: object, name: str, example: str) -> None:
    if not isinstance(given, Mapping):
        raise InputError(f"{name} must be a dict, such as {example}, not a {type(given).__name__}.")


def assembly_of_frames(
    modalities: Mapping[str, pd.DataFrame],
    outcome: pd.DataFrame | None = None,
    *,
    label: pd.DataFrame | pd.Series | None = None,
    label_column: str | None = None,
    secondary_outcomes: Sequence[Mapping[str, Any]] = (),
    comparators: Sequence[Mapping[str, Any]] = (),
    kinds: Mapping[str, str] | None = None,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    id: str = "patient_id",
    simulated: bool = False,
    description: str | None = None,
    columns: Mapping[str, Mapping[str, Any]] | None = None,
    distinct_patients: bool = False,
    **outcome_keys: Any,
) -> Assembly:
    """See `Cohort.from_frames`."""
    frames = _Frames()
    kinds, options = kinds or {}, options or {}
    _require_keys(modalities, "modalities", '{"clinical": frame}')
    _require_keys(kinds, "kinds", '{"report": "text"}')
    _require_keys(options, "options", '{"clinical": {"exclude": ["surgeon"]}}')
    if unknown := (set(kinds) | set(options)) - set(modalities):
        raise InputError(f'kinds or options names "{min(unknown)}", which is not among the modalities.')
    for key, own in options.items():
        _require_keys(own, f'options["{key}"]', '{"exclude": ["surgeon"]}')
    listed = [
        {"name": key, "file": frames.add(frame, key), "kind": kinds.get(key), **options.get(key, {})}
        for key, frame in modalities.items()
    ]
    settings: dict[str, Any] = {"id": id, "simulated": simulated, "modality": listed}
    settings |= {"description": description, "column": columns, "distinct_patients": distinct_patients}
    if outcome is not None:
        settings["outcome"] = {"file": frames.add(outcome, "outcome"), **outcome_keys}
    elif outcome_keys:
        raise InputError(f"{', '.join(outcome_keys)} describe an outcome, but no outcome frame was given.")
    for section, given in (("secondary_outcome", secondary_outcomes), ("comparator", comparators)):
        entries = [given] if isinstance(given, Mapping | str | pd.DataFrame | pd.Series) else list(given)
        for entry in entries:
            _require_keys(entry, f"Each of {section}s", f"the keys of [[{section}]]")
        settings[section] = [
            {"file": frames.add(keys.pop("frame", outcome), f"{section.replace('_', ' ')} {number}"), **keys}
            for number, keys in enumerate(map(dict, entries), 1)
        ]
    if label is not None:
        column = label_column or (isinstance(label, pd.Series) and label.name) or "label"
        settings["label"] = {"file": frames.add(label, "label"), "column": column}
    findings = Findings()
    spec = parse_spec(settings, "from_frames", findings, outcomes=True)
    # A matrix may name its patients in its first column, or in its headings.
    matrices = (frames.frames[each.file] for each in spec.modality if kind_of(each.kind).needs_patients)
    if not any(len(matrix.select_dtypes(exclude="number").columns) for matrix in matrices):
        frames.identify_by_index(id)
    return Assembly(spec, frames, findings, training=outcome is not None or label is not None)
