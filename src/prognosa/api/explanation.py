"""Explaining a model's forecasts."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from prognosa.cohort.cohort import Cohort
from prognosa.explanation.contributions import Contributions
from prognosa.explanation.explanation import DEFAULT_MONTH, Explanation, explain_prepared
from prognosa.models.forecast import Months, without_usable_data
from prognosa.models.model import Model, as_model
from prognosa.report.explanation import write_explanation
from prognosa.report.explanation_patient import choose_rows
from prognosa.report.page import PAGE_NAME, is_page
from prognosa.support import layouts
from prognosa.support.errors import InputError
from prognosa.support.notes import UNUSABLE, Note, option
from prognosa.support.output import atomic_folder, csv_text, forcing, write_csv
from prognosa.support.wording import counted

ROWS_PER_WRITE = 400_000
HEAT_MAP_SIDE = 1600

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Explained(Explanation):
    """What `explain` found, with the tables and the report that `prognosa explain` writes.

    Attributes
    ----------
    forecast : Forecast
        The forecast that is explained.
    month : float
        The month by which the chance of the event is explained.

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> explained = prognosa.explain(prognosa.train(cohort), cohort.take([0]))
    >>> total = explained.contributions["contribution"].sum()
    >>> bool(np.isclose(total, 1 - explained.forecast.survival(36)[0]))
    True
    """

    @cached_property
    def contributions(self) -> pd.DataFrame:
        """`patient_id`, `modality`, `feature`, `contribution`."""
        return self.main.to_frame()

    def importance(self, by: str = "features") -> pd.DataFrame:
        """Mean absolute contribution among the patients who have the modality, largest first.

        Parameters
        ----------
        by
            "features", "pathways" or "modalities".

        Returns
        -------
        DataFrame
            `modality`, `feature`, `importance` and `patients`.
        """
        return self.main.importance(by).reset_index(drop=True)

    def tiles(self, patients: str | Sequence[str] = "all") -> pd.DataFrame:
        """A row for each tile of these patients' slides, with its place and its `score`.

        Parameters
        ----------
        patients
            Identifiers, or "all".

        Returns
        -------
        DataFrame
            `score` is the change in the patient's log odds when a tenth of the tissue is made like that tile.
        """
        from prognosa.explanation.tiles import tile_table

        return tile_table(self, choose_rows(self, patients))

    def report(
        self, path: str | Path, patients: str | Sequence[str] | None = None, *, force: bool = False
    ) -> Path:
        """Write report.html and the tables to a folder.

        Parameters
        ----------
        path
            A folder. One that ends in .html gets the page alone.
        patients
            Identifiers, or "all". They get a printable page, in the report and under patients/, and the
            tables by feature and by pathway hold only them. Importance is always of the whole cohort.
        force
            Also replace files there that Prognosa did not write, or that were edited since.

        Returns
        -------
        Path
            The page.

        Examples
        --------
        >>> import tempfile
        >>> import prognosa
        >>> cohort = prognosa.simulate(200).cohort.only("clinical")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     prognosa.explain(prognosa.train(cohort), cohort.take([0])).report(folder).name
        'report.html'
        """
        if is_page(path):
            with forcing(force):
                return write_explanation(self, path, patients)
        with forcing(force), atomic_folder(path, layouts.EXPLANATION) as staged:
            write_explanation(self, staged, patients)
            write_csv(self.importance(), staged / "importance.csv")
            cautions = {"patient_id": self.forecast.ids, "cautions": self.forecast.cautions}
            write_csv(pd.DataFrame(cautions), staged / "cautions.csv")
            everyone = np.arange(len(self.cohort))
            asked = everyone if patients is None else np.sort(choose_rows(self, patients)).astype(int)
            _write_long(self.main, "features", asked, staged / "contributions.csv")
            _write_long(self.main, "modalities", everyone, staged / "modalities.csv")
            if self.main.has_pathways:
                _write_long(self.main, "pathways", asked, staged / "pathways.csv")
            if self.event and self.subtype:
                _write_long(self.subtype, "features", asked, staged / "subtype_contributions.csv")
            if self.model.readers:
                _write_tiles(self, choose_rows(self, patients), staged)
        return Path(path) / PAGE_NAME


def _write_tiles(explained: Explained, rows: list[int], folder: Path) -> None:
    from prognosa.explanation.tiles import scored_images, tile_table
    from prognosa.imaging.batches import file_stems
    from prognosa.imaging.previews import png

    if len(table := tile_table(explained, rows)):
        write_csv(table, folder / "tiles.csv")
    model, patients = explained.model, explained.cohort.take(np.array(rows, dtype=int))
    if rows and (attention := model.estimator.attention(model.code(patients), model.device)) is not None:
        attention.insert(0, "patient_id", patients.ids[attention.pop("patient")])
        write_csv(attention, folder / "attention.csv")
    mapped = [(row, image) for row in rows for image in scored_images(explained, row) if image.mapped]
    for (_, image), stem in zip(
        mapped, file_stems([explained.cohort.ids[row] for row, _ in mapped]), strict=True
    ):
        (folder / "heat_maps").mkdir(exist_ok=True)
        (folder / "heat_maps" / f"{stem}.png").write_bytes(png(image.heat_map(HEAT_MAP_SIDE)))


def _write_long(contributions: Contributions, by: str, rows: np.ndarray, path: Path) -> None:
    """A few patients at a time: as text, the table is many times the size of its numbers."""
    step = max(ROWS_PER_WRITE // (len(contributions.feature_groups) + 1), 1)
    with path.open("w", encoding="utf-8", newline="") as file:
        for start in range(0, max(len(rows), 1), step):
            text = csv_text(contributions.to_frame(by, rows[start : start + step]))
            file.write(text.partition("\n")[2] if start else text)


def explain(
    model: Model | str | Path,
    cohort: Cohort | pd.DataFrame,
    *,
    months: Months = DEFAULT_MONTH,
    label: str | None = None,
    modalities: Iterable[str] | None = None,
    seed: int = 0,
) -> Explained:
    """SHAP values for each patient's chance of the event, and for the subtype.

    Parameters
    ----------
    model
        A model or its folder.
    cohort
        The patients, as for `Model.predict`.
    months
        The one month by which the chance is explained.
    label
        The class to explain. By default, each patient's likeliest.
    modalities
        Explain the forecast from only these.
    seed
        Fixes the sampled orders, for models that need any.

    Returns
    -------
    Explained

    Examples
    --------
    >>> import prognosa
    >>> cohort = prognosa.simulate(200).cohort.only("clinical")
    >>> sorted(prognosa.explain(prognosa.train(cohort), cohort).importance()["feature"][:2])
    ['age', 'stage']
    """
    if np.size(months) != 1:
        raise InputError(
            Note("An explanation is for one month. Give one number, such as ", option("months", 36), ".")
        )
    model = as_model(model)
    cohort, notes = model.prepare(cohort, modalities)
    if model.readers and (blank := without_usable_data(cohort.ids, model.code(cohort).present, notes)).any():
        if blank.all():
            raise InputError(*(note for note in notes if Note(note).kind == UNUSABLE))
        cohort = cohort.take(~blank)
        notes.append(f"Left out, with no usable data: {counted(int(blank.sum()), 'patient')}.")
    found = explain_prepared(model, cohort, float(np.ravel(months)[0]), label=label, seed=seed)
    forecast = replace(found.forecast, notes=(*notes, *found.forecast.notes))
    for note in forecast.notes:
        log.warning("%s", note)
    return Explained(**vars(replace(found, forecast=forecast)))
