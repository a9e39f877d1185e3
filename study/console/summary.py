"""Renders a protocol's clip previews, and a summary of its design and visit durations."""

import base64
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from protocols.schedule import get_cycle_size
from protocols.schema import Clip, Protocol
from protocols.storage.frozen_plan import parse_clip_json
from protocols.storage.study_directory import StudyDirectory
from protocols.visit_duration import estimate_visit_seconds
from runtime.api.cadence import check_cadences
from runtime.video.metadata.clip import open_clip
from study.console.jobs import BackgroundJob
from study.console.labels import get_condition_labels
from study.console.widgets import escape_markdown, format_clock_duration, render_table, report_errors, reword_message
from study.plan.design_checks import (
    GROUP_HEADINGS,
    describe_allocation,
    format_period_count,
    is_sample_unbalanced,
    list_design_warnings,
    list_group_rows,
)
from study.session.preconditions import format_wait_duration
lazy from analysis.presentation.sections.sample_size import list_effects
lazy from analysis.results.power_plan import build_power_design
lazy from analysis.stats.power import compute_sample_size


class _ClipSummary(NamedTuple):
    duration_seconds: float
    fps: float
    description: str
    notes: tuple[str, ...]


def render_clip_preview(container: DeltaGenerator, clip: Clip, clip_path: Path) -> None:
    """Render six views of `clip`, stored at `clip_path`, in `container`, so that its layout can be confirmed."""
    with container, report_errors():
        if clip.file is not None:
            summary = _summarise_clip(*_get_cache_arguments(clip, clip_path))
            st.caption(summary.description)
            for note in summary.notes:
                st.info(escape_markdown(reword_message(note)), icon=":material/info:")
        st.image(_create_preview_png(*_get_cache_arguments(clip, clip_path)), width="stretch")


def render_protocol_summary(directory: StudyDirectory, protocol: Protocol, clip_paths: list[Path]) -> None:
    """Render the design, visit durations and warnings of `protocol`, whose instruments are loaded from `directory`.

    `clip_paths` has one path for each of the protocol's clips.
    """
    instruments = directory.load_instruments(protocol)
    played_clips = zip(protocol.clips, clip_paths, strict=True) if protocol.video_sources else ()
    clips = {clip.name: _get_summary(clip, path) for clip, path in played_clips}
    clip_durations = [summary.duration_seconds for summary in clips.values()]
    clip_durations += [seconds for condition in protocol.conditions if (seconds := condition.external_seconds)]
    visit_durations = estimate_visit_seconds(protocol, instruments, mean(clip_durations))
    rest_seconds = protocol.rest.seconds
    rest_text = f"at least {format_wait_duration(rest_seconds)} apart" if rest_seconds else "with no rest"
    sessions_text = (
        f"**{format_period_count(protocol)} sessions**, {rest_text}" if protocol.periods > 1 else "**1 session**"
    )
    if protocol.trials:
        sessions_text = f"**{format_period_count(protocol)} trials** in one session"
    st.markdown(
        f"**{protocol.participants} participants** each have {sessions_text}, "
        f"comparing {escape_markdown(', '.join(get_condition_labels(protocol).values()))}."
    )
    if protocol.groups or protocol.design.stratify_by:
        render_table(GROUP_HEADINGS, list_group_rows(protocol, get_condition_labels(protocol)))
    if allocation := describe_allocation(protocol):
        st.markdown(escape_markdown(allocation))
    visit_lines = (
        f"- Visit {number}: about {format_wait_duration(seconds)}" for number, seconds in enumerate(visit_durations, 1)
    )
    st.markdown("\n".join(visit_lines))
    if is_sample_unbalanced(protocol):
        subject = "groups and orders" if protocol.groups else "orders"
        st.warning(f"The {subject} balance only at a multiple of {get_cycle_size(protocol)} participants.")
    for warning in list_design_warnings(protocol):
        st.warning(escape_markdown(reword_message(f"{warning.detail} {warning.fix}")))
    if (
        not protocol.trials
        and protocol.questionnaires.during
        and not protocol.questionnaires.get_cue_times_seconds(min(clip_durations))
    ):
        st.warning("A clip ends before its first rating. Shorten the time between ratings.")
    clip_names_by_rate: dict[tuple[float, bool], list[str]] = {}
    for clip_name, summary in clips.items():
        clip_names_by_rate.setdefault((summary.fps, False), []).append(clip_name)
    for result in check_cadences(clip_names_by_rate, protocol.playback.refresh_hz, protocol.playback.accept_judder):
        if result.verdict == "fail":
            st.warning(escape_markdown(reword_message(f"{result.detail} {result.fix}")))


def render_sample_sizes(protocol: Protocol) -> None:
    """Render, on request, the sample sizes at which the planned test of `protocol` has 80% power."""
    if st.toggle("How many participants do I need?"):
        design = build_power_design(protocol)
        rows = [(d, compute_sample_size(design, d).balanced, source) for d, source in list_effects(design).items()]
        render_table(
            (
                f"Expected effect ({design.effect_scale.label})",
                "Participants for 80% power, in balanced orders",
                "Reported by",
            ),
            rows,
        )


def get_clip_duration(clip: Clip, clip_path: Path) -> float:
    """Return the duration in seconds of `clip`, which is stored at `clip_path` unless it is a generated ride."""
    return _get_summary(clip, clip_path).duration_seconds


def _get_summary(clip: Clip, clip_path: Path) -> _ClipSummary:
    if clip.file is None:
        return _ClipSummary(clip.ride_seconds, clip.stimulus.fps, "", ())
    return _summarise_clip(*_get_cache_arguments(clip, clip_path))


def _get_cache_arguments(clip: Clip, clip_path: Path) -> tuple[str, Path, int]:
    """Return the cached functions' arguments. The modification time invalidates an entry when the file changes."""
    return clip.model_dump_json(), clip_path, clip_path.stat().st_mtime_ns if clip_path.exists() else 0


@st.cache_data(show_spinner="Reading the clip", max_entries=200)
def _summarise_clip(clip_json: str, clip_path: Path, modified_ns: int) -> _ClipSummary:
    video = open_clip(clip_path, parse_clip_json(clip_json))
    duration_text = format_clock_duration(video.duration_seconds)
    audio_text = "with sound" if video.has_audio else "silent"
    description = f"{video.width}×{video.height}, {float(video.rate):.4g} fps, {duration_text}, {audio_text}"
    return _ClipSummary(video.duration_seconds, float(video.rate), description, video.notes)


@st.cache_data(show_spinner="Drawing the preview", max_entries=50)
def _create_preview_png(clip_json: str, clip_path: Path, modified_ns: int) -> bytes:
    return base64.b64decode(BackgroundJob("preview", (clip_json, str(clip_path))).wait())
