"""Kaplan-Meier and incidence curves, calibration plots and decision curves."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from prognosa.report.forest import limits_of
from prognosa.report.layout import legend_below, plot_panels, wrap
from prognosa.report.style import GREY, INK, RISK_COLOURS, drawing, new_figure, page_inches
from prognosa.survival.curves import aalen_johansen, risk_limits
from prognosa.survival.outcome import Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_STEPS = 400
MOST_CENSORING_MARKS = 600
TICK_INCHES = 0.6
TICK_MONTHS = (0.1, 0.5, 1, 2, 3, 6, 12, 24, 36, 60, 120)
RISK_LINES = {"low": "-", "medium": "--", "high": "-"}
LINES = ("-", "-.", ":")


def _curve(outcome: Outcome, months: np.ndarray) -> np.ndarray:
    """With its limits: the incidence if events compete, and otherwise survival."""
    risk, variance = aalen_johansen(outcome, months)
    curves = np.array([risk, *risk_limits(risk, variance)])
    return 1 - curves if outcome.other_death is None else curves


def _draw_group(axes: Axes, name: str, outcome: Outcome, end: float, marked: bool) -> None:
    last = min(end, outcome.months.max())
    steps = np.unique(outcome.months[outcome.event & (outcome.months <= last)])
    months = np.concatenate([[0], steps[:: 1 + len(steps) // MOST_STEPS], [last]])
    curve, low, high = _curve(outcome, months)
    colour = RISK_COLOURS[name]
    axes.fill_between(months, low, high, step="post", color=colour, alpha=0.13, lw=0)
    axes.step(months, curve, RISK_LINES[name], where="post", color=colour, label=f"{name.capitalize()} risk")
    if marked:
        censored = np.unique(outcome.months[~outcome.ended & (outcome.months <= last)])
        axes.plot(censored, _curve(outcome, censored)[0], "|", color=colour, markeredgewidth=0.7)


@drawing
def risk_group_curves(outcome: Outcome, groups: np.ndarray, meaning: str) -> Figure:
    """The curves end where one patient in fifty is still followed."""
    end = float(np.quantile(outcome.months, 0.98)) or 1.0
    left, wide = 0.95 / page_inches(), 1 - 1.15 / page_inches()
    most = wide * page_inches() // TICK_INCHES
    step = next((months for months in TICK_MONTHS if end / months <= most), np.ceil(end / most))
    ticks = step * np.arange(end // step + 1)
    figure = new_figure(4.3, layout=None)
    axes = figure.add_axes((left, 0.3, wide, 0.68))
    axes.set(xlim=(0, end), ylim=(0, 1.02), xticks=ticks, xlabel="Months", ylabel=wrap(meaning, 2.9))
    axes.grid(axis="y")
    figure.text(0.01, 0.165, "Number at risk", weight="bold")
    names = [name for name in RISK_COLOURS if (groups == name).any()]
    for row, name in enumerate(names):
        own, height = outcome.take(groups == name), 0.115 - 0.045 * row
        _draw_group(axes, name, own, end, marked=(~outcome.ended).sum() <= MOST_CENSORING_MARKS)
        figure.text(0.01, height, name.capitalize(), color=RISK_COLOURS[name], weight="bold")
        for month in ticks:
            figure.text(left + wide * month / end, height, f"{own.at_risk(month):,}", ha="center")
    if outcome.other_death is not None:
        axes.set_ylim(0, min(1.02, 1.05 * axes.dataLim.ymax + 0.05))
        axes.legend(loc="upper left")
    else:
        axes.legend(loc="lower left" if _curve(outcome, np.array([end / 5]))[0, 0] > 0.65 else "upper right")
    return figure


def _titles(by_month: Sequence[Mapping[str, Any]]) -> list[str]:
    return [f"By {found['month']:g} months" for found in by_month]


def _draw_calibration_groups(axes: Axes, groups: list[dict[str, Any]], colour: str) -> float:
    """Returns the highest risk drawn."""
    predicted = np.array([group["predicted"] for group in groups], float)
    observed, low, high = limits_of([group["observed"] for group in groups])
    axes.vlines(predicted, low, high, color=colour, linewidth=0.9)
    axes.plot(predicted, observed, "o", color=colour, zorder=10, clip_on=False)
    least = np.array([group.get("at_least") for group in groups], float)
    if np.isfinite(least).any():
        axes.plot(predicted, least, "^", color=colour, markerfacecolor="white", zorder=10, clip_on=False)
    return float(np.nanmax([*predicted, *high, *least]))


@drawing
def calibration_plots(arms: Mapping[str, list[dict[str, Any]]], colours: Mapping[str, str]) -> Figure:
    """Only the first arm has groups and a band, which would hide each other."""
    first, keys = next(iter(arms)), {}
    figure, panels = plot_panels(_titles(arms[first]), "Predicted risk", "Observed risk")
    for leading, axes in zip(arms[first], panels, strict=True):
        top = max(0.02, _draw_calibration_groups(axes, leading["groups"], colours[first]))
        for order, (name, by_month) in enumerate(arms.items()):
            curve = next((own["curve"] for own in by_month if own["month"] == leading["month"]), None)
            if curve is None:
                continue
            style: dict[str, Any] = {
                "color": colours[name],
                "linestyle": LINES[order % len(LINES)],
                "zorder": 9 - order,
            }
            (keys[name],) = axes.plot(curve["predicted"], curve["observed"], **style)
            if name == first:
                axes.fill_between(
                    curve["predicted"], curve["low"], curve["high"], color=colours[name], alpha=0.13, lw=0
                )
                top = max(top, *curve["predicted"])
        top = min(1.0, 1.06 * top)
        (diagonal,) = axes.plot([0, top], [0, top], color=GREY, linewidth=0.8, linestyle="--")
        axes.set(xlim=(0, top), ylim=(0, top))
    return legend_below(figure, [*keys.values(), diagonal], [*keys, "perfect calibration"])


@drawing
def decision_curves(curves: list[dict[str, Any]], colours: Mapping[str, str]) -> Figure:
    figure, panels = plot_panels(_titles(curves), "Risk at which one would act", "Net benefit")
    keys: dict[object, Any] = {}
    for curve, axes in zip(curves, panels, strict=True):
        thresholds, everyone = curve["thresholds"], np.array(curve["treat_all"], float)
        for order, (name, benefit) in enumerate(curve["net_benefit"].items()):
            axes.plot(thresholds, np.array(benefit, float), color=colours[name], label=name, zorder=9 - order)
        axes.plot(thresholds, everyone, color=INK, linewidth=0.9, linestyle=":", label="act on everyone")
        axes.axhline(0, color=INK, linewidth=0.7, label="act on nobody")
        keys |= {line.get_label(): line for line in axes.lines}
        top = 1.1 * np.nanmax([0.01, *everyone])
        axes.set(xlim=(0, thresholds[-1]), ylim=(-0.15 * top, top))
    return legend_below(figure, list(keys.values()), list(map(str, keys)))
