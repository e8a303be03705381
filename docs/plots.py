"""Plots for the manual, as inline SVG whose text and axes take the colour of the page's text."""

import html
import io
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN = "#3987e5", "#d95926", "#199e70"  # legible on white and on slate
INK = "#010203"  # becomes currentColor

STYLE = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
    "axes.prop_cycle": matplotlib.cycler(color=[BLUE, ORANGE, GREEN]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 11,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "funcarr",
}


def on_config(config):
    """As a MkDocs hook, let the pages import the modules beside this one."""
    sys.path.append(str(Path(__file__).parent))


def new_axes(width=5.6, height=3.2, **settings):
    matplotlib.rcParams.update(STYLE)
    return Figure((width, height), layout="constrained").add_subplot(**settings)


def as_html(axes, caption):
    """The figure, for a block with `html="on"` to print."""
    text = io.StringIO()
    axes.figure.savefig(text, format="svg", transparent=True, metadata={"Date": None})
    svg = "<svg" + text.getvalue().partition("<svg")[2].replace(INK, "currentColor")
    return f'<figure class="plot">{svg}<figcaption>{html.escape(caption)}</figcaption></figure>'
