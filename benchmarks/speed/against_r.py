"""From file to answer, beside what a researcher would write in R."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.outcomes.simulated import Study
from benchmarks.speed.commands import command, process
from benchmarks.speed.race import Race
from prognosa.cohort.simulation import draw_outcome
from prognosa.survival.concordance import concordance

PACKAGES = "library(survival); library(glmnet); library(data.table)"
READ = """
folder <- commandArgs(TRUE)[1]
outcome <- data.table::fread(file.path(folder, "outcomes.csv"))
values <- data.table::fread(file.path(folder, "values.csv"))
y <- survival::Surv(outcome$months, outcome$died)
x <- as.matrix(values[match(outcome$patient_id, patient_id), -1])
"""
COXPH = READ + "fit <- survival::coxph(y ~ x)"
# The settings of `peers.tuned_coxnet`. At its defaults, glmnet takes many times longer.
QUICK = ", alpha = 0.5, lambda.min.ratio = 0.05, thresh = 1e-4"
GLMNET = (
    READ
    + """
set.seed(0); fold <- sample(rep_len(1:5, nrow(x))); risk <- numeric(nrow(x))
for (k in 1:5) {{
  fit <- glmnet::cv.glmnet(x[fold != k, ], y[fold != k], family = "cox", nfolds = 5, nlambda = 30{settings})
  risk[fold == k] <- predict(fit, x[fold == k, ], s = "lambda.min")
}}
print(survival::concordance(y ~ risk, reverse = TRUE))
"""
)
# A model that can give curves, as ours can, needs `survfit` too. A competing cause gets its own.
DESIGNS = """
d <- data.table::fread(commandArgs(TRUE)[1]); library(survival)
terms <- c(grep("^x", names(d), value = TRUE), if (length(unique(d$centre)) > 1) "strata(centre)")
for (cause in setdiff(d$status, 0)) {
  d$event <- d$status == cause
  left <- if (any(d$entry > 0)) "Surv(entry, months, event)" else "Surv(months, event)"
  curves <- survfit(coxph(reformulate(terms, left), d), se.fit = FALSE)
}
"""
DESIGN_NAMES = {"entry": "delayed entry", "strata": "strata", "competing": "competing events"}
# R stays open and answers each line, so that its start is not timed.
CONCORDANCE = """
d <- data.table::fread(commandArgs(TRUE)[1]); y <- survival::Surv(d$months, d$died)
asks <- file("stdin", "r")
while (length(readLines(asks, 1))) {
  cat(survival::concordancefit(y, d$risk, reverse = TRUE, std.err = FALSE)$concordance, "\\n")
  flush(stdout())
}
"""
COHORT = """
[outcome]
file = "outcomes.csv"
time = "months"
unit = "months"
event = "died"
event_value = 1

[[modality]]
name = "values"
file = "values.csv"
kind = "{kind}"
"""


def absence() -> str | None:
    if shutil.which("Rscript") is None:
        return "there is no Rscript on the PATH"
    if subprocess.run(["Rscript", "-e", PACKAGES], capture_output=True).returncode:
        return "R lacks survival, glmnet or data.table"
    return None


def write_study(folder: Path, patients: int, columns: int, kind: str) -> Path:
    """Columns that share 20 hidden factors, of which three drive the hazard."""
    rng = np.random.default_rng(patients)
    factors = rng.standard_normal((patients, 20))
    values = factors @ rng.standard_normal((20, columns)) / 5 + rng.standard_normal((patients, columns))
    outcome = draw_outcome(factors[:, :3].sum(axis=1) / 2, rng)
    ids = pd.Index([f"P{row:06d}" for row in range(patients)], name="patient_id")
    folder.mkdir()
    pd.DataFrame(values.round(4), ids, [f"G{at}" for at in range(columns)]).to_csv(folder / "values.csv")
    pd.DataFrame({"months": outcome.months, "died": 1 * outcome.event}, ids).to_csv(folder / "outcomes.csv")
    (folder / "cohort.toml").write_text(COHORT.format(kind=kind), encoding="utf-8")
    return folder


def _script(folder: Path, name: str, text: str) -> Path:
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@contextmanager
def _concordance_race(folder: Path, patients: int) -> Iterator[Race]:
    rng = np.random.default_rng(patients)
    risk = rng.standard_normal(patients)
    outcome, file = draw_outcome(risk, rng), folder / "risks.csv"
    pd.DataFrame({"months": outcome.months, "died": 1 * outcome.event, "risk": risk}).to_csv(file)
    words = ["Rscript", _script(folder, "concordance.R", CONCORDANCE), file]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as session:

        def in_r() -> float:
            print(file=session.stdin, flush=True)
            return float(session.stdout.readline())

        assert abs(in_r() - concordance(outcome, risk)) < 1e-6
        ours = partial(concordance, outcome, risk)
        yield Race(
            f"C-index, {patients:,} patients", "library", ours, {"R: concordancefit": in_r}, 2, rounds=9
        )


def _design_races(folder: Path) -> Iterator[Race]:
    script = _script(folder, "designs.R", DESIGNS)
    for (design, name), patients in product(DESIGN_NAMES.items(), (1_000, 100_000)):
        study = Study.draw([design], patients, 0, 40).write(folder / f"{design}{patients}")
        yield Race(
            f"`train` from CSV, with {name}, {patients:,} x 40 columns",
            "CLI",
            command("train", study, "--out", study / "model"),
            {"R: fread, coxph and survfit": process("Rscript", script, study / "data.csv")},
        )


def races() -> Iterator[Race]:
    if reason := absence():
        print(f"Skipped the races with R: {reason}. See docs/results/speed.md.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["PROGNOSA_CACHE"] = str(folder / "cache")
        coxph = _script(folder, "coxph.R", COXPH)
        glmnet = _script(folder, "glmnet.R", GLMNET.format(settings=QUICK))
        for patients, columns, target in ((100_000, 120, 3), (2_000, 20, None)):
            study = write_study(folder / f"tall{patients}", patients, columns, "table")
            yield Race(
                f"`train` from CSV, {patients:,} x {columns} columns",
                "CLI",
                command("train", study, "--out", study / "model"),
                {"R: fread and coxph": process("Rscript", coxph, study)},
                target,
            )
        for patients, columns, target in ((500, 2_000, 3), (300, 10_000, None)):
            study = write_study(folder / f"wide{patients}", patients, columns, "expression")
            yield Race(
                f"`evaluate` from CSV, with its report, {patients} x {columns:,} genes",
                "CLI",
                command("evaluate", study, "--out", study / "results"),
                {"R: five folds of cv.glmnet": process("Rscript", glmnet, study)},
                target,
            )
        yield from _design_races(folder)
        with _concordance_race(folder, 100_000) as race:
            yield race
