"""The weights that a model gives its modalities, and the confusion matrix of its classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from prognosa.report.layout import LINE, height_of, inches, row_panels, wrap
from prognosa.report.style import BLUE, INK, SKY, drawing, new_figure, page_inches

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@drawing
def modality_weights(modalities: dict[str, Any]) -> Figure:
    titles = {"weight": "Weight in a patient's forecast", "uncertainty": "Uncertainty"}
    shown = [key for key in titles if any(key in found for found in modalities.values())]
    figure, panels, rows = row_panels(list(modalities), [titles[key] for key in shown])
    for axes, key in zip(panels, shown, strict=True):
        spreads = [
            found[key]["percentiles"] if key in found else [np.nan] * 5 for found in modalities.values()
        ]
        lowest, lower, median, upper, highest = np.array(spreads).T
        axes.hlines(rows, lowest, highest, color=BLUE, linewidth=1)
        axes.hlines(rows, lower, upper, color=SKY, linewidth=10)
        axes.plot(median, rows, "|", color=INK, markersize=12, markeredgewidth=1.6)
        axes.set_xlim(0, 1 if key == "weight" else None)
    return figure


@drawing
def confusion_matrix(classes: list[str], counts: np.ndarray) -> Figure:
    """Columns go by number, since a name has no room under a cell."""
    numbers = [str(at + 1) for at in range(len(classes))]
    labels = [
        wrap(f"{number}. {name}", page_inches() / 3) for number, name in zip(numbers, classes, strict=True)
    ]
    left, least_cell = max(map(inches, labels)) + 2.5 * LINE, inches(f"{counts.max():,}") + 0.06
    wide = len(classes) * max(least_cell, min(0.55, (page_inches() - left) / len(classes)))
    high = len(classes) * max(height_of(labels).max() + 0.05, min(0.55, wide / len(classes)))
    figure = new_figure(high + 3 * LINE, layout=None)
    # With many classes it is wider than a phone, and the browser scales it down.
    figure.set_figwidth(left + wide)
    axes = figure.add_axes(
        (left / (left + wide), 3 * LINE / (high + 3 * LINE), wide / (left + wide), high / (high + 3 * LINE))
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white", linewidth=1)
    for (row, column), count in np.ndenumerate(counts):
        if count:
            colour = "white" if shares[row, column] > 0.55 else INK
            axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center", color=colour)
    centres = np.arange(len(classes)) + 0.5
    axes.set_xticks(centres, numbers)
    axes.set_yticks(centres, labels)
    axes.set(xlabel="Predicted", ylabel="True", ylim=(len(classes), 0), frame_on=False)
    axes.tick_params(length=0)
    return figure
