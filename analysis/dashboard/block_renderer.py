"""Renders blocks in Streamlit. Users' text never reaches an element that interprets Markdown."""

from collections.abc import Iterable
from functools import partial

import streamlit as st

from analysis.presentation.blocks import Block, Figure, Paragraph, ParagraphStyle
from analysis.presentation.figures.files import FIGURE_FORMATS, render_figure_file
from analysis.presentation.figures.style import count_marks, to_vega_lite
from analysis.presentation.html import render_block

MAX_SVG_MARKS = 500
"""A figure with more marks is drawn on a canvas, since an SVG element for each slows the whole page."""


def show_blocks(blocks: Iterable[Block]) -> None:
    """Add `blocks` to the page: figures as interactive charts, and the others as escaped HTML."""
    for block in blocks:
        if isinstance(block, Figure):
            _show_figure(block)
        else:
            st.html(str(render_block(block)))


def show_text(text: str, style: ParagraphStyle = "plain") -> None:
    """Add `text` to the page as one escaped paragraph in `style`."""
    show_blocks([Paragraph(text, style)])


def _show_figure(figure: Figure) -> None:
    chart = to_vega_lite(figure.build_chart())
    renderer = "canvas" if count_marks(chart) > MAX_SVG_MARKS else "svg"
    st.vega_lite_chart(chart | {"usermeta": {"embedOptions": {"renderer": renderer}}}, theme=None, width="content")
    caption_column, button_column = st.columns([7, 3], vertical_alignment="center")
    with caption_column:
        show_text(figure.caption, "aside")
    with button_column.container(horizontal=True, horizontal_alignment="right"):
        for extension, file_format in FIGURE_FORMATS.items():
            st.download_button(
                extension.upper(),
                partial(render_figure_file, figure, extension),
                f"{figure.name}.{extension}",
                file_format.mime_type,
                on_click="ignore",
                type="tertiary",
                icon=":material/download:",
            )
