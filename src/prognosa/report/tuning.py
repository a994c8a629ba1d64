"""The tuning report, and the files that go with it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from prognosa.evaluation.arms import BASELINE, NULL_MODEL
from prognosa.evaluation.metrics import plain
from prognosa.models.learner import Learner
from prognosa.report import style
from prognosa.report.page import write_report
from prognosa.support.output import csv_text
from prognosa.tuning.objective import LOWER_IS_BETTER, METRICS
from prognosa.tuning.search import TUNED, UNTUNED, Search
from prognosa.tuning.space import ends_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PANELS_ACROSS = 4
# An end of a range is this share of it, on the scale on which it is searched.
NEAR_END = 0.02


def write_tuning(search: Search, folder: Path) -> Path:
    plan, study = search.plan, search.held_out
    metrics = {key: name for key, name in METRICS.items() if key in study.scores[TUNED]}
    scores = {arm: {key: search.score(arm, key) for key in metrics} for arm in study.arms}
    gains = {arm: {key: search.gain(arm, key) for key in metrics} for arm in study.arms if arm != TUNED}
    summary = {
        "model": plan.arm.model,
        "settings": search.settings,
        "score": plan.metric,
        "verdict": search.verdict,
        "held_out": {"patients": len(plan.aside.tested), "scores": scores, "tuned_minus": gains},
        "search": {
            "patients": len(plan.aside[0].train),
            "folds": plan.folds.description,
            "trials": len(search.trials),
            "failed": int(search.trials["score"].isna().sum()),
            "best_score": search.trials["best_so_far"].iloc[-1],
        },
    }
    names = {TUNED: "Tuned", UNTUNED: "Untuned", NULL_MODEL: "Kaplan-Meier"}
    if study.baseline is not None:
        names[BASELINE] = f"Untuned, {study.baseline.inputs} alone"
    context = summary | {
        "cohort": plan.cohort.name,
        "simulated": plan.cohort.simulated,
        "metrics": metrics,
        "score_name": METRICS[plan.metric],
        "names": names,
        "searched": _searched(search),
        "fixed": plan.arm.learner.changes,
    }
    files = {
        "settings.toml": search.settings_toml,
        "trials.csv": csv_text(search.trials),
        "holdout.csv": csv_text(pd.DataFrame({"patient_id": plan.cohort.ids[plan.aside.tested], "fold": 1})),
        "tuning.json": json.dumps(plain(summary), indent=2) + "\n",
    }
    figures = style.svgs({"convergence": _draw_convergence(search), "settings": _draw_settings(search)})
    return write_report(folder, "tuning.html", context, figures, files)


def _searched(search: Search) -> list[dict[str, Any]]:
    defaults, rows = Learner.of(search.plan.arm.model).settings, []
    for name, distribution in search.plan.space.items():
        numbers = np.array([*ends_of(distribution), search.best[name]], dtype=float)
        low, high, best = np.log(numbers) if _is_logarithmic(distribution) else numbers
        rows.append(
            {
                "name": name,
                "range": "{:g} to {:g}".format(*ends_of(distribution)),
                "untuned": "automatic" if (usual := getattr(defaults, name)) is None else f"{usual:g}",
                "tuned": f"{search.best[name]:.4g}",
                "at_end": min(best - low, high - best) < NEAR_END * (high - low),
            }
        )
    return rows


def _is_logarithmic(distribution: Any) -> bool:
    return bool(getattr(distribution, "log", True))


def _draw_trials(axes: Axes, search: Search, across: str) -> None:
    trials = search.trials
    sign = -1 if search.plan.metric == LOWER_IS_BETTER else 1
    goodness = sign * trials["score"]
    # One ruined fit would flatten the rest, so the worst are drawn at the edge.
    floor = goodness.quantile(0.25) - 2 * max(goodness.max() - goodness.quantile(0.25), 1e-3)
    beyond, best = ~(goodness >= floor), goodness.idxmax()
    axes.plot(trials[across][~beyond], trials["score"][~beyond], "o", color=style.GREY, alpha=0.6, mew=0)
    axes.plot(trials[across][beyond], np.full(beyond.sum(), sign * floor), "x", color=style.GREY)
    axes.plot(trials[across][best], trials["score"][best], "*", color=style.RED, markersize=11, zorder=3)
    axes.set_xlabel(across)
    axes.grid(axis="y")


@style.drawing
def _draw_convergence(search: Search) -> Figure:
    figure = style.new_figure(2.7)
    axes = figure.subplots()
    _draw_trials(axes, search, "trial")
    axes.step(search.trials["trial"], search.trials["best_so_far"], where="post", color=style.BLUE)
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="Trial", ylabel=f"{METRICS[search.plan.metric]} in the search")
    return figure


@style.drawing
def _draw_settings(search: Search) -> Figure:
    space = search.plan.space
    across = min(len(space), PANELS_ACROSS)
    down = -(-len(space) // across)
    figure = style.new_figure(2.3 * down)
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, (name, distribution) in zip(panels, space.items(), strict=False):
        _draw_trials(axes, search, name)
        if _is_logarithmic(distribution):
            axes.set_xscale("log", base=2 if hasattr(distribution, "choices") else 10)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
        else:
            axes.locator_params(axis="x", nbins=4, integer=isinstance(search.best[name], int))
    for unused in panels[len(space) :]:
        unused.remove()
    panels[0].set_ylabel(METRICS[search.plan.metric])
    return figure
