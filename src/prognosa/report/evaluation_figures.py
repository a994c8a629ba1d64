"""Which figures an evaluation gets, each drawn from its metrics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from prognosa.evaluation.arms import BASELINE, NULL_MODEL
from prognosa.report.forest import Panel, forest
from prognosa.report.model_figures import confusion_matrix, modality_weights
from prognosa.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Drawing,
)
from prognosa.report.survival_figures import calibration_plots, decision_curves

MODEL_COLOURS = (BLUE, GREEN, PURPLE, RED, SKY, INK)
TITLES = {"harrell_c": "Harrell's C", "mean_class_auc": "Mean class AUC", "accuracy": "Accuracy"}


def figures_from(metrics: dict[str, Any]) -> Iterator[tuple[str, Drawing]]:
    """Each figure's name and drawing."""
    names = [metrics["primary"], *(name for name in metrics["models"] if name != metrics["primary"])]
    colours = {name: MODEL_COLOURS[at % len(MODEL_COLOURS)] for at, name in enumerate(names)}
    colours |= {BASELINE: ORANGE, NULL_MODEL: GREY}
    if metrics["verdicts"][0]["difference"]["value"] is not None:
        yield "comparison", _comparison(metrics, colours)
    if metrics["ablation"]:
        yield "ablation", _ablation(metrics["ablation"], metrics["verdicts"][0]["metric"])
    if weights := metrics["modality_weights"].get(metrics["primary"]):
        yield "modality_weights", modality_weights(weights)
    if (survival := metrics["survival"]) and survival["decision_curves"]:
        yield "calibration", calibration_plots(survival["calibration"], colours)
        yield "decision_curves", decision_curves(survival["decision_curves"], colours)
    if label := metrics["label"]:
        yield "confusion", confusion_matrix(label["classes"], np.array(label["confusion"]))
    metric = "harrell_c" if survival else "accuracy"
    rows = {
        f"{split['title']}: {row['group']}": row
        for split in metrics["subgroups"]
        for row in split["rows"]
        if metric in row
    }
    centres = {row["centre"]: row for row in (metrics["centres"] or {"rows": []})["rows"] if metric in row}
    for name, own in {"subgroups": rows, "centres": centres}.items():
        if own:
            yield name, _subgroups(own, metric, metrics["models"][metrics["primary"]][metric]["value"])


def _comparison(metrics: dict[str, Any], colours: dict[str, str]) -> Drawing:
    metric, reference = (metrics["verdicts"][0][key] for key in ("metric", "reference"))
    # A comparator that only some patients have is not on the same footing.
    partial = {
        name
        for name, own in metrics["comparators"].items()
        if own["patients"] < metrics["cohort"]["with_outcome"]
    }
    models = {
        name: scores for name, scores in metrics["models"].items() if name not in {NULL_MODEL, *partial}
    }
    gains = [metrics["differences"].get(name, {}).get(reference, {}).get(metric) for name in models]
    panels = [
        Panel(TITLES[metric], [scores[metric] for scores in models.values()]),
        Panel(f"Gain over {'chance' if reference == NULL_MODEL else reference}", gains, 0),
    ]
    if "brier_skill" in metrics["models"][metrics["primary"]]:
        panels.append(Panel("Brier skill", [scores.get("brier_skill") for scores in models.values()], 0))
    return forest(list(models), panels, [colours[name] for name in models])


def _ablation(ablation: dict[str, Any], metric: str) -> Drawing:
    def column(key: str) -> list[Any]:
        return [(found[key] or {}).get(metric) for found in ablation.values()]

    panels = [
        Panel(f"{TITLES[metric]} alone", column("alone"), 0.5),
        Panel(f"Gain when added to {next(iter(ablation))}", column("gain_when_added"), 0),
        Panel("Loss when left out", column("loss_when_left_out"), 0),
    ]
    return forest(list(ablation), panels)


def _subgroups(rows: dict[str, Any], metric: str, overall: float | None) -> Drawing:
    panels = [Panel(TITLES[metric], [row[metric] for row in rows.values()], overall)]
    if any("gain" in row for row in rows.values()):
        panels.append(Panel("Gain over baseline", [row.get("gain") for row in rows.values()], 0))
    return forest(list(rows), panels)
