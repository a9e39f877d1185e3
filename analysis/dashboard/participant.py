"""The tabs with one participant's record and replay."""

import streamlit as st

from analysis.dashboard.block_renderer import show_blocks, show_text
from analysis.dashboard.replay import show_replay
from analysis.presentation.section_registry import finalise_figures
from analysis.presentation.sections.participant import build_participant_section
from analysis.results.results import AnalysisResults
from analysis.sources.store.snapshot import StudySnapshot


def show_participant(results: AnalysisResults) -> None:
    """Show a selector of the participants in `results`, and the selected one's sessions, ratings and notes."""
    if selection := _select_participant(results):
        show_blocks(finalise_figures(build_participant_section(results, *selection), results, "participant"))


def show_participant_replay(results: AnalysisResults) -> None:
    """Show a selector of the participants in `results`, and the replay of the selected one's exposures."""
    if selection := _select_participant(results):
        show_replay(results, *selection)


def _select_participant(results: AnalysisResults) -> tuple[str, StudySnapshot | None] | None:
    """Return the ID that both tabs' selector holds, and its study unless the source is a table."""
    participant_ids = list(results.dataset.participants["participant"].dropna())
    if not participant_ids:
        show_text("Nobody has been enrolled yet.", "aside")
        return None
    participant_id = st.selectbox("Participant", participant_ids, key="participant")
    studies = results.dataset.studies
    study = next((study for study in studies if (study.participants["participant"] == participant_id).any()), None)
    return participant_id, study
