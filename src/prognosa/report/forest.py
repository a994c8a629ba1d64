"""Estimates with their intervals, a row each, in panels side by side."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from prognosa.report.layout import row_panels
from prognosa.report.style import BLUE, GREY, drawing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Estimate = Mapping[str, float | None] | None
"""An interval as metrics.json has it."""


def limits_of(estimates: Sequence[Estimate]) -> np.ndarray:
    """(3, estimates): values, lows and highs, with NaN for what is absent."""
    return np.array(
        [[(found or {}).get(key) for found in estimates] for key in ("value", "low", "high")], float
    )


@dataclass(frozen=True)
class Panel:
    """A dashed line marks `reference`, such as no difference."""

    title: str
    estimates: Sequence[Estimate]
    reference: float | None = None


@drawing
def forest(labels: Sequence[str], panels: Sequence[Panel], colours: Sequence[str] | None = None) -> Figure:
    figure, grid, rows = row_panels(labels, [panel.title for panel in panels])
    for axes, panel in zip(grid, panels, strict=True):
        value, low, high = limits_of(panel.estimates)
        if panel.reference is not None:
            axes.axvline(panel.reference, color=GREY, linewidth=0.8, linestyle="--")
        axes.hlines(rows, low, high, color=colours or BLUE)
        axes.scatter(value, rows, color=colours or BLUE, zorder=3)
    return figure
