"""The data of one browser tab: the sources that the dashboard was started with, or an uploaded table."""

import secrets
from dataclasses import dataclass, replace
from functools import lru_cache

import streamlit as st

from analysis.dashboard.launch import DashboardConfig, load_cached_dataset
from analysis.presentation.blocks import Block, Figure
from analysis.presentation.section_registry import ReportSection
from analysis.results.results import AnalysisResults
from analysis.sources.dataset import Dataset, OutcomeKind
from analysis.sources.loader import load_dataset
from analysis.sources.table_dataset import build_table_dataset
from analysis.sources.tables.files.discovery import TableFile, is_table_source, read_table_files
from analysis.sources.tables.options import TableOptions
from analysis.sources.tables.parser import ParsedTable, parse_tables
from protocols.common.errors import SealegsError
from protocols.storage.store_format import ERASURE_LEDGER_NAME

_MAX_SAVED_SOURCES = 8
_TOKEN_PARAMETER = "table"


@dataclass(frozen=True)
class TableSource:
    """The `options` to parse tables with, and the uploaded `files`. With none, the dashboard's sources are read."""

    files: tuple[TableFile, ...]
    options: TableOptions


# A reload starts a new Streamlit session, so each tab's source is kept here, under a token in the tab's URL.
_saved_sources: dict[str, TableSource] = {}


def restore_table_source() -> None:
    """Adopt the source that the URL's token names, and keep the token in the URL, which page changes clear."""
    if "table_token" not in st.session_state:
        st.session_state["table_token"] = st.query_params.get(_TOKEN_PARAMETER) or secrets.token_urlsafe(12)
    token = st.session_state["table_token"]
    if token in _saved_sources and st.query_params.get(_TOKEN_PARAMETER) != token:
        st.query_params[_TOKEN_PARAMETER] = token


def get_saved_source() -> TableSource | None:
    """Return this tab's upload and options, or None if it has changed neither."""
    return _saved_sources.get(st.session_state["table_token"])


def save_table_source(source: TableSource | None) -> None:
    """Make `source` this tab's own. None restores what the dashboard was started with."""
    _saved_sources.pop(st.session_state["table_token"], None)
    if source is not None:
        _saved_sources[st.session_state["table_token"]] = source
    for token in list(_saved_sources)[:-_MAX_SAVED_SOURCES]:
        _saved_sources.pop(token, None)


def get_table_source(config: DashboardConfig) -> TableSource | None:
    """Return this tab's upload, or else the sources of `config` if they are tables, or None."""
    saved = get_saved_source()
    if saved and saved.files:
        return saved
    if config.sources and all(map(is_table_source, config.sources)):
        return TableSource(read_table_files(config.sources), saved.options if saved else config.options)
    return None


def save_table_options(options: TableOptions) -> None:
    """Parse this tab's tables with `options` from now on."""
    saved = get_saved_source()
    save_table_source(TableSource(saved.files if saved else (), options))


def load_current_dataset(config: DashboardConfig) -> Dataset:
    """Return the dataset of this tab's table, or else of the sources in `config`, reloaded if their files changed."""
    if source := get_table_source(config):
        return _build_cached_table_dataset(source)
    if not config.sources:
        raise SealegsError("No study or table is open.", "Upload a table of answers to begin.")
    with st.spinner("Reading the study"):
        return load_cached_dataset(config)


@lru_cache(maxsize=4)
def get_results(dataset: Dataset, outcome: OutcomeKind | None) -> AnalysisResults:
    """Return the cached results for `dataset` and `outcome`."""
    return AnalysisResults(dataset, outcome)


def get_section_blocks(results: AnalysisResults, section: ReportSection) -> list[Block]:
    """Return the cached blocks of `section` for `results`, without its repeated parts, and with its charts built."""
    blocks_by_slug = _get_block_cache(results)
    if section.slug not in blocks_by_slug:
        blocks_by_slug[section.slug] = list(map(_prebuild_chart, section.build_blocks(results, includes_parts=False)))
    return blocks_by_slug[section.slug]


@lru_cache(maxsize=2)
def _get_block_cache(results: AnalysisResults) -> dict[str, list[Block]]:
    return {}


def _prebuild_chart(block: Block) -> Block:
    return replace(block, build_chart=block.build_chart().copy) if isinstance(block, Figure) else block


def reload_results(config: DashboardConfig, results: AnalysisResults) -> AnalysisResults:
    """Return `results` with the studies in `config` read again, since a participant may have been erased since."""
    if not results.dataset.studies:
        return results
    return AnalysisResults(load_dataset(config.sources, config.options), results.outcome)


def read_erasure_versions(dataset: Dataset) -> list[int]:
    """Return the modification time of the list of erasures of each study in `dataset` that has one."""
    paths = (study.database.with_name(ERASURE_LEDGER_NAME) for study in dataset.studies)
    return [path.stat().st_mtime_ns for path in paths if path.exists()]


@st.cache_resource(max_entries=4, show_spinner="Reading the table")
def get_parsed_table(source: TableSource) -> ParsedTable:
    """Parse the files of `source`, or return the cached result."""
    return parse_tables(source.files, source.options)


@st.cache_resource(max_entries=4, show_spinner=False)
def _build_cached_table_dataset(source: TableSource) -> Dataset:
    return build_table_dataset(get_parsed_table(source))
