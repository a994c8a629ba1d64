"""explain."""

from typing import Annotated

import typer

from prognosa.cli import options
from prognosa.support import layouts
from prognosa.support.output import check_output
from prognosa.support.wording import counted

app = typer.Typer()


@app.command()
def explain(
    model: options.ModelPath,
    cohort: options.CohortPath,
    out: options.OutFolder,
    months: Annotated[
        str, typer.Option(metavar="M", help="Explain the chance of the event by this month.")
    ] = "36",
    patients: Annotated[
        list[str] | None,
        typer.Option(
            "--patients",
            "--patient",
            metavar="ID,ID",
            help="Give only these a printable page and rows by feature, or: all. Repeatable.",
            show_default="everyone up to 12, else three examples",
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="CLASS", help="The subtype to explain.", show_default="each one's likeliest"),
    ] = None,
    modalities: options.Modalities = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    jobs: options.Jobs = None,
    cluster: options.Cluster = None,
    force: options.Force = False,
) -> None:
    """Share each forecast out among the patient's columns, pathways and modalities."""
    import prognosa

    check_output(out, layouts.EXPLANATION)
    asked = options.split_months(months)
    with prognosa.workers(jobs, cluster):
        explained = prognosa.explain(
            prognosa.load(model, device),
            prognosa.read_cohort(cohort, outcomes=False),
            months=asked,
            label=label,
            modalities=options.split_names(modalities),
            seed=seed,
        )
    # An identifier may itself hold a comma.
    whole = patients and set(patients) <= set(explained.cohort.ids)
    page = explained.report(
        out, patients if whole or not patients else options.split_names(",".join(patients))
    )
    typer.echo(f"Explained {counted(len(explained.cohort), 'patient')} in {page}")
