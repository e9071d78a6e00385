"""What the notebooks share: their size, their look, and how warnings are shown."""

import os
import textwrap
import warnings

import matplotlib.pyplot as plt
import pandas as pd

# The tests run every cell on far less data, whose figures mean nothing.
IS_REDUCED = os.environ.get("STACKSIM_REDUCED_NOTEBOOKS") == "1"

# Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
MARKERS = "os^Dv"


def set_up():
    plt.rcParams.update(
        {
            "axes.prop_cycle": plt.cycler(color=COLOURS),
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": "medium",
            "figure.constrained_layout.use": True,
            "figure.dpi": 90,
            "figure.figsize": (7.5, 3.6),
            "legend.frameon": False,
        }
    )
    pd.set_option("display.float_format", lambda number: f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}")
    pd.set_option("display.max_colwidth", 90)
    pd.set_option("display.width", 120)
    warnings.showwarning = _show_once


_shown = set()


def _show_once(message, *_):
    # Python's own format would put this machine's paths in the notebook.
    if str(message) not in _shown:
        _shown.add(str(message))
        print(textwrap.fill(f"warning: {message}", 116, subsequent_indent="  "))
