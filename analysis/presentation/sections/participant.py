"""One participant's record. It includes the operator's notes, so it is in the dashboard and not in the report."""

from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from analysis.presentation import apa
from analysis.presentation.blocks import Blocks, DataTable, Figure, Heading, Paragraph
from analysis.presentation.figures.levels import get_levels
from analysis.presentation.figures.style import NEUTRAL_COLOUR
from analysis.presentation.figures.trends import plot_participant_ratings
from analysis.presentation.sections.deviations import describe_deviation
from analysis.results.results import AnalysisResults
from analysis.results.scores import compute_phase_scores
from analysis.sources.dataset import Dataset
from analysis.sources.store.snapshot import StudySnapshot
from protocols.endings import CAUSE_DESCRIPTIONS, STOP_REASONS

_STOP_LABELS = {"sickness": "Stopped for sickness", "choice": "Stopped by choice", "technical": "Technical stop"}
_STOP_COLUMNS = ["session", "ending", "cause", "watched_seconds"]


def build_participant_section(results: AnalysisResults, participant_id: str, study: StudySnapshot | None) -> Blocks:
    """Yield the sessions and scores of `participant_id` in `results`, and any ratings and notes if `study` is given."""
    dataset = results.dataset
    record = dataset.participants[dataset.participants["participant"] == participant_id].iloc[0]
    facts = (
        [f"group {get_levels(dataset, 'group').get_label(record['group'])}"]
        if record["group"] in dataset.groups
        else []
    )
    if study is not None:
        facts.insert(0, record["status"] + (f" ({record['reason']})" if pd.notna(record["reason"]) else ""))
    if facts:
        yield Paragraph(f"{participant_id}: {', in '.join(facts)}.")
    sessions = dataset.sessions if study is None else study.attempts
    sessions = sessions[sessions["participant"] == participant_id].sort_values("period", kind="stable")
    if len(sessions):
        yield _build_session_table(results, sessions, has_attempts=study is not None)
    if study is not None:
        yield from _build_rating_blocks(dataset, sessions, study.answers)
        yield from _build_log_blocks(study, participant_id, sessions)


def format_attempt_status(attempt: Any) -> str:
    """Return ' (training)' or ' (does not count)' if the row `attempt` of `v_sessions` is not analysed, or else ''."""
    return " (training)" if attempt.training else "" if attempt.counts else " (does not count)"


def _build_session_table(results: AnalysisResults, sessions: pd.DataFrame, has_attempts: bool) -> DataTable:
    dataset, plan = results.dataset, results.plan
    conditions = sessions["condition"].map(dataset.get_label, na_action="ignore").astype("str").fillna("hidden")
    table = pd.DataFrame({"Period": sessions["period"], "Condition": conditions})
    if has_attempts:
        table["Session"] = [row.session + format_attempt_status(row) for row in sessions.itertuples()]
        table["Clip"] = sessions["clip"]
        table["Ending"] = sessions["ending"]
        table["Playback"] = sessions["healthy"].map({1: "healthy", 0: "unhealthy"})
    table = table.dropna(axis="columns", how="all")
    text_column_count = len(table.columns)
    own_dataset = replace(dataset, answers=dataset.answers[dataset.answers["session"].isin(sessions["session"])])
    for column, phase in (("Before", "pre"), ("After", "post")):
        phase_scores = compute_phase_scores(own_dataset, plan.instrument, phase).get(plan.scale)
        if phase_scores is not None and len(phase_scores):
            table[column] = sessions["session"].map(phase_scores).map(apa.format_number)
    has_scores = len(table.columns) > text_column_count
    note = f"Scores are the {apa.format_scale_name(plan.instrument, plan.scale)}." if has_scores else ""
    return DataTable(
        list(table), table.astype(object).fillna(apa.UNDEFINED).to_numpy().tolist(), text_column_count, note
    )


def _build_rating_blocks(dataset: Dataset, sessions: pd.DataFrame, answers: pd.DataFrame) -> Blocks:
    """Yield the figure of the ratings in `sessions`. `answers` has a row with no value for each unanswered prompt."""
    ratings = answers[answers["session"].isin(sessions["session"]) & (answers["phase"] == "during")]
    if ratings.empty:
        return
    is_stopped = sessions["ending"].isin(STOP_REASONS)
    is_shown = sessions["session"].isin(ratings["session"]) | (is_stopped & (sessions["counts"] == 1))
    conditions = get_levels(dataset, "condition")
    colours = dict(zip(conditions.names, conditions.colours, strict=True))
    exposures = sessions.assign(
        title=[
            f"Period {row.period}" + (f": {dataset.get_label(row.condition)}" if pd.notna(row.condition) else "")
            for row in sessions.itertuples()
        ],
        colour=[colours.get(condition, NEUTRAL_COLOUR) for condition in sessions["condition"]],
        seconds=sessions["clip_seconds"],
        stop_seconds=sessions["watched_seconds"].where(is_stopped),
        stop_text=sessions["ending"].map(_STOP_LABELS),
    )[is_shown]
    rows = ratings.rename(columns={"clip_seconds": "time"}).sort_values("take")
    yield Heading("Ratings over time")
    yield Figure(
        partial(plot_participant_ratings, rows, exposures, f"Rating ({ratings['instrument'].iloc[0].upper()})"),
        "A gap and a ? mark a prompt that was not answered. A dashed line marks an early end.",
        f"ratings-{sessions['participant'].iloc[0]}",
    )


def _build_log_blocks(study: StudySnapshot, participant_id: str, sessions: pd.DataFrame) -> Blocks:
    log = study.log[(study.log["participant"] == participant_id) & (study.log["category"] != "event")]
    events = study.adverse_events[study.adverse_events["participant"] == participant_id]
    rows = [
        [row.session, _describe_stop(row), CAUSE_DESCRIPTIONS.get(row.cause, "")]
        for row in sessions.loc[sessions["ending"].isin(STOP_REASONS), _STOP_COLUMNS].itertuples()
    ]
    rows += [
        [
            entry.session,
            "Note" if entry.category == "note" else f"Deviation: {describe_deviation(entry.kind)}",
            entry.detail,
        ]
        for entry in log.fillna({"session": ""}).itertuples()
    ]
    rows += [
        [event.session, f"Adverse event, {event.severity}", f"{event.description} {event.action_taken}"]
        for event in events.fillna({"session": ""}).itertuples()
    ]
    if rows:
        yield Heading("Stops, deviations and notes")
        yield DataTable(["Session", "What happened", "Detail or reason"], rows, text_column_count=3)


def _describe_stop(attempt: Any) -> str:
    time = f" at {attempt.watched_seconds:.0f} s" if pd.notna(attempt.watched_seconds) else ""
    return _STOP_LABELS[attempt.ending] + time
