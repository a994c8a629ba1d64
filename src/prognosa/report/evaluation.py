"""The report of `evaluate` and `validate`."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from prognosa.evaluation.hazard_ratios import risk_group_outcomes
from prognosa.evaluation.study import Study
from prognosa.report import forecast_tables, patient_tables, score_tables
from prognosa.report.checklist import checklist
from prognosa.report.evaluation_figures import figures_from
from prognosa.report.page import compile_templates, is_page, render, write_report
from prognosa.report.style import start_drawing
from prognosa.report.survival_figures import risk_group_curves
from prognosa.report.tables import ReportTable
from prognosa.support.layouts import WORD_SUFFIX
from prognosa.support.output import atomic_file, csv_text

TEMPLATE = "evaluation.html"


def tables_from(metrics: dict[str, Any]) -> dict[str, ReportTable]:
    """By the name of each one's CSV file."""
    tables = {
        "added_value": score_tables.added_value(metrics),
        "patients": patient_tables.patients(metrics),
        "modalities": patient_tables.modalities(metrics),
        "sample_size": patient_tables.sample_size(metrics),
        "ablation": score_tables.ablation(metrics),
        "modality_weights": score_tables.modality_weights(metrics),
        "centres": forecast_tables.centres(metrics),
        "subgroups": forecast_tables.subgroups(metrics),
    }
    if survival := metrics["survival"]:
        subject = metrics["cohort"]["words"]["incidence" if survival["competing_risks"] else "curve"]
        null_name = "Aalen-Johansen" if survival["competing_risks"] else "Kaplan-Meier"
        tables |= {
            "comparators": score_tables.comparators(metrics),
            "performance": score_tables.scores(
                metrics, score_tables.survival_scores(metrics), subject, null_name
            ),
            "other_models": score_tables.other_models(metrics, ("harrell_c", "brier_skill")),
            "hazard_ratios": patient_tables.hazard_ratios(metrics),
            "treatment": patient_tables.treatments(metrics),
            "risk_groups": forecast_tables.risk_groups(metrics),
        }
    if survival and survival["decision_curves"]:
        tables |= {
            "calibration": forecast_tables.calibration(metrics),
            "net_benefit": forecast_tables.net_benefit(metrics),
        }
    if metrics["label"]:
        tables |= {
            "label": score_tables.scores(metrics, score_tables.LABEL_SCORES, "The label", "Class shares"),
            "label_other_models": score_tables.other_models(metrics, ("mean_class_auc", "accuracy")),
            "classes": score_tables.classes(metrics),
        }
    return {name: table for name, table in tables.items() if table}


def write_evaluation(
    path: str | Path,
    study: Study,
    metrics: dict[str, Any],
    frames: Callable[[], Mapping[str, pd.DataFrame]],
    manuscript: bool = False,
) -> Path:
    """Every number on the page is one of `metrics`. `frames` are written beside it, by file name."""
    drawings = dict(figures_from(metrics))
    if study.survival is not None:
        meaning = metrics["cohort"]["words"][
            "incidence" if metrics["survival"]["competing_risks"] else "curve"
        ]
        drawings["kaplan_meier"] = risk_group_curves(
            *risk_group_outcomes(study.survival, study.primary), meaning
        )
    word_alone = Path(path).suffix.lower() == WORD_SUFFIX
    in_word = word_alone or (manuscript and not is_page(path))
    drawn = start_drawing(drawings, for_print=in_word)
    # All that needs no figure comes first, while another process may be drawing them.
    compile_templates(TEMPLATE)
    tables = tables_from(metrics) | ({"tripod_ai": checklist(metrics)} if manuscript or word_alone else {})
    context = {
        **metrics,
        "simulated": metrics["cohort"]["simulated"],
        "tables": tables,
        "median_cell": forecast_tables.median,
    }
    files: dict[str, str | bytes] = {}
    if not (word_alone or is_page(path)):
        files |= {name: csv_text(frame) for name, frame in frames().items()}
        files |= {f"tables/{name}.csv": csv_text(table.to_frame()) for name, table in tables.items()}
        files["metrics.json"] = json.dumps(metrics, indent=1, allow_nan=False) + "\n"
    figures, printed = drawn()
    if in_word:
        from prognosa.report.word import word_document

        word = word_document(
            render(TEMPLATE, context, figures), {name: own["png"] for name, own in printed.items()}
        )
        if word_alone:
            with atomic_file(path) as scratch:
                scratch.write_bytes(word)
            return Path(path)
        files |= {
            f"figures/{name}.{suffix}": data for name, own in printed.items() for suffix, data in own.items()
        }
        files["report.docx"] = word
    return write_report(path, TEMPLATE, context, figures, files)
