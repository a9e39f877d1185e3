"""Charts of head direction and playback health."""

import base64
from collections.abc import Mapping

import numpy as np
import pandas as pd

from analysis.presentation.figures.levels import Levels
from analysis.presentation.figures.style import (
    AXIS_MARGIN,
    FIGURE_WIDTH,
    Chart,
    build_grid,
    build_mark,
    build_reference_line,
    encode_number,
    encode_tooltip,
    wrap_text,
)
from analysis.presentation.figures.trends import PLOT_WIDTH, encode_time

_MIN_VISIBLE_FRACTION = 0.001
_COLOUR_BAR_WIDTH = 70
_MAX_TRACK_POINTS = 600


def plot_viewing_heatmaps(histograms: Mapping[str, np.ndarray], still_jpeg: bytes | None) -> Chart:
    """Plot each of `histograms` (time fractions in 10° cells, keyed by title) over the clip's `still_jpeg`."""
    column_count = min(len(histograms), 2)
    width = (FIGURE_WIDTH - _COLOUR_BAR_WIDTH) // column_count - AXIS_MARGIN - 8
    heatmaps = [_plot_heatmap(title, histogram, still_jpeg, width) for title, histogram in histograms.items()]
    return build_grid(heatmaps, column_count, shares_colours=True)


def _plot_heatmap(title: str, histogram: np.ndarray, still_jpeg: bytes | None, width: int) -> Chart:
    rows, columns = np.nonzero(histogram >= _MIN_VISIBLE_FRACTION)
    west, north = columns * 10 - 180, 90 - rows * 10
    cells = {"west": west, "east": west + 10, "north": north, "south": north - 10, "time": histogram[rows, columns]}
    legend = {"format": ".0%", "orient": "right", "gradientLength": 100, "tickCount": 3}
    encoding = {
        "x": _encode_angle("west", "Yaw (°)", 180, 90),
        "y": _encode_angle("north", "Pitch (°)", 90, 45),
        "x2": {"field": "east"},
        "y2": {"field": "south"},
        "color": encode_number("time", "Time", scale={"scheme": "viridis", "zero": True}, legend=legend),
        "tooltip": [encode_number("time", "Time", format=".1%")],
    }
    layers = [build_mark("rect", pd.DataFrame(cells), encoding, opacity=0.85)]
    if still_jpeg is not None:
        url = "data:image/jpeg;base64," + base64.b64encode(still_jpeg).decode()
        position = {"url": {"value": url}, "x": {"value": 0}, "y": {"value": 0}}
        size = {"width": width, "height": width // 2, "aspect": False}
        layers.insert(0, build_mark("image", [{}], position, opacity=0.55, align="left", baseline="top", **size))
    return {"layer": layers, "title": wrap_text(title, width - 20), "width": width, "height": width // 2}


def _encode_angle(field: str, title: str, max_degrees: int, step_degrees: int) -> Chart:
    axis = {"values": list(range(-max_degrees, max_degrees + 1, step_degrees)), "grid": False}
    return encode_number(field, title, scale={"domain": [-max_degrees, max_degrees], "nice": False}, axis=axis)


def plot_late_frames(rows: pd.DataFrame, conditions: Levels, limit_percent: float) -> Chart:
    """Plot `rows` (columns number, participant, condition and late) for `conditions`, and a line at `limit_percent`."""
    points = rows[["number", "participant", "late"]].assign(series_index=rows["condition"].map(conditions.indices))
    encoding = conditions.encode_series() | {
        "x": encode_number(
            "number", "Exposure, in the order run", axis={"tickMinStep": 1, "format": "d", "grid": False}
        ),
        "y": encode_number("late", "Late or missed frames (%)"),
        "tooltip": encode_tooltip(["participant"], ["late"]),
    }
    marks = build_mark("point", points, encoding, filled=True, size=50, opacity=0.8)
    return {"layer": [build_reference_line("y", limit_percent), marks], "width": PLOT_WIDTH, "height": 220}


def plot_head_direction(seconds: np.ndarray, yaw: np.ndarray, pitch: np.ndarray) -> Chart:
    """Plot `yaw` and `pitch`, in degrees, against the clip times `seconds`. A long track is subsampled."""
    angles = pd.DataFrame({"time": seconds, 0: yaw, 1: pitch})[:: max(1, len(seconds) // _MAX_TRACK_POINTS)]
    rows = angles.melt("time", var_name="series_index", value_name="degrees")
    encoding = {
        "x": encode_time(seconds.max()),
        "y": encode_number("degrees", "Head direction (°)"),
        "color": Levels.from_names("", ["Yaw", "Pitch"]).encode_series()["color"],
    }
    line = build_mark("line", rows, encoding, strokeWidth=1.5, invalid="show")  # saves the browser a test of each point
    return {"layer": [line], "width": PLOT_WIDTH, "height": 150}
