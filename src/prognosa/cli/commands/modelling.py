"""train, predict and update."""

from pathlib import Path
from typing import Annotated

import typer

from prognosa.cli import options
from prognosa.support import layouts
from prognosa.support.output import atomic_file, check_csv, check_output, write_csv
from prognosa.support.parallel import workers
from prognosa.support.wording import counted

app = typer.Typer()

OutModel = Annotated[Path, typer.Option("--out", metavar="MODEL", help="The folder to save the model in.")]


@app.command()
def train(
    cohort: options.CohortPath,
    out: OutModel,
    model: Annotated[str, typer.Option(metavar="NAME", help=options.MODEL_HELP)] = "bayes",
    prior: Annotated[
        list[Path] | None,
        typer.Option(metavar="MODEL", help="A model of another cohort to borrow from. Repeatable."),
    ] = None,
    modalities: options.Modalities = None,
    assignments: options.Assignments = None,
    settings: options.SettingsFile = None,
    folds: Annotated[
        int | None, options.whole_number(2, help="Also cross-validate, and keep the accuracy in the model.")
    ] = None,
    curve: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write a network's losses by epoch.")
    ] = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Train a model on every patient, and save it."""
    import prognosa

    check_output(out, layouts.MODEL)
    if curve is not None:
        from prognosa.models.learner import NETWORKS

        if model not in NETWORKS:
            raise typer.BadParameter(f"{model} has no epochs. Choose a network.", param_hint="--curve")
        check_csv(curve)
    with workers(jobs, cluster):
        trained = prognosa.train(
            prognosa.read_cohort(cohort),
            model,
            modalities=options.split_names(modalities),
            settings=options.gather_settings(settings, assignments),
            priors=prior or (),
            folds=folds,
            seed=seed,
            device=device,
        )
    trained.save(out)
    if curve is not None:
        write_csv(trained.training_curve(), curve)
    typer.echo(f"Saved {model} in {out}")


@app.command()
def predict(
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: options.OutCsv,
    months: Annotated[
        str, typer.Option(metavar="M,M", help="The months at which to give survival.")
    ] = "12,36,60",
    survived: Annotated[
        float,
        typer.Option(
            metavar="M", help="The patients are known to be event-free at this month.", show_default=False
        ),
    ] = 0,
    embeddings: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also write each patient's embedding.")
    ] = None,
    modalities: options.Modalities = None,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Forecast each patient from whichever modalities they have."""
    import prognosa

    check_csv(out)
    if embeddings is not None:
        if embeddings.resolve() == out.resolve():
            raise typer.BadParameter("That is the file for the forecasts.", param_hint="--embeddings")
        check_csv(embeddings)
    asked = options.split_months(months)
    patients = prognosa.read_cohort(cohort, outcomes=False)
    trained, names = prognosa.load(model, device), options.split_names(modalities)
    with workers(jobs, cluster), atomic_file(out) as scratch:
        if trained.readers:
            from prognosa.api.imaging_findings import predict_with_findings

            images = scratch.with_name(f"{out.stem}_images")
            forecast, findings = predict_with_findings(trained, patients, images, names, survived)
        else:
            forecast, findings = trained.predict(patients, names, survived=survived), None
        frame = forecast.to_frame(asked)
        write_csv(frame if findings is None else frame.join(findings), scratch)
    if embeddings is not None:
        write_csv(forecast.embeddings(), embeddings)
    if forecast.scale is not None and max(asked) > forecast.months[-1]:
        typer.echo(
            f"Training follow-up ends at month {forecast.months[-1]:g}; later months are blank.", err=True
        )
    typer.echo(f"Wrote forecasts for {counted(len(forecast), 'patient')} to {out}")


@app.command()
def update(
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: OutModel,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="COHORT", help="Held-out earlier patients, to measure what is forgotten."),
    ] = None,
    modalities: options.Modalities = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Learn from new patients without the old data, and save the result as a new model."""
    import prognosa
    from prognosa.api.updating import describe_update
    from prognosa.support.errors import InputError

    # Unlike other output, a model that has been updated may be impossible to make again.
    if (out / "model.json").exists() and not force:
        raise InputError(f"{out} holds a model, and update never overwrites one without --force.")
    check_output(out, layouts.MODEL)
    with workers(jobs, cluster):
        updated = prognosa.update(
            prognosa.load(model, device),
            prognosa.read_cohort(cohort),
            reference=None if reference is None else prognosa.read_cohort(reference),
            modalities=options.split_names(modalities),
            settings=options.gather_settings(None, assignments),
            seed=seed,
        )
    updated.save(out)
    typer.echo(describe_update(updated))
    typer.echo(f"Saved the updated model in {out}")
