"""The chart of means with their intervals and n, by the levels of one or two factors, over participants' own values."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from analysis.presentation.figures.levels import Levels
from analysis.presentation.figures.style import (
    AXIS_MARGIN,
    FIGURE_WIDTH,
    LINE_HEIGHT,
    MUTED_COLOUR,
    NEUTRAL_COLOUR,
    TEXT_COLOUR,
    Chart,
    build_mark,
    build_reference_line,
    encode_number,
    encode_positions,
    encode_tooltip,
    estimate_text_width,
    wrap_text,
)

MIN_INTERVAL_COUNT = 3
_DENSE_POINT_COUNT = 60  # with more in one cell, points are smaller and more transparent
_GOLDEN_RATIO_FRACTION = 0.618034
_POINT_TOOLTIP = "{participant: datum.participant, value: format(datum.value, '.2f')}"
_MAX_TICK_LINES = 4
_MAX_LABEL_WIDTH = 190
_MAX_LISTED_COUNTS = 4
_MIN_SLOT_WIDTH, _MAX_SLOT_WIDTH = 7, 100  # in pixels, for one mean and its points


@dataclass(frozen=True)
class MeansLayout:
    """How `plot_means` draws a panel of `width` pixels, axes included, and of `height` pixels without them."""

    width: int = FIGURE_WIDTH
    height: int = 280
    title: str = ""
    level_title: str | None = None
    value_domain: tuple[float, float] | None = None
    reference: float | None = None
    """The value at which a dashed line is drawn."""
    joins_points: bool = False
    """True to join each participant's points."""
    joins_means: bool = False
    is_horizontal: bool = False
    """True to list the levels downwards. They are also listed so if their labels do not fit side by side."""


