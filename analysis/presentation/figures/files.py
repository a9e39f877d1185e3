"""Renders figures as SVG, PDF and PNG files."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution

lazy import vl_convert

from analysis.presentation.blocks import Figure
from analysis.presentation.figures.style import WARNING_COLOUR, to_vega_lite

PNG_PIXELS_PER_INCH = 300
_POINTS_PER_PIXEL = 72 / 96  # vl-convert takes an SVG pixel for a point, and figures are laid out in CSS pixels
_SIZE_PATTERN = re.compile(r'(?<= width=")[\d.]+|(?<= height=")[\d.]+')  # the first two are the root element's


@dataclass(frozen=True)
class FigureFormat:
    """A file format with this `mime_type`. `convert_svg` turns SVG text into the file's bytes."""

    mime_type: str
    convert_svg: Callable[[str], bytes]


def _convert_to_pdf(svg: str) -> bytes:
    """Return `svg` as a PDF of the same physical size. vl-convert has no scale for PDF, but obeys the `viewBox`."""
    return vl_convert.svg_to_pdf(_SIZE_PATTERN.sub(lambda size: f"{float(size[0]) * _POINTS_PER_PIXEL:g}", svg, 2))


FIGURE_FORMATS = {
    "svg": FigureFormat("image/svg+xml", str.encode),
    "pdf": FigureFormat("application/pdf", _convert_to_pdf),
    "png": FigureFormat("image/png", lambda svg: vl_convert.svg_to_png(svg, _POINTS_PER_PIXEL, PNG_PIXELS_PER_INCH)),
}
"""Keyed by file extension."""


def render_svg(figure: Figure) -> str:
    """Return `figure` as SVG, under its watermark if it has one."""
    _register_cjk_font()
    chart = to_vega_lite(figure.build_chart())
    if figure.watermark:
        title = {"text": figure.watermark, "color": WARNING_COLOUR, "fontWeight": "bold", "frame": "bounds"}
        view = {key: chart.pop(key) for key in list(chart) if key not in ("config", "autosize", "padding")}
        chart |= {"vconcat": [view], "title": title | {"offset": 10}}
    return vl_convert.vegalite_to_svg(chart, allowed_base_urls=[])


@cache
def _register_cjk_font() -> None:
    """Give Chinese, Japanese and Korean labels their glyphs in PDF and PNG files, whatever fonts the system has."""
    vl_convert.register_font_directory(str(distribution("noto-cjk-sans-otc").locate_file("noto_cjk_sans_otc")))


def render_figure_file(figure: Figure, extension: str) -> bytes:
    """Return the bytes of `figure` in the format of FIGURE_FORMATS that has this `extension`."""
    return FIGURE_FORMATS[extension].convert_svg(render_svg(figure))
