"""The `prognosa` program."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from prognosa.cli.commands import (
    advice,
    cohorts,
    demo,
    evaluation,
    explanation,
    imaging,
    modelling,
    publishing,
    serve,
    tuning,
)
from prognosa.support.errors import InputError
from prognosa.support.notes import worded
from prognosa.support.output import protecting_inputs
from prognosa.support.progress import show_progress
from prognosa.support.version import __version__

BAD_INPUT = 2
# At Python's own 700, looking for cycles among the libraries' objects takes a tenth of a short command.
OBJECTS_BETWEEN_COLLECTIONS = 100_000
PANELS = {
    "Get started": ["demo", "init", "import", "check"],
    "Build and test a model": ["evaluate", "tune", "train", "validate", "update"],
    "Use it": ["predict", "explain", "advise", "serve", "publish"],
    "Images": ["segment", "measure"],
    "Study which test comes next": ["compare-policies", "agent"],
}


def _show_flags_bare(command: Any, ctx: Any) -> None:
    """Typer's help would follow each with `<bool>`, as if it took a value."""
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _show_flags_bare(inner, ctx)


class InWorkflowOrder(TyperGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _show_flags_bare(self, ctx)
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: Any) -> list[str]:
        place = {name: panel for panel, names in PANELS.items() for name in names}
        for name, command in self.commands.items():
            command.rich_help_panel = place[name]  # type: ignore[attr-defined]
        return list(place)


app = typer.Typer(
    cls=InWorkflowOrder, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
for family in (advice, cohorts, demo, evaluation, explanation, imaging, modelling, publishing, serve, tuning):
    app.add_typer(family.app)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"prognosa {__version__}")
        raise typer.Exit


@app.callback()
def prognosa(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Cancer prognosis from clinical tables, genomics, CT and slides."""


class TerminalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        given = tuple(
            worded(part, "terminal") if isinstance(part, str) else part for part in record.args or ()
        )
        return str(record.msg) % given if given else str(record.msg)


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Always ends in `SystemExit`."""
    log = logging.getLogger("prognosa")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(TerminalFormatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # Idle threads of BLAS spin as NumPy and SciPy load, and busy ones gain nothing: see `one_thread`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    thresholds = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    try:
        with show_progress(), protecting_inputs():
            app(arguments, prog_name="prognosa")
    except (InputError, OSError) as error:
        print("Error:", error.worded("terminal") if isinstance(error, InputError) else error, file=sys.stderr)
        raise SystemExit(BAD_INPUT) from None
    finally:
        log.removeHandler(handler)
        gc.set_threshold(*thresholds)
