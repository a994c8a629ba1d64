"""The report that compares policies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from prognosa.report import style
from prognosa.report.forest import limits_of
from prognosa.report.layout import legend_below, plot_panels
from prognosa.report.page import write_report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rows = list[dict[str, Any]]
MARKERS = "*^vPXhDs"
CURVES = {
    "value": ("value", "o-", style.BLUE),
    "accuracy": ("value without the threshold", ".-", style.SKY),
    "chain": ("value in the listed order", ".-", style.GREEN),
    "set": ("best fixed set", "d", style.PURPLE),
    "random": ("random choice", ".:", style.RED),
    "uncertainty": ("uncertainty threshold", ".-", style.ORANGE),
}


def write_policy_report(
    path: str | Path, metrics: Mapping[str, Any], verdict: Sequence[str], files: Mapping[str, str]
) -> Path:
    figures = {
        "accuracy_and_burden": _against_burden(metrics["policies"], "harrell_c", "Harrell's C"),
        "uncertainty_head": _reliability(metrics["uncertainty_head"]["groups"]),
    }
    if metrics["decision_threshold"]:
        figures["net_benefit"] = _against_burden(metrics["policies"], "net_benefit", "Net benefit")
    return write_report(path, "policies.html", {**metrics, "verdict": verdict}, style.svgs(figures), files)


def _limits(rows: Rows, score: str) -> np.ndarray:
    """(3, rows): values, lows and highs."""
    return limits_of([row[score] for row in rows])


@style.drawing
def _against_burden(policies: Rows, score: str, title: str) -> Figure:
    from matplotlib.textpath import TextPath
    from matplotlib.transforms import Affine2D

    figure, (axes,) = plot_panels([""], "Mean burden a patient", title, height=3.0, widest=5.0)

    def of_family(*families: str) -> Rows:
        return sorted((r for r in policies if r["family"] in families), key=lambda r: r["burden"]["value"])

    def points(rows: Rows, name: str = score) -> tuple[np.ndarray, np.ndarray]:
        return _limits(rows, "burden")[0], _limits(rows, name)[0]

    value, fixed = of_family("value"), of_family("fixed")
    axes.fill_between(points(value)[0], *_limits(value, score)[1:], color=style.BLUE, alpha=0.1, linewidth=0)
    for family, (label, form, colour) in CURVES.items():
        if rows := of_family(family):
            axes.plot(*points(rows), form, color=colour, label=label, zorder=3 if family == "value" else 2)
    if score == "harrell_c":
        axes.plot(*points(value, "random_c"), "--", color=style.GREY, label="value's tests, shuffled")
    ring: dict[str, Any] = {"color": style.BLUE, "markersize": 11, "markerfacecolor": "none", "zorder": 4}
    axes.plot(*points([row for row in value if row["budget"] is None]), "o", label="default budget", **ring)
    burdens, scores = points(fixed)
    axes.vlines(burdens, *_limits(fixed, score)[1:], color=style.INK, linewidth=0.7)
    axes.plot(
        burdens, scores, "s", color=style.INK, markerfacecolor="white", markersize=11, label="numbered stages"
    )
    for stage, point in enumerate(zip(burdens, scores, strict=True), start=1):
        digits = TextPath((0, 0), str(stage))
        centred = digits.transformed(Affine2D().translate(*-digits.get_extents().corners().mean(axis=0)))
        axes.plot(*point, marker=centred, color=style.INK, markersize=6.5, markeredgewidth=0, zorder=5)
    for number, row in enumerate(
        sorted(of_family("agent", "rival"), key=lambda row: row["policy"] != "sage")
    ):
        marker = MARKERS[number % len(MARKERS)]
        colour = style.RED if row["family"] == "agent" else style.INK
        size = 10 if marker == "*" else 6
        axes.plot(*points([row]), marker, color=colour, markersize=size, label=row["policy"])
    axes.grid()
    return legend_below(figure)


@style.drawing
def _reliability(groups: Rows) -> Figure:
    figure = style.new_figure(3.0)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color=style.GREY, linewidth=0.8)
    axes.plot(*([group[key] for group in groups] for key in ("predicted", "observed")), "o-", clip_on=False)
    axes.set(
        xlim=(0, 1), ylim=(0, 1), xlabel="Chance of a change", ylabel="Share that changed", aspect="equal"
    )
    return figure
