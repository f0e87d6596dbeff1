"""A report as HTML with its plots inline."""

import io
import pkgutil
import threading
from functools import partial

import jinja2
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure

from qmlcp.progress import task
from qmlcp.report.document import Documented
from qmlcp.report.layout import Layout

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("qmlcp.report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)

# Text stays text in the SVG, and a fixed salt makes the same result give the same page.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "qmlcp", "svg.image_inline": True, "font.size": 9}

# matplotlib's settings are global.
_DRAWING = threading.Lock()


@task("Drawing the page")
def render(template: str, result: Documented, layout: Layout) -> str:
    """A whole "page.html" that loads nothing from anywhere, or "report.html" for a notebook."""
    return _TEMPLATES.get_template(template).render(layout=layout, draw=partial(_svg, result))


def _svg(result: Documented, name: str) -> Markup:
    buffer = io.StringIO()
    with _DRAWING, style.context(["default", _STYLE]):
        # A layout engine doubles the time to draw, so only the plot with users' labels gets one.
        figure = Figure((4.4, 3.2), layout="constrained" if name == "fidelity_matrix" else None)
        if figure.get_layout_engine() is None:
            figure.subplots_adjust(left=0.14, right=0.92, bottom=0.14, top=0.88)
        plot = pkgutil.resolve_name(name if ":" in name else f"qmlcp.report.plots:{name}")
        plot(result, ax=figure.add_subplot())
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = buffer.getvalue()
    return Markup(svg[svg.index("<svg") :])
