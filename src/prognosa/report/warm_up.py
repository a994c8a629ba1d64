"""What a sidecar does before it is given figures to draw."""

from prognosa.report import model_figures, survival_figures  # noqa: F401
from prognosa.report.forest import Panel, forest
from prognosa.report.style import svg_text


def warm_up() -> None:
    """matplotlib loads its fonts and its SVG writer with the first figure."""
    svg_text(forest(["row"], [Panel("title", [{"value": 1, "low": 0, "high": 2}], 0)]))
