"""evaluate and validate."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prognosa.cli import options
from prognosa.support import layouts
from prognosa.support.notes import worded
from prognosa.support.output import check_output

if TYPE_CHECKING:
    from prognosa.api.results import Evaluation
    from prognosa.cohort.cohort import Cohort

app = typer.Typer()

Baseline = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="The modalities or columns to beat.", show_default="the first modality"),
]
Ablate = Annotated[
    bool, typer.Option("--ablate", help="Also score each modality alone, added to the first, and left out.")
]
Horizons = Annotated[str, typer.Option("--months", metavar="M,M", help="The months at which to score.")]
Subgroups = Annotated[
    str,
    typer.Option(metavar="A,B", help="Columns to report results by, besides sex, age, race, stage and site."),
]
Thresholds = Annotated[
    str,
    typer.Option(
        "--threshold", metavar="R,R", help="Risks at which one would act, such as 20%, for net benefit."
    ),
]
Treatment = Annotated[
    str | None,
    typer.Option(
        metavar="COLUMN",
        help="Test whether this treatment's benefit varies with risk.",
        show_default="found by name",
    ),
]
Manuscript = Annotated[
    bool,
    typer.Option("--manuscript", help="Also write report.docx, figures for print and a TRIPOD+AI checklist."),
]


def _draw_aside(context: typer.Context, jobs: int | None) -> None:
    """Importing matplotlib and drawing take longer than a small study's fits, so a spare core does both."""
    from prognosa.support.sidecar import sidecar

    if "matplotlib.figure" not in sys.modules:
        context.with_resource(sidecar("prognosa.report.warm_up:warm_up", jobs))


def _read(path: Path, out: Path) -> "Cohort":
    """Refuse what can be refused before the long part, and echo how the outcome was read."""
    import prognosa

    check_output(out, layouts.EVALUATION)
    cohort: Cohort = prognosa.read_cohort(path)
    for note in cohort.notes:
        typer.echo(worded(note, "terminal"), err=True)
    line = f"{cohort.name}: {len(cohort):,} patients"
    if (outcome := cohort.outcome) is not None:
        known, events = int(outcome.known.sum()), int(outcome.event[outcome.known].sum())
        ended = int(outcome.ended.sum())
        line += f"; {events:,} events, " + f"{ended - events:,} competing, " * (ended > events)
        line += f"{known - ended:,} censored, {len(cohort) - known:,} with a blank outcome"
    typer.echo(line, err=True)
    return cohort


def _finish(result: "Evaluation", out: Path, manuscript: bool) -> None:
    page = result.report(out, manuscript=manuscript)
    typer.echo(f"{result.verdict}\nWrote {page}")


def _check_models(folder: Path, names: list[str]) -> None:
    """Before the work, as far as can be told without the folds' names."""
    for name in names:
        for own in (folder / name / "repeat_1_fold_1", *(folder / name).glob("repeat_*_fold_*")):
            check_output(own, layouts.MODEL)


def _save_models(result: "Evaluation", folder: Path) -> None:
    from prognosa.imaging.batches import file_stems

    # A fold's name comes from the user's file.
    stems = file_stems([f"repeat_{repeat}_fold_{fold}" for _, repeat, fold in result.models])
    count = len(stems) // len({name for name, *_ in result.models})
    for at, ((name, *_), model) in enumerate(result.models.items()):
        model.save(folder / name / stems[at % count])
    typer.echo(f"Saved {len(stems)} models under {folder}")


@app.command()
def evaluate(
    context: typer.Context,
    cohort: options.CohortPath,
    out: options.OutFolder,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help=f"{options.MODEL_HELP} Repeatable.", show_default="bayes"),
    ] = None,
    folds: Annotated[
        str, typer.Option(metavar="N|FILE", help="How many folds, or a table of patient_id and fold.")
    ] = "5",
    repeats: Annotated[
        int, options.whole_number(1, help="How many times to split anew, or how many seeds for a folds file.")
    ] = 1,
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Keep each value of this column, such as site, in one fold, and give results for each.",
        ),
    ] = None,
    listed_only: Annotated[
        bool, typer.Option("--listed-only", help="Do not train on patients whom the folds file leaves out.")
    ] = False,
    baseline: Baseline = None,
    ablate: Ablate = False,
    modalities: options.Modalities = None,
    months: Horizons = "12,36,60",
    subgroups: Subgroups = "",
    thresholds: Thresholds = "",
    treatment: Treatment = None,
    manuscript: Manuscript = False,
    fold_models: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each fold's model under this folder.")
    ] = None,
    prior: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL", help="See whether borrowing from this model helps. Repeatable."),
    ] = None,
    assignments: options.Assignments = None,
    settings: options.SettingsFile = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Cross-validate, and report whether the added data beat the baseline.

    A long run that is stopped resumes from its finished folds when the same command is given again.
    """
    _draw_aside(context, jobs)
    import prognosa
    from prognosa.evaluation.checkpoint import resumable

    if fold_models is not None:
        _check_models(fold_models, model or ["bayes"])
    with prognosa.workers(jobs, cluster), resumable():
        result = prognosa.evaluate(
            _read(cohort, out),
            model or "bayes",
            folds=folds,
            repeats=repeats,
            group_by=group_by,
            listed_only=listed_only,
            baseline=baseline,
            ablate=ablate,
            modalities=modalities,
            settings=options.gather_settings(settings, assignments),
            priors=prior or (),
            months=options.split_months(months),
            subgroups=subgroups,
            thresholds=thresholds,
            treatment=treatment,
            keep_models=fold_models is not None,
            seed=seed,
            device=device,
        )
        _finish(result, out, manuscript)
        if fold_models is not None:
            _save_models(result, fold_models)


@app.command()
def validate(
    context: typer.Context,
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: options.OutFolder,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Give results for each value of this column, such as site."),
    ] = None,
    baseline: Baseline = None,
    ablate: Ablate = False,
    modalities: options.Modalities = None,
    months: Horizons = "12,36,60",
    subgroups: Subgroups = "",
    thresholds: Thresholds = "",
    treatment: Treatment = None,
    manuscript: Manuscript = False,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Score a saved model on patients from elsewhere, and write the same report as evaluate."""
    _draw_aside(context, jobs)
    import prognosa

    trained = prognosa.load(model, device)
    with prognosa.workers(jobs, cluster):
        result = prognosa.validate(
            trained,
            _read(cohort, out),
            group_by=group_by,
            baseline=baseline,
            ablate=ablate,
            modalities=modalities,
            months=options.split_months(months),
            subgroups=subgroups,
            thresholds=thresholds,
            treatment=treatment,
            seed=seed,
        )
        _finish(result, out, manuscript)
