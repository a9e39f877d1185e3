"""The style that all figures share, and the helpers that build their Vega-Lite views as plain dictionaries."""

import json
import textwrap
import unicodedata
from collections.abc import Sequence
from itertools import batched
from typing import Any

import pandas as pd

type Chart = dict[str, Any]

TEXT_COLOUR = "#1f2a30"
NEUTRAL_COLOUR = "#66747c"
"""For whatever is neither a condition nor a group, since only those have a hue."""
MUTED_COLOUR = "#aab4ba"
WARNING_COLOUR = "#b35c00"
FIGURE_WIDTH = 680
"""In pixels, with axes and legends: 180 mm, a journal's full text width, at 96 pixels an inch."""
AXIS_MARGIN = 62
"""The width of a numeric y axis with its title, and of the padding."""
HALF_WIDTH = (FIGURE_WIDTH - 24) // 2
LINE_HEIGHT = 14
_CHARACTER_WIDTH = 6.6  # above the mean for Arial at 12 pixels
_TEXT_STYLE = {
    "labelFontSize": 12,
    "titleFontSize": 12,
    "labelColor": TEXT_COLOUR,
    "titleColor": TEXT_COLOUR,
    "titleFontWeight": "normal",
    "labelLimit": 0,  # text is wrapped, and never cut
    "titleLimit": 0,
}
_PADDING = dict.fromkeys(("left", "right", "top", "bottom"), 6)
_CONFIG = {
    "font": "Arial, Liberation Sans, sans-serif",
    "background": "white",
    "aria": False,  # ARIA labels for thousands of points are slow, and the tables hold the same information
    "view": {"stroke": None},
    "axis": _TEXT_STYLE
    | {"gridColor": "#edf0f2", "domainColor": MUTED_COLOUR, "tickColor": MUTED_COLOUR, "titlePadding": 8},
    "axisQuantitative": {"tickCount": 6, "labelSeparation": 4},
    "legend": _TEXT_STYLE | {"orient": "top", "offset": 10, "columnPadding": 16, "symbolOpacity": 1},
    "title": {"fontSize": 13, "fontWeight": "normal", "color": TEXT_COLOUR, "anchor": "start", "frame": "group"},
    "concat": {"spacing": 24},
    "text": {"color": TEXT_COLOUR, "fontSize": 11},
}


def build_data(rows: pd.DataFrame | list[dict[str, Any]]) -> Chart:
    """Return `rows` as inline data. In a data frame, NaN becomes null."""
    if isinstance(rows, pd.DataFrame):
        rows = json.loads(rows.to_json(orient="records", double_precision=6))
    return {"values": rows}


def build_mark(kind: str, rows: pd.DataFrame | list[dict[str, Any]], encoding: Chart, **style: Any) -> Chart:
    """Return a view that draws `rows` as marks of this `kind`, with the channels in `encoding` and the mark `style`."""
    return {"data": build_data(rows), "mark": {"type": kind, **style}, "encoding": encoding}


def encode_number(field: str, title: str | list[str] | None = None, **options: Any) -> Chart:
    """Return a quantitative channel for `field`, with the axis `title` and Vega-Lite's other `options`."""
    return {"field": field, "type": "quantitative", "title": title, **options}


def encode_tooltip(text_fields: Sequence[str], number_fields: Sequence[str]) -> list[Chart]:
    """Return a tooltip that lists `text_fields`, and `number_fields` to two decimals."""
    numbers = [{"field": field, "type": "quantitative", "format": ".2f"} for field in number_fields]
    return [*({"field": field} for field in text_fields), *numbers]


def build_lookup_expression(entries: Sequence[Any]) -> str:
    """Return a Vega expression for the one of `entries` whose index is a tick's value. Text becomes JSON literals."""
    return f"{json.dumps(entries)}[datum.value]"


def encode_positions(field: str, labels: Sequence[list[str]], is_vertical: bool = False) -> Chart:
    """Return a channel for `field` on which position i has the lines `labels[i]`. If `is_vertical`, 0 is at the top."""
    axis = {
        "values": list(range(len(labels))),
        "tickCount": len(labels) + 1,  # Vega thins `values` down to this
        "labelExpr": build_lookup_expression(labels),
        "labelLineHeight": LINE_HEIGHT,
        "labelOverlap": False,
        "labelFlush": False,
        "labelPadding": 8,
        "ticks": False,
        "grid": False,
    }
    if is_vertical:  # Vega centres only the first line on its tick
        offsets = [(1 - len(lines)) * LINE_HEIGHT / 2 for lines in labels]
        axis |= {"labelOffset": {"expr": build_lookup_expression(offsets)}, "domain": False}
        # A viewer without Arial draws wider labels than those that were measured.
        axis["minExtent"] = 12 + max((estimate_text_width(line) for lines in labels for line in lines), default=0)
    scale = {"domain": [-0.5, len(labels) - 0.5], "nice": False, "zero": False, "reverse": is_vertical}
    return encode_number(field, axis=axis, scale=scale)


def build_reference_line(channel: str, value: float = 0) -> Chart:
    """Return a dashed rule at `value` on `channel`, which is "x" or "y"."""
    encoding = {channel: {"field": "reference", "type": "quantitative"}}
    return build_mark("rule", [{"reference": value}], encoding, color=TEXT_COLOUR, strokeDash=[3, 3], opacity=0.6)


def estimate_text_width(text: str) -> float:
    """Return the approximate width of one line of `text`, in pixels."""
    widths = (2 if unicodedata.east_asian_width(letter) in "WF" else 1.3 if letter.isupper() else 1 for letter in text)
    return _CHARACTER_WIDTH * sum(widths)


def wrap_text(text: str, max_width: float) -> list[str]:
    """Split `text` into lines of about `max_width` pixels at most."""
    character_count = int(max_width * len(text) / max(estimate_text_width(text), 1))
    return textwrap.wrap(text.replace("n = ", "n\xa0=\xa0"), max(character_count, 4)) or [""]


def build_grid(panels: Sequence[Chart], column_count: int = 1, shares_colours: bool = False) -> Chart:
    """Arrange `panels` in rows of `column_count`. Each has its own legend, unless it `shares_colours`."""
    resolution = "shared" if shares_colours else "independent"
    resolve = {"scale": dict.fromkeys(("color", "shape", "strokeDash"), resolution)}
    # Streamlit draws nothing for Vega-Lite's wrapping `concat`.
    rows = [{"hconcat": list(row), "resolve": resolve} for row in batched(panels, column_count, strict=False)]
    return {"vconcat": rows if column_count > 1 else list(panels), "resolve": resolve}


def count_marks(chart: Chart) -> int:
    """Return about how many marks `chart` and its nested views draw: one for each row of data, except in a path."""
    views = (view for key in ("layer", "hconcat", "vconcat") for view in chart.get(key, ()))
    is_path = chart.get("mark", {}).get("type") in ("line", "area")
    return (1 if is_path else len(chart.get("data", {}).get("values", ()))) + sum(map(count_marks, views))


def to_vega_lite(chart: Chart) -> Chart:
    """Return the complete Vega-Lite specification of the view `chart`, with the shared style applied."""
    return chart | {"config": _CONFIG, "autosize": {"type": "pad"}, "padding": _PADDING}
