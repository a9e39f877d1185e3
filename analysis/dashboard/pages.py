"""The navigation: a page for each question that a researcher asks, with a tab for each part of its answer."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import streamlit as st

from analysis.dashboard import state
from analysis.dashboard.block_renderer import show_blocks, show_text
from analysis.dashboard.downloads import show_downloads
from analysis.dashboard.launch import DashboardConfig
from analysis.dashboard.measure_loading import show_notice_while_loading
from analysis.dashboard.participant import show_participant, show_participant_replay
from analysis.dashboard.sample_size import show_sample_size
from analysis.dashboard.table import show_table_page
from analysis.presentation import section_registry as registry
from analysis.presentation.html import read_stylesheet
from analysis.presentation.sections.deviations import build_deviation_list
from analysis.results.results import AnalysisResults, has_baselines
from analysis.sources.dataset import Dataset
from protocols.common.errors import SealegsError

type Tabs = dict[str, Callable[[], None]]

PAGE_TITLES = {
    "finding": "What did we find?",
    "checks": "Does it hold up?",
    "people": "Who took part?",
    "exposures": "What did they see?",
    "sample-size": "How many do we need?",
    "publication": "What can we publish?",
    "table": "Open a table",
}
"""Keyed by URL path."""
_PAGE_SECTIONS = {
    "finding": (registry.PRIMARY_RESULT, registry.SCALES, registry.EFFECT_SIZES, registry.SYMPTOMS, registry.RATINGS),
    "checks": (registry.ASSUMPTIONS, registry.ROBUSTNESS, registry.ORDER_EFFECTS),
    "people": (registry.PARTICIPANT_FLOW, registry.DEVIATIONS),
    "exposures": (registry.PLAYBACK_HEALTH, registry.VIEWING, registry.MANIPULATION_CHECK, registry.MEASURES),
    "publication": (registry.METHODS,),
}
_SIDEBAR_WIDTH = 240
_PAGE_CSS = """
[data-testid="stMainBlockContainer"] { max-width: 840px; padding: 3rem 2rem 4rem; }
[data-testid="stVegaLiteChart"] .marks { max-width: 100%; height: auto !important; }
h1 { font-size: 1.9rem !important; padding-bottom: 0.4rem !important; }
"""
_ERASURE_POLL_SECONDS = 3
_OUTCOME_LABELS = {"post": "Score after exposure", "change": "Change from before"}


def show_dashboard(config: DashboardConfig) -> None:
    """Show the navigation and the current page for `config`. If its data cannot be loaded, the table page says why."""
    st.set_page_config("Sealegs", "🌊", layout="wide", initial_sidebar_state=_SIDEBAR_WIDTH)
    st.html(f"<style>{read_stylesheet()}{_PAGE_CSS}</style>")
    state.restore_table_source()
    try:
        results = _load_selected_results(config)
    except SealegsError as error:
        contents = {"table": partial(show_table_page, config, error), "sample-size": partial(show_sample_size, None)}
        st.navigation([_create_page(slug, show_content) for slug, show_content in contents.items()]).run()
        return
    pages = [
        _create_page(slug, partial(_show_tabs, slug, tabs, results))
        for slug in PAGE_TITLES
        if (tabs := _build_tabs(slug, config, results))
    ]
    pages.append(_create_page("table", partial(show_table_page, config)))
    if results.dataset.studies:
        with st.sidebar:
            _rerun_after_erasure(results.dataset, state.read_erasure_versions(results.dataset))
    st.navigation(pages, expanded=True).run()


@st.fragment(run_every=_ERASURE_POLL_SECONDS)
def _rerun_after_erasure(dataset: Dataset, rendered_versions: list[int]) -> None:
    """Redraw the page after an erasure in `dataset`, so that neither it nor a saved figure holds the participant."""
    if state.read_erasure_versions(dataset) != rendered_versions:
        st.rerun()


def _load_selected_results(config: DashboardConfig) -> AnalysisResults:
    """Show the sidebar's choice of outcome, and return the results for it."""
    dataset = state.load_current_dataset(config)
    outcome = None
    with st.sidebar:
        show_text(dataset.title)
        if has_baselines(dataset, dataset.plan.instrument) and not dataset.blind:
            label = "Exploratory outcome" if dataset.plan.from_protocol else "Outcome"
            default_index = list(_OUTCOME_LABELS).index(dataset.plan.outcome)
            outcome = st.radio(label, _OUTCOME_LABELS, default_index, _OUTCOME_LABELS.__getitem__)
    return state.get_results(dataset, outcome)


def _create_page(slug: str, show_content: Callable[[], None]) -> st.Page:
    def show_page() -> None:
        st.title(PAGE_TITLES[slug], anchor=False)
        try:
            show_content()
        except SealegsError as error:
            show_text(str(error), "caution")

    return st.Page(show_page, title=PAGE_TITLES[slug], url_path=slug)


def _build_tabs(slug: str, config: DashboardConfig, results: AnalysisResults) -> Tabs:
    """Return the tabs of the page `slug` by title. While results are withheld, one tab of a page states why."""
    sections = [section for section in _PAGE_SECTIONS.get(slug, ()) if section.is_applicable(results)]
    if results.withheld_reason:
        sections = [section for section in sections if not section.requires_unblinding] or sections[:1]
    replay_tabs = {"Replay": partial(show_participant_replay, results)} if results.dataset.studies else {}
    other_tabs: dict[str, Tabs] = {
        "people": {"Each participant": partial(show_participant, results), **replay_tabs},
        "sample-size": {"Sample size": partial(show_sample_size, results)},
        "publication": {"Downloads": partial(show_downloads, config, results)},
    }
    return {section.title: partial(_show_section, section, results) for section in sections} | other_tabs.get(slug, {})


def _show_tabs(slug: str, tabs: Tabs, results: AnalysisResults) -> None:
    """Show the cautions of `results` and the `tabs` of the page `slug`. Only the open tab is computed."""
    show_blocks(registry.build_cautions(results, include_notes=slug == "finding"))
    if len(tabs) == 1:
        next(iter(tabs.values()))()
        return
    containers = st.tabs(list(tabs), key="tab", on_change="rerun")
    for container, show_content in zip(containers, tabs.values(), strict=True):
        if container.open:
            with container:
                show_content()


def _show_section(section: registry.ReportSection, results: AnalysisResults) -> None:
    if section.requires_unblinding and results.withheld_reason:
        show_blocks(section.build_blocks(results))
        return
    if section is registry.MEASURES and show_notice_while_loading(results.dataset):
        return
    show_blocks(state.get_section_blocks(results, section))
    if section is registry.PRIMARY_RESULT:  # the slowest tab is built while the first page is being read
        with suppress(SealegsError):  # that tab reports it
            state.get_section_blocks(results, registry.SCALES)
    if section is registry.DEVIATIONS:
        show_blocks(build_deviation_list(results))
    if (part := section.repeated_part) and (names := part.list_names(results)):
        name = st.selectbox(part.noun, names, format_func=part.format_name) if len(names) > 1 else names[0]
        show_blocks(registry.finalise_figures(part.build_blocks(results, name), results, section.slug))
