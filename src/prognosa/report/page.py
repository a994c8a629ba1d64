"""Writing a report: one self-contained page, with its figures and tables beside it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prognosa.support.layouts import PAGE_SUFFIXES, REPORTS
from prognosa.support.output import atomic_file, atomic_folder
from prognosa.support.version import __version__
from prognosa.support.wording import stated_p

if TYPE_CHECKING:
    import jinja2

PAGE_NAME = "report.html"
SHARED_TEMPLATES = ("base.html", "macros.html", "table.html", "report.css")
ABSENT = "\N{EN DASH}"


def number(value: float | None, digits: int = 3, signed: bool = False) -> str:
    """
    >>> number(0.01234, signed=True), number(1200, 0)
    ('+0.012', '1,200')
    """
    if value is None or not math.isfinite(value):
        return ABSENT
    return f"{value:{'+' if signed else ''}z,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def percent(value: float | None, digits: int = 0) -> str:
    return ABSENT if value is None or not math.isfinite(value) else f"{number(100 * value, digits)}%"


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value, 3)


@cache
def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("prognosa.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "percent": percent, "p_value": p_value, "stated_p": stated_p}
    return environment


def is_page(path: str | Path) -> bool:
    """Whether a report's destination is the page alone, and not a folder."""
    return Path(path).suffix.lower() in PAGE_SUFFIXES


def compile_templates(page: str) -> None:
    """A page's template, its sections and the shared ones, ahead of `render`."""
    environment = _environment()
    for name in environment.list_templates():
        if name.startswith(Path(page).stem) or name in SHARED_TEMPLATES:
            environment.get_template(name)


def render(template: str, context: Mapping[str, Any], figures: Mapping[str, str]) -> str:
    defaults = {"figures": figures, "version": __version__, "simulated": False}
    return _environment().get_template(template).render({**defaults, **context})


def write_report(
    path: str | Path,
    template: str,
    context: Mapping[str, Any],
    figures: Mapping[str, str] | None = None,
    files: Mapping[str, str | bytes] | None = None,
) -> Path:
    """Render a template that extends base.html, and return the page's path.

    A folder gets report.html, each of `figures` (SVG text) as figures/<name>.svg, and each of `files`
    (text or bytes, by file name), all or none. A path that ends in .html gets only the page.
    """
    figures = figures or {}
    page = render(template, context, figures)
    if is_page(path):
        with atomic_file(path) as scratch:
            scratch.write_text(page, encoding="utf-8")
        return Path(path)
    written: dict[str, str | bytes] = {
        PAGE_NAME: page,
        **{f"figures/{name}.svg": svg for name, svg in figures.items()},
        **(files or {}),
    }
    with atomic_folder(path, REPORTS[template]) as staged:
        for name, text in written.items():
            (staged / name).parent.mkdir(exist_ok=True)
            (staged / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return Path(path) / PAGE_NAME
