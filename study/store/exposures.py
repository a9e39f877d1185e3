"""Storing an exposure: what played on which hardware, its frame log, and how it ended."""

import json
from collections.abc import Mapping

lazy import numpy as np

from protocols.endings import StopReason
from study.store.event_log import append_log_entry
from study.store.records import Session
from study.store.sql import execute_sql, insert_row, query_value
from study.store.study_handle import StudyHandle
lazy from protocols import framelog
lazy from protocols.framelog import ExposureSummary, Flag

HEAD_TRACK_HZ = 10
EXTERNAL_DISPLAY = "external"  # the `display` in the rig of an exposure in another program


def begin_exposure(
    study: StudyHandle,
    session: Session,
    clip_seconds: float,
    display_metadata: Mapping[str, object],
    provenance: Mapping[str, object],
) -> None:
    """Store the start of the exposure of `session` to a clip of `clip_seconds`, and log a deviation if it is late.

    `display_metadata` and `provenance` become the JSON columns `rig` and `source`.
    """
    with study.begin_transaction():
        insert_row(
            study,
            "exposures",
            session_id=session.id,
            started_at=study.clock(),
            clip_seconds=clip_seconds,
            rig=json.dumps(display_metadata),
            source=json.dumps(provenance),
        )
        last_answered_at = query_value(
            study, "SELECT max(answered_at) FROM answers WHERE session_id = ? AND phase = 'pre'", session.id
        )
        # The protocol's own steps, such as a resting baseline, are no delay.
        step_ended_at = query_value(study, "SELECT max(ended_at) FROM step_records WHERE session_id = ?", session.id)
        delay_seconds = 0 if last_answered_at is None else study.clock() - max(last_answered_at, step_ended_at or 0)
        if delay_seconds > study.protocol.questionnaires.late_after_seconds:
            detail = f"The clip began {delay_seconds / 60:.1f} minutes after the questionnaire before it."
            append_log_entry(study, session, "late_exposure", detail, category="deviation")


def save_frame_chunk(study: StudyHandle, session: Session, sequence: int, chunk: bytes) -> None:
    """Store the packed frame log `chunk` of `session` at index `sequence`, with the head track derived from it."""
    head_track = _extract_head_track(chunk)
    insert_row(study, "frame_chunks", session_id=session.id, sequence=sequence, track=head_track, frames=chunk)


def save_external_progress(study: StudyHandle, session: Session, seconds: float) -> None:
    """Store that the external exposure of `session` has lasted `seconds`, since it has no frame log to tell that."""
    execute_sql(study, "UPDATE exposures SET watched_seconds = ? WHERE session_id = ?", (seconds, session.id))


def find_external_progress(study: StudyHandle, session: Session) -> float | None:
    """Return the stored seconds of the exposure of `session` if it is in another program, and otherwise None."""
    query = "SELECT watched_seconds FROM exposures WHERE session_id = ? AND json_extract(rig, '$.display') = ?"
    return query_value(study, query, session.id, EXTERNAL_DISPLAY)


def end_exposure(
    study: StudyHandle,
    session: Session,
    summary: ExposureSummary,
    stop_reason: StopReason | None,
    cause: str | None = None,
    *,
    thumbnail: bytes | None = None,
    failure_detail: str = "",
    ended_at: float | None = None,
) -> None:
    """Store the end of the exposure of `session`, with its frame log's `summary` and a JPEG `thumbnail`.

    `stop_reason` and `cause` are None if the clip completed. `ended_at` is Unix time, and defaults to now.
    An exposure in another program keeps its stored seconds, and has no playback health or viewing directions.
    """
    viewing_seconds = np.array(summary.viewing_seconds)
    viewing_fractions = viewing_seconds / (viewing_seconds.sum() or 1)
    # `failure_detail` may name the condition, so it is stored in `health`, which the views hide while blind.
    health = summary.health.model_dump() | ({"fault": failure_detail} if failure_detail else {})
    viewing_json = json.dumps(viewing_fractions.round(5).tolist(), separators=(",", ":"))
    playback_values = summary.watched_seconds, summary.health.healthy, json.dumps(health), viewing_json
    external_seconds = find_external_progress(study, session)
    execute_sql(
        study,
        "UPDATE exposures SET ended_at = ?, ending = ?, cause = ?, watched_seconds = ?, healthy = ?, health = ?,"
        " viewing = ?, thumbnail = ? WHERE session_id = ?",
        (
            study.clock() if ended_at is None else ended_at,
            stop_reason or "completed",
            cause,
            *(playback_values if external_seconds is None else (external_seconds, None, None, None)),
            thumbnail,
            session.id,
        ),
    )


def mark_exposure_reviewed(study: StudyHandle, session: Session, stop_reason: StopReason) -> None:
    """Record that the operator confirmed `stop_reason` for the early end of the clip of `session`."""
    execute_sql(study, "UPDATE exposures SET ending = ?, reviewed = 1 WHERE session_id = ?", (stop_reason, session.id))


def load_frame_log(study: StudyHandle, session: Session) -> np.ndarray:
    """Return the stored frame log of `session` as a structured array, one row for each display frame."""
    rows = execute_sql(study, "SELECT frames FROM frame_chunks WHERE session_id = ? ORDER BY sequence", (session.id,))
    return framelog.unpack(chunk for (chunk,) in rows)


def find_latest_runtime(study: StudyHandle) -> str | None:
    """Return the runtime's name and version at the latest exposure of `study`, or None if there is none."""
    return query_value(study, "SELECT json_extract(rig, '$.runtime') FROM exposures ORDER BY started_at DESC")


def find_latest_release(study: StudyHandle) -> str | None:
    """Return the Sealegs version that played the latest exposure of `study`, or None if there is none."""
    return query_value(study, "SELECT json_extract(rig, '$.versions.sealegs') FROM exposures ORDER BY started_at DESC")


def find_failure_detail(study: StudyHandle) -> str | None:
    """Return the error text of an exposure of `study` that a playback failure ended, or None.

    The text may name a condition, so it must not be shown while the study is blind.
    """
    return query_value(study, "SELECT json_extract(health, '$.fault') FROM exposures WHERE cause = 'fault'")


def _extract_head_track(chunk: bytes) -> bytes:
    """Return float32 rows of clip seconds and head quaternion. They do not reveal the condition, so are not blinded."""
    rows = framelog.unpack([chunk])
    rows = rows[framelog.has_flag(rows, Flag.POSE_VALID) & ~framelog.has_flag(rows, Flag.PAUSED)]
    _, sample_indices = np.unique((rows["clip_time_s"] * HEAD_TRACK_HZ).astype(int), return_index=True)
    samples = rows[sample_indices]
    return np.column_stack([samples["clip_time_s"], samples["orientation"]]).astype("<f4").tobytes()
