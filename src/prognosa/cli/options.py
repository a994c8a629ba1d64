"""Arguments and options that several commands share."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from prognosa.support.errors import InputError
from prognosa.support.output import forcing
from prognosa.support.threads import limited_threads

MODEL_HELP = (
    "bayes, cox, km, madsurv, cross-attention, masked-transformer, deepsurv, mlp, snn, "
    "snn-transformer, porpoise, mcat, survpath, cmta, ld-cvae or ensemble."
)


def whole_number(least: int, most: float = math.inf, **keys: Any) -> Any:
    """An option whose range is told to one who misses it. Typer's own would print it in the help."""

    def parse(text: str) -> int:
        with suppress(ValueError):
            if least <= int(text) <= most:
                return int(text)
        wanted = f"from {least} " + ("up" if most == math.inf else f"to {most}")
        raise typer.BadParameter(f'"{text}" is not a whole number {wanted}.')

    return typer.Option(parser=parse, metavar="N", **keys)


def _limit_threads(context: typer.Context, jobs: int | None) -> int | None:
    """For the whole command: reading a cohort can use every core too."""
    if jobs is not None:
        context.with_resource(limited_threads(jobs))
    return jobs


CohortPath = Annotated[
    Path, typer.Argument(metavar="COHORT", help="A cohort.toml, or the folder that holds one.")
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A folder written by train or update.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write.")]
OutCsv = Annotated[Path, typer.Option("--out", metavar="FILE.csv", help="The table to write.")]
Seed = Annotated[int, whole_number(0, 2**31 - 1, help="The same seed gives the same result.")]
Modalities = Annotated[str | None, typer.Option(metavar="A,B", help="Use only these modalities.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A model's setting. Repeatable.")
]
SettingsFile = Annotated[
    Path | None, typer.Option("--settings", metavar="FILE", help="A settings file, such as tune writes.")
]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where networks run.")]
Jobs = Annotated[
    int | None, whole_number(1, help="Cores to use.", show_default="all", callback=_limit_threads)
]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")]


def _force_for_this_command(context: typer.Context, asked: bool) -> bool:
    context.with_resource(forcing(asked))
    return asked


Force = Annotated[
    bool,
    typer.Option(
        "--force",
        callback=_force_for_this_command,
        help="Replace files at --out that Prognosa did not write, or that were edited since.",
    ),
]


def split_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    if names := [name.strip() for name in text.split(",") if name.strip()]:
        return names
    raise InputError("An option was given an empty list. Name at least one, or leave the option out.")


def split_months(text: str) -> list[float]:
    try:
        return [float(month) for month in text.split(",")]
    except ValueError:
        raise InputError(f'--months is "{text}". Give numbers of months, such as 12,36,60.') from None


def gather_settings(file: Path | None, assignments: list[str] | None) -> dict[str, object]:
    """The keys of a TOML settings file, overridden by each --set."""
    import tomllib

    if file is not None and file.is_dir():
        file /= "settings.toml"  # The folder that tune wrote.
    try:
        text = "" if file is None else file.read_text(encoding="utf-8-sig")
        settings = tomllib.loads(text)
    except ValueError as error:
        raise InputError(f"{file} is not a TOML file of key = value lines: {error}") from error
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f'--set is "{assignment}". Write it as key=value.')
        settings[key.strip()] = value.strip()
    if file is None:
        return settings
    from prognosa.evaluation.tuned import SearchRecord, TunedSettings

    return TunedSettings(settings, SearchRecord.in_text(text))
