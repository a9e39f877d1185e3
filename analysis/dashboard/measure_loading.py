"""The notice that stands in for a large study's measures while a thread reads its frame logs."""

import threading

import streamlit as st

from analysis.dashboard.block_renderer import show_text
from analysis.dashboard.launch import start_loading_measures
from analysis.sources.dataset import Dataset

MAX_INLINE_EXPOSURES = 60
"""Up to this many frame logs are read while the page runs."""
LOADING_TEXT = "Reading the frame logs"
_POLL_SECONDS = 0.5


def show_notice_while_loading(dataset: Dataset) -> bool:
    """Return True, with a notice that reruns the page once they are ready, while the measures of `dataset` load."""
    if len(dataset.sessions) <= MAX_INLINE_EXPOSURES or not (thread := start_loading_measures(dataset)).is_alive():
        return False
    show_text(f"{LOADING_TEXT} of {len(dataset.sessions):,} exposures. The other pages work meanwhile.", "aside")
    _rerun_when_finished(thread)
    return True


@st.fragment(run_every=_POLL_SECONDS)
def _rerun_when_finished(thread: threading.Thread) -> None:
    if not thread.is_alive():
        st.rerun()