def summarise_means(rows: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return `keys`, `n`, `mean` and the 95% t interval from `low` to `high` of the column `value` of `rows`."""
    cells = rows.groupby(list(keys), as_index=False)["value"].agg(n="count", mean="mean", sem="sem")
    degrees_of_freedom = (cells["n"] - 1).where(cells["n"] >= MIN_INTERVAL_COUNT).astype(float)
    margin = special.stdtrit(degrees_of_freedom, 0.975) * cells.pop("sem")
    return cells.assign(low=cells["mean"] - margin, high=cells["mean"] + margin)


def format_counts(counts: Iterable[int]) -> str:
    """Format `counts` as 'n = 6' if they are equal, as 'n = 6, 5' if they are few, or else as 'n = 4–6'."""
    counts = [int(count) for count in counts] or [0]
    if len(set(counts)) == 1:
        return f"n = {counts[0]}"
    return (
        f"n = {', '.join(map(str, counts))}"
        if len(counts) <= _MAX_LISTED_COUNTS
        else f"n = {min(counts)}–{max(counts)}"
    )


def plot_points_and_means(
    points: pd.DataFrame, levels: Levels, value_title: str, layout: MeansLayout, series: Levels | None = None
) -> Chart:
    """Plot `points` and their own means. The arguments are those of `plot_means`."""
    points = points.dropna(subset="value")
    means = summarise_means(points, ["level", "series"] if series else ["level"])
    return plot_means(means, levels, value_title, layout, series, points)


def plot_means(
    means: pd.DataFrame,
    levels: Levels,
    value_title: str,
    layout: MeansLayout,
    series: Levels | None = None,
    points: pd.DataFrame | None = None,
) -> Chart:
    """Plot `means` (columns level, n, mean, low, high) at `levels`, on an axis titled `value_title`, as `layout` says.

    `points` has the columns participant, level and value. With `series`, both also have the column series.
    """
    slot_count = len(series.names) if series else 1
    slot_width = (0.8 if points is not None else 0.4 if layout.joins_means else 0.7) / slot_count
    if not layout.is_horizontal:
        slot_width = min(slot_width, _MAX_SLOT_WIDTH * len(levels.names) / layout.width)
    means = _add_positions(means, levels, series, slot_width)
    series, count_labels = _describe_counts(means, levels, series)
    tick_labels = _fit_tick_labels(levels, count_labels, slot_count, layout)
    position, value = ("x", "y") if tick_labels else ("y", "x")
    width, height = layout.width - AXIS_MARGIN, layout.height
    if tick_labels is None:
        label_width = min(_MAX_LABEL_WIDTH, layout.width * 0.45)
        labels = (f"{label} ({n})" if n else label for label, n in zip(levels.labels, count_labels, strict=True))
        tick_labels = [wrap_text(label, label_width) for label in labels]
        margin = max(estimate_text_width(line) for lines in tick_labels for line in lines) + 28
        width = int(layout.width - margin - 20 * bool(layout.level_title))
        slot_height = 9 if points is None else 26
        height = len(tick_labels) * (max(LINE_HEIGHT * max(map(len, tick_labels)), slot_height * slot_count) + 10)
    position_channel = encode_positions("position", tick_labels, position == "y") | {"title": layout.level_title}
    scale = {"domain": list(layout.value_domain), "nice": True} if layout.value_domain else {}
    axis_title = wrap_text(value_title, height if value == "y" else width) if value_title else None
    width -= LINE_HEIGHT * (len(axis_title) - 1) if axis_title and value == "y" else 0

    def encode(field: str) -> Chart:
        return {position: position_channel, value: encode_number(field, axis_title, scale=scale)}

    style = (series or levels).encode_series(width if series else None)
    colour = {"color": style["color"]} if series or levels.has_hues else {}
    layers = [] if layout.reference is None else [build_reference_line(value, layout.reference)]
    if points is not None:
        points = _add_positions(points, levels, series, slot_width)
        layers += _build_point_layers(
            points, slot_width, encode("value"), colour, layout, int(means["n"].max() or 0) if len(means) else 0
        )
        means = means.assign(position=means["position"] + 0.36 * slot_width)
    mean_colour = colour if series or points is None else {}
    if layout.joins_means:
        grouping = mean_colour if series else {}
        layers.append(
            build_mark("line", means, encode("mean") | grouping, color=TEXT_COLOUR, strokeWidth=1.5, order=False)
        )
    interval = encode("low") | {f"{value}2": {"field": "high"}} | mean_colour
    layers.append(build_mark("rule", means, interval, color=TEXT_COLOUR, strokeWidth=2, clip=True))
    marker = (
        encode("mean")
        | (style if series else mean_colour)
        | {"tooltip": encode_tooltip(["n"], ["mean", "low", "high"])}
    )
    size = 90 if slot_count <= _MAX_LISTED_COUNTS and not layout.is_horizontal else 55
    layers.append(
        build_mark("point", means, marker, shape="diamond", filled=True, size=size, color=TEXT_COLOUR, opacity=1)
    )
    title = {"title": wrap_text(layout.title, width)} if layout.title else {}
    return {"layer": layers, "width": width, "height": height, **title}


def _add_positions(rows: pd.DataFrame, levels: Levels, series: Levels | None, slot_width: float) -> pd.DataFrame:
    """Return the `rows` that have a known level, in order, with the columns `position` and `series_index`."""
    level_index = rows["level"].map(levels.indices).astype(float)
    series_index = rows["series"].map(series.indices).astype(float) if series else level_index
    offset = (series_index - (len(series.names) - 1) / 2) * slot_width if series else 0
    rows = rows.assign(position=level_index + offset, series_index=series_index)
    return rows.dropna(subset="position").sort_values("position", kind="stable")


def _describe_counts(means: pd.DataFrame, levels: Levels, series: Levels | None) -> tuple[Levels | None, list[str]]:
    """Return `series` and the text for n at each level. If each series has one n, the legend states it instead."""
    if series and (means.groupby("series")["n"].nunique() == 1).all():
        counts = [format_counts(means["n"][means["series"] == name]) for name in series.names]
        return series.add_label_suffixes(counts), [""] * len(levels.names)
    return series, [format_counts(means["n"][means["level"] == name]) for name in levels.names]


def has_room_for_labels(levels: Levels, width: int) -> bool:
    """Return True if the labels of `levels` fit side by side in a panel of `width` pixels."""
    return _fit_tick_labels(levels, ["n = 100"] * len(levels.names), 1, MeansLayout(width)) is not None


def _fit_tick_labels(
    levels: Levels, count_labels: list[str], slot_count: int, layout: MeansLayout
) -> list[list[str]] | None:
    """Return each level's lines for a horizontal axis, or None if a word would be split or they would be too tall."""
    band_width = (layout.width - AXIS_MARGIN) / len(levels.names) - 4
    words = [word for label in levels.labels for word in label.replace("-", "- ").split()] + count_labels
    lines = [wrap_text(label, band_width) + [n] * bool(n) for label, n in zip(levels.labels, count_labels, strict=True)]
    is_too_narrow = max(*map(estimate_text_width, words), _MIN_SLOT_WIDTH * slot_count) > band_width
    return None if layout.is_horizontal or is_too_narrow or max(map(len, lines)) > _MAX_TICK_LINES else lines


def _build_point_layers(
    points: pd.DataFrame, slot_width: float, encoding: Chart, colour: Chart, layout: MeansLayout, max_count: int
) -> list[Chart]:
    """Return the points and any lines between them. Scores tie often, so each participant has a fixed jitter."""
    codes, participants = pd.factorize(points["participant"])
    jitter_ranks = np.argsort(np.argsort(np.arange(len(participants)) * _GOLDEN_RATIO_FRACTION % 1))
    jitter = (jitter_ranks[codes] + 0.5) / max(len(participants), 1) * 0.55 - 0.33
    points = points[["participant", "value", "series_index"]].assign(position=points["position"] + jitter * slot_width)
    size, opacity = (40, 0.65) if max_count <= _DENSE_POINT_COUNT else (20, 0.4)
    # The browser interprets these for each point, and Vega-Lite's own tooltip and filter are several times as long.
    fast_options = {"tooltip": {"expr": _POINT_TOOLTIP}, "invalid": "show"}
    point_style = {"size": size, "opacity": opacity, "color": NEUTRAL_COLOUR}
    layers = [build_mark("circle", points.dropna(subset="value"), encoding | colour, **point_style, **fast_options)]
    if layout.joins_points:
        # A null after each participant's points breaks the line. One path renders far faster than one for each.
        breaks = points.drop_duplicates("participant").assign(value=np.nan)
        path = pd.concat([points, breaks]).sort_values("participant", kind="stable")[["position", "value"]]
        style = {"color": MUTED_COLOUR, "strokeWidth": 1, "opacity": opacity * 0.8, "order": False}
        layers.insert(0, build_mark("line", path, encoding, **style))
    return layers
