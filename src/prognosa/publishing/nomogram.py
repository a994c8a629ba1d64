"""The points as rulers, to be read with a straight edge."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from prognosa.cohort.tables.cells import value_key
from prognosa.features.categories import cell_text
from prognosa.publishing.points import FULL_SCALE, Effect, Points, round_steps
from prognosa.publishing.probes import Axis
from prognosa.report.layout import LINE, height_of, inches, wrap
from prognosa.report.style import BLUE, GREY, INK, PAGE_INCHES, new_figure, printable, svg_text
from prognosa.report.tables import short

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_RULERS = 20
LEFT, RIGHT, TICK, GAP = 2.1, 0.45, 0.05, 0.07
LENGTH = PAGE_INCHES - LEFT - RIGHT
LONGEST_LABEL = 0.8
# A turn in a curve that is worth fewer points gets no ruler of its own.
LEAST_RUN = 1.0
CHANCES = (0.5, 0.9, 0.1, 0.99, 0.01, 0.7, 0.3, 0.8, 0.2, 0.95, 0.05, 0.6, 0.4, 0.98)


@dataclass(frozen=True)
class Ruler:
    """Places run from 0 to 1. Labels that would collide are dropped, but for the first `needed`."""

    title: str
    marks: Sequence[tuple[float, str]]
    needed: int = 0
    colour: str = INK
    remark: str = ""

    def lanes(self) -> list[tuple[float, str, int]]:
        """Each mark that is shown, and its lane: 0 is above the line, and the others are below it."""
        placed: list[tuple[float, str, int]] = []
        for place, label in self.marks:
            taken = {
                lane
                for other, text, lane in placed
                if label and abs(place - other) * LENGTH < (inches(label) + inches(text)) / 2 + GAP
            }
            if len(placed) < self.needed or not taken:
                placed.append((place, label, min(set(range(len(taken) + 1)) - taken)))
        return placed


def _title(points: Points, axis: Axis) -> str:
    about = points.probes.preprocessors[axis.modality].described.get(axis.column)
    return axis.name if about is None else ", ".join(filter(None, [about.label or axis.name, about.unit]))


def _level(points: Points, axis: Axis, value: object) -> str:
    about = points.probes.preprocessors[axis.modality].described.get(axis.column)
    codes = {} if about is None else {value_key(code): meant for code, meant in about.codes.items()}
    return printable(codes.get(value_key(cell_text(value)), cell_text(value)))


def _round_first(low: float, high: float) -> np.ndarray:
    """Values to mark between the two, the roundest first."""
    steps = [round_steps(low, high, (high - low) / count) for count in (1, 4, 9, 20, 50)]
    values = np.concatenate(steps)
    return np.array(list(dict.fromkeys(values[(values >= low) & (values <= high)].tolist())))


def _column_rulers(points: Points, effect: Effect) -> Iterator[Ruler]:
    (axis,), (values,), heights = effect.axes, effect.values, effect.heights[:, 0] / FULL_SCALE
    title = _title(points, axis)
    if np.ptp(effect.usual[:, 0]) < LEAST_RUN:
        yield Ruler(title, [], remark="under 1 point")
    elif axis.usual is None:
        levels = [
            (height, _level(points, axis, value)) for height, value in zip(heights, values, strict=True)
        ]
        ruler = Ruler(title, levels, len(levels))
        if all(lane < 2 and inches(label) <= LONGEST_LABEL for _, label, lane in ruler.lanes()):
            yield ruler
        else:
            yield Ruler(title, [])
            for height, label in sorted(levels):
                yield Ruler(f"\N{EN DASH} {label}", [(height, f"{FULL_SCALE * height:.0f}"), (0, "")], 2)
    else:
        inside = np.unique(np.clip(values, *axis.usual).round(0 if axis.whole else 12))
        curve = np.interp(inside, values, heights)
        turns = [0, *(1 + np.flatnonzero(np.diff(np.sign(np.diff(curve))))), len(inside) - 1]
        runs = [(a, b) for a, b in pairwise(turns) if abs(curve[a] - curve[b]) * FULL_SCALE >= LEAST_RUN]
        for number, (first, last) in enumerate(runs):
            low, high = inside[[first, last]]
            ends, marked = [float(f"{value:.3g}") for value in (low, high)], _round_first(low, high)
            if axis.whole and high - low >= 1:
                ends, marked = [np.ceil(ends[0]), np.floor(ends[1])], marked[marked == marked.round()]
            marks = [(float(np.interp(value, values, heights)), short(value)) for value in (*ends, *marked)]
            yield Ruler("" if number else title, marks, needed=2)
        if not runs:
            yield Ruler(title, [], remark="take its points from points.csv")


def _scale(title: str, low: float, high: float) -> Ruler:
    return Ruler(
        title,
        [
            ((value - low) / (high - low), short(value))
            for value in round_steps(low, high, (high - low) / 8)
            if low <= value <= high
        ],
        colour=BLUE,
    )


def rulers(points: Points, months: Sequence[float]) -> Iterator[Ruler]:
    singles = [effect for effect in points.effects if len(effect.axes) == 1]
    shown = sorted(singles, key=lambda effect: -np.ptp(effect.usual[:, 0]))[:MOST_RULERS]
    yield _scale("Points", 0, FULL_SCALE)
    for effect in singles:
        if any(effect is each for each in shown):
            yield from _column_rulers(points, effect)
    if len(shown) < len(singles):
        yield Ruler(
            f"{len(singles) - len(shown)} more columns", [], remark="add their points from points.csv"
        )
    pairs = [effect for effect in points.effects if len(effect.axes) == 2]
    for pair in pairs:
        if not pair.only_for_x and np.ptp(pair.heights[..., 0]) > 0.01:
            title = " with ".join(_title(points, axis) for axis in pair.axes)
            yield Ruler(title, [], remark="add the pair's points from points.csv")
    if any(pair.only_for_x for pair in pairs):
        yield Ruler("An X, as in NX", [], remark="add its pairs' points from points.csv")
    for name in points.wide:
        yield Ruler(name, [], remark="add its points from coefficients.csv")
    # Few patients are extreme in every column at once.
    spans = [np.ptp(effect.usual[:, 0]) for effect in points.effects]
    reach = np.linalg.norm([*spans, *(3 * points.wide_spread(name) for name in points.wide)]) + 1
    typical, floor = points.typical_total[0], -np.inf if points.wide or len(singles) < len(spans) else 0
    ends = round_steps(max(typical - reach, floor), typical + reach, reach / 5)
    low, high = ends[0], ends[-1]
    yield _scale("Total points", low, high)
    totals = np.linspace(low, high, 400)
    for month in months:
        survival = points.survival(totals, month)
        chances = [chance for chance in CHANCES if survival.min() <= chance <= survival.max()]
        places = [
            (np.interp(-c, np.maximum.accumulate(-survival), totals) - low) / (high - low) for c in chances
        ]
        marks = [(float(place), f"{chance:.0%}") for place, chance in zip(places, chances, strict=True)]
        marks += [(float(end), f"{survival[-end]:.1%}") for end in (0, 1) if len(marks) < 2]
        yield Ruler(f"Survival at {month:g} months", marks, colour=BLUE)


def _draw(listed: Sequence[Ruler], notes: Mapping[str, str]) -> Figure:
    titles, lanes = [wrap(ruler.title, LEFT - 0.45) for ruler in listed], [ruler.lanes() for ruler in listed]
    deepest = np.array([max((lane for *_, lane in own), default=0) for own in lanes])
    above = np.maximum(LINE + TICK, height_of(titles) / 2) + GAP
    below = np.maximum(deepest * LINE + TICK, height_of(titles) / 2) + GAP
    head, foot = (wrap(notes[key], PAGE_INCHES - 0.3, key == "head") for key in ("head", "foot"))
    rows = height_of([head])[0] + 2 * GAP + np.cumsum(above + below) - below
    height = rows[-1] + below[-1] + height_of([foot])[0] + 3 * GAP
    figure = new_figure(height, layout=None)
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, PAGE_INCHES), ylim=(height, 0))
    axes.set_axis_off()
    axes.text(0.1, GAP, head, va="top", weight="bold")
    axes.text(0.1, height - GAP, foot, va="bottom", color=GREY)
    for ruler, title, marks, row in zip(listed, titles, lanes, rows, strict=True):
        axes.text(0.1, row, title, va="center", color=ruler.colour)
        if not marks:
            axes.text(LEFT, row, ruler.remark, va="center", color=GREY)
            continue
        places = LEFT + LENGTH * np.array([place for place, *_ in marks])
        axes.hlines(row, places.min(), places.max(), color=ruler.colour, linewidth=0.9)
        axes.vlines(
            places, row, [row + TICK * (1 if lane else -1) for *_, lane in marks], color=ruler.colour, lw=0.9
        )
        for place, (_, label, lane) in zip(places, marks, strict=True):
            depth = TICK + (lane - 0.45) * LINE if lane else -TICK - 0.5 * LINE
            axes.text(
                min(place, PAGE_INCHES - inches(label) / 2 - 0.02),
                row + depth,
                label,
                ha="center",
                va="center",
            )
    return figure


def nomogram(points: Points, months: Sequence[float], outcome: str, title: str, caveat: str) -> str:
    """As SVG. `outcome` names the survival curve."""
    foot = (
        "Read each value's points off the top ruler, and add them up. Find the sum on the ruler of total "
        f"points, and read straight down. Rulers cover 98% of the training patients. {caveat}"
    )
    return svg_text(
        lambda: _draw(list(rulers(points, months)), {"head": f"{title}: {outcome}", "foot": foot})
    )
