"""What one patient's printable page shows. The template draws it, so a page takes about a millisecond."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from prognosa.cohort.patients import find_patients
from prognosa.explanation.contributions import Contributions
from prognosa.explanation.explanation import Explanation
from prognosa.explanation.reasons import Reason, largest_reasons, marked_text
from prognosa.support.errors import InputError, suggestion
from prognosa.survival.bands import Banded

EVENT_STEPS = 10
SUBTYPE_STEPS = 4
MOST_UNASKED = 12
TICK_MONTHS = (0.25, 1, 3, 6, 12, 24, 36, 60, 120)
MOST_TICKS = 7


@dataclass(frozen=True)
class Bar:
    """`left` and `width` are percentages of the waterfall's range."""

    reason: Reason
    left: float
    width: float


@dataclass(frozen=True)
class Waterfall:
    baseline: float
    prediction: float
    baseline_at: float
    prediction_at: float
    bars: list[Bar]

    @classmethod
    def of(cls, explanation: Explanation, contributions: Contributions, row: int, steps: int) -> Waterfall:
        reasons = largest_reasons(contributions, explanation.cohort, explanation.features, row, steps)
        levels = np.cumsum([contributions.attribution.baseline[row], *(r.contribution for r in reasons)])
        # A narrow range is widened, so that trifling contributions look it.
        span = max(np.ptp(levels), 0.1) * 1.06
        at = 50 + 100 * (levels - (levels.min() + levels.max()) / 2) / span
        bars = list(map(Bar, reasons, np.minimum(at[:-1], at[1:]), np.abs(np.diff(at))))
        return cls(levels[0], levels[-1], at[0], at[-1], bars)


def choose_rows(explanation: Explanation, patients: str | Sequence[str] | None) -> list[int]:
    """The patients named; or everyone in a small cohort, and else the lowest, middle and highest chance."""
    ids = explanation.cohort.ids
    if patients is None and len(ids) > MOST_UNASKED:
        ranked = np.argsort(explanation.main.attribution.prediction, kind="stable")
        return [int(row) for row in ranked[[0, len(ids) // 2, -1]]]
    asked = [patients] if isinstance(patients, str) else list(map(str, ids if patients is None else patients))
    rows = find_patients(ids, np.array(asked, dtype=object))
    if asked == ["all"] and rows[0] < 0:
        return list(range(len(ids)))
    if unknown := [patient for patient, row in zip(asked, rows, strict=True) if row < 0]:
        name = explanation.cohort.name
        raise InputError(*(f'{name} has no patient "{one}". {suggestion(one, ids)}' for one in unknown))
    return list(dict.fromkeys(rows.tolist()))


def patient_pages(explanation: Explanation, rows: list[int]) -> list[dict[str, Any]]:
    forecast = explanation.forecast
    columns = forecast.columns([explanation.month])
    shown = forecast.shown if explanation.event else None
    strata = explanation.model.summary.strata
    named = strata.find(explanation.cohort) if strata else np.empty(0)
    return [
        {
            "id": forecast.ids[row],
            "stratum": strata and named[row] and f"{strata.column}: {named[row]}",
            "cautions": columns["cautions"][row],
            "modalities": _modalities(explanation, row),
            "event": shown and _event(explanation, row, columns, shown),
            "subtype": explanation.subtype and _subtype(explanation, explanation.subtype, row),
            "pictures": _pictures(explanation, row),
            "texts": list(marked_text(explanation.main, explanation.cohort, row)),
        }
        for row in rows
    ]


def _modalities(explanation: Explanation, row: int) -> list[dict[str, Any]]:
    forecast, totals = explanation.forecast, explanation.main.modalities.values[row]
    return [
        {"name": name, "present": present, "weight": weight, "contribution": total}
        for name, present, weight, total in zip(
            forecast.modalities, forecast.present[row], forecast.weights[row], totals, strict=True
        )
    ]


def _event(
    explanation: Explanation, row: int, columns: dict[str, np.ndarray], shown: Banded
) -> dict[str, Any]:
    forecast, summary, month = explanation.forecast, explanation.model.summary, f"{explanation.month:g}"
    if forecast.of_incidence:
        chances = [columns[f"incidence_event_{month}{end}"][row] for end in ("", "_low", "_high")]
    else:
        chances = [1 - columns[f"survival_{month}{end}"][row] for end in ("", "_high", "_low")]
    assert forecast.scale is not None
    typical = summary.cohort_incidence if forecast.of_incidence else summary.cohort_survival
    end = forecast.months[-1]
    across = forecast.months / end
    tick = next((step for step in TICK_MONTHS if end / step <= MOST_TICKS), end / MOST_TICKS)
    return {
        **{
            key: columns[key][row] for key in ("risk_group", "hazard_ratio", "median_months", "median_status")
        },
        **dict(zip(("chance", "chance_low", "chance_high"), chances, strict=True)),
        "curve": _points(across, shown[0][row]),
        "band": f"{_points(across, shown[1][row])} {_points(across[::-1], shown[2][row, ::-1])}",
        "cohort_curve": _points(across, np.interp(forecast.months, forecast.scale.months, typical)),  # type: ignore[arg-type]
        "month_at": explanation.month / end,
        "ticks": [(month / end, f"{month:g}") for month in np.arange(0, end, tick)],
        "waterfall": Waterfall.of(explanation, explanation.main, row, EVENT_STEPS),
    }


def _points(across: np.ndarray, survival: Any) -> str:
    return " ".join(f"{x:.4f},{1 - y:.4f}" for x, y in zip(across, survival, strict=True))


def _subtype(explanation: Explanation, contributions: Contributions, row: int) -> dict[str, Any]:
    assert contributions.labels is not None
    chances = explanation.forecast.probabilities[row]
    steps = SUBTYPE_STEPS if explanation.event else EVENT_STEPS
    return {
        "likeliest": explanation.model.classes[chances.argmax()],
        "chance": chances.max(),
        "explained": contributions.labels[row],
        "waterfall": Waterfall.of(explanation, contributions, row, steps),
    }


def _pictures(explanation: Explanation, row: int) -> list[dict[str, str]]:
    if not explanation.model.readers:
        return []
    from prognosa.explanation.pictures import pictures_of
    from prognosa.imaging.previews import png

    return [
        {"png": base64.b64encode(png(picture.pixels)).decode(), "caption": picture.caption}
        for picture in pictures_of(explanation, row)
    ]
