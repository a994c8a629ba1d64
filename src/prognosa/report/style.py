"""One look for every figure, and its conversion to SVG."""

from __future__ import annotations

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, Literal, ParamSpec

from prognosa.support.sidecar import hand_over

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9"
INK, GREY, FAINT = "#1c2733", "#66727f", "#e3e7eb"
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, INK)
RISK_COLOURS = {"low": BLUE, "medium": ORANGE, "high": RED}
PAGE_INCHES, PHONE_INCHES = 8.0, 3.8
FONT_POINTS = 8.5
PRINT_DPI = 300

STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": FONT_POINTS,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.7,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": FAINT,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "legend.frameon": False,
}

_width = ContextVar("width", default=PAGE_INCHES)


def page_inches() -> float:
    """The width that is being drawn for."""
    return _width.get()


def is_narrow() -> bool:
    return page_inches() < PAGE_INCHES


class Svg(str):
    """A figure for a page. `narrow` is the same one, laid out for a phone."""

    narrow: str


@dataclass(frozen=True)
class Drawing:
    """A figure yet to be drawn, here or in another process. `function` is wrapped by `drawing`."""

    function: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def __call__(self) -> Figure:
        figure: Figure = self.function.__wrapped__(*self.arguments, **self.keywords)
        return figure

    def for_print(self) -> dict[str, bytes]:
        """As PDF and as PNG, by suffix."""
        files = {"pdf": io.BytesIO(), "png": io.BytesIO()}
        with _styled(PAGE_INCHES):
            figure = self()
            figure.savefig(
                files["pdf"], format="pdf", metadata=dict.fromkeys(["Creator", "Producer", "CreationDate"])
            )
            figure.savefig(files["png"], format="png", dpi=PRINT_DPI, metadata={"Software": None})
        return {suffix: file.getvalue() for suffix, file in files.items()}


@contextmanager
def _styled(width: float) -> Iterator[None]:
    import matplotlib
    from matplotlib.rcsetup import cycler

    # Shapes are shared by a hash, and one inside a hidden figure cannot be used, so each width has its own.
    style: Any = {**STYLE, "axes.prop_cycle": cycler("color", PALETTE), "svg.hashsalt": str(width)}
    token = _width.set(width)
    try:
        with matplotlib.rc_context(style), warnings.catch_warnings():
            # Text stays text, and the reader's browser has the glyphs that matplotlib's font lacks.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            yield
    finally:
        _width.reset(token)


def svg_text(draw: Callable[[], Figure], width: float = PAGE_INCHES) -> str:
    text = io.StringIO()
    with _styled(width):
        draw().savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]


def drawing(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Drawing]:
    """Put off a function that draws a figure, so that it can be run at each width and for print."""

    @wraps(draw)
    def put_off(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Drawing:
        return Drawing(put_off, arguments, keywords)

    return put_off


Printed = dict[str, dict[str, bytes]]


def start_drawing(
    drawings: Mapping[str, Drawing], for_print: bool = False
) -> Callable[[], tuple[dict[str, Svg], Printed]]:
    """Returns a function that waits for each figure's SVG and, if asked, its files for print."""
    jobs: dict[tuple[str, float | None], Callable[[], Any]] = {
        (name, None): own.for_print for name, own in drawings.items() if for_print
    }
    for width in (PAGE_INCHES, PHONE_INCHES):
        jobs |= {(name, width): partial(svg_text, own, width) for name, own in drawings.items()}
    results = hand_over(list(jobs.values()))

    def finish() -> tuple[dict[str, Svg], Printed]:
        drawn = dict(zip(jobs, results(), strict=True))
        figures = {name: Svg(drawn[name, PAGE_INCHES]) for name in drawings}
        for name, svg in figures.items():
            svg.narrow = drawn[name, PHONE_INCHES]
        return figures, {name: drawn[name, None] for name in drawings if for_print}

    return finish


def svgs(drawings: Mapping[str, Drawing]) -> dict[str, Svg]:
    return start_drawing(drawings)()[0]


def printable(label: str) -> str:
    """XML cannot hold a control character."""
    return "".join(letter if letter.isprintable() else " " for letter in label)


def new_figure(
    height: float = 3.2,
    width: float = PAGE_INCHES,
    layout: Literal["constrained", "tight"] | None = "constrained",
) -> Figure:
    """A figure outside pyplot, so that no window opens and no state is left. Sizes are in inches."""
    from matplotlib.figure import Figure

    return Figure(figsize=(min(width, page_inches()), height), layout=layout)
