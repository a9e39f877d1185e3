"""The Motion-BIDS export: head pose and gaze at every display frame, with the questionnaires as behavioural data."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from analysis.exports import tidy
from analysis.exports.bids_files import TsvRows, to_tsv_rows, write_json, write_tsv
from analysis.exports.bids_phenotype import write_phenotype_files
from analysis.exports.codebook import describe_columns, describe_measure
from analysis.sources.dataset import Dataset
from analysis.sources.store.snapshot import StudySnapshot
from protocols import framelog
from protocols.common.progress import ProgressCallback

BIDS_VERSION = "1.10.0"
_WATCH_TASK = "task-watch"
_SESSION_COLUMNS = [
    "condition",
    "period",
    "clip",
    "block",
    "attempt",
    "ending",
    "watched_seconds",
    "healthy",
    "deviations",
    "session_number",
    "training",
]
_COLUMNS_BY_TASK = {  # each is a file in a session's beh/
    "questionnaires": ["phase", "instrument", "item", "value", "time_s", "response_seconds", "after_minutes"],
    "measures": ["measure", "value", "time_s"],
    "probes": ["sequence", "clip_seconds", "display_time_s", "response_seconds"],
    "steps": ["step", "type", "time_s", "duration_s"],
}
_CHANNEL_KEYS = ("name", "component", "type", "tracked_point", "units", "reference_frame")
_GAZE_CHANNELS = [
    dict(zip(_CHANNEL_KEYS, (f"gaze_{angle}", None, "MISC", None, "deg", "clip"), strict=True))
    for angle in ("yaw", "pitch")
]
_CHANNELS = [
    dict(zip(_CHANNEL_KEYS, values, strict=True))
    for values in (
        *((f"head_quat_{axis}", f"quat_{axis}", "ORNT", "head", "n/a", "clip") for axis in "xyzw"),
        *((f"head_{axis}", axis, "POS", "head", "m", "clip") for axis in "xyz"),
        ("latency", None, "LATENCY", None, "s", None),
        ("clip_time", None, "MISC", None, "s", None),
        ("frame_index", None, "MISC", None, "n/a", None),
    )
]
_REFERENCE_FRAME = {
    "Description": "The space after recentring. The centre of the picture lies along -Z.",
    "SpatialAxes": "RSP",
    "RotationRule": "right-hand",
}


def write_bids(dataset: Dataset, output_directory: Path, progress: ProgressCallback) -> None:
    """Write the one study in `dataset` to `output_directory` as Motion-BIDS, calling `progress` after each subject."""
    participants = tidy.build_participant_table(dataset).dropna(subset="participant")
    participants = participants[participants["participant"].isin(dataset.participant_codes)]
    subject_ids = {name: f"sub-{number:03}" for number, name in enumerate(participants["participant"], start=1)}
    participants.insert(0, "participant_id", participants["participant"].map(subject_ids))
    tables = {
        "questionnaires": tidy.build_answer_table(dataset),
        "measures": tidy.build_measure_table(dataset),
        "probes": tidy.build_probe_table(dataset),
        "steps": tidy.build_step_table(dataset),
    }
    write_phenotype_files(dataset, output_directory / "phenotype", tables, subject_ids)
    attempts = dataset.studies[0].attempts  # with training trials, so that the ses- numbers have no gaps
    attempts = attempts[(attempts["counts"] == 1) & attempts["participant"].isin(subject_ids)]
    tables = {task: table[table["session"].isin(attempts["session"])] for task, table in tables.items()}
    tables = {task: table for task, table in tables.items() if len(table)}
    _write_top_level_files(dataset, output_directory, participants, tables)
    sessions = _group_rows(attempts, "participant", ["session", *_SESSION_COLUMNS])
    subject_directories = [output_directory / subject_ids[name] for name in sessions]
    task_rows = {
        task: _group_rows(table.assign(simulated=1), "session", _list_task_columns(dataset, task))
        for task, table in tables.items()
    }
    write_subject = partial(_write_subject, dataset.studies[0], task_rows)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))  # Arrow and SQLite release the GIL
    try:
        for written_count, _ in enumerate(pool.map(write_subject, subject_directories, sessions.values()), 1):
            progress(written_count, len(sessions))
    finally:
        pool.shutdown(cancel_futures=True)


def _list_task_columns(dataset: Dataset, task: str) -> list[str]:
    return [*_COLUMNS_BY_TASK[task], *["simulated"] * dataset.simulated]


def _group_rows(table: pd.DataFrame, key: str, columns: list[str]) -> dict[str, TsvRows]:
    """Group `columns` of `table` by `key` as plain rows, since pandas takes milliseconds for each small group."""
    groups = defaultdict(list)
    for name, row in zip(table[key], to_tsv_rows(table[columns]), strict=True):
        groups[name].append(row)
    return groups


def _write_top_level_files(
    dataset: Dataset, output_directory: Path, participants: pd.DataFrame, tables: dict[str, pd.DataFrame]
) -> None:
    name = dataset.title + (" (simulated participants)" if dataset.simulated else "")
    write_json(
        output_directory / "dataset_description.json",
        Name=name,
        BIDSVersion=BIDS_VERSION,
        DatasetType="raw",
        GeneratedBy=[{"Name": "Sealegs", "Version": version("sealegs")}],
    )
    (output_directory / "README").write_text(
        f"{name}\n\nA study of visual comfort in virtual reality. Each session is one exposure, and sessions.tsv gives "
        "its condition. motion/ holds the head's pose and any tracked gaze at every display frame, and the ratings "
        "given during the clip. beh/ holds every answer, and any measures, probes and steps. Only the attempts that "
        "count are included.\n",
        encoding="utf-8",
    )

    def build_sidecar(table_name: str, columns: Iterable[str]) -> dict[str, dict[str, Any]]:
        descriptions = describe_columns(dataset, table_name)
        return {column: {"Description": descriptions[column]} for column in columns}

    write_tsv(output_directory / "participants.tsv", to_tsv_rows(participants))
    write_json(output_directory / "participants.json", **build_sidecar("participants", participants.columns[1:]))
    write_json(output_directory / "sessions.json", **build_sidecar("sessions", _SESSION_COLUMNS))
    for task, table in tables.items():
        sidecar = build_sidecar(task, _list_task_columns(dataset, task))
        if task == "questionnaires":
            instruments = dataset.instruments.values()
            sidecar["item"]["Levels"] = {item.id: item.text for instrument in instruments for item in instrument.items}
        elif task == "measures":
            sidecar["measure"]["Levels"] = {name: describe_measure(name) for name in table["measure"].unique()}
        write_json(output_directory / f"task-{task}_beh.json", TaskName=task, **sidecar)
    if (dataset.answers["phase"] == "during").any():
        event_sidecar = build_sidecar("answers", ["value"]) | {"trial_type": {"Description": "The instrument."}}
        write_json(output_directory / f"{_WATCH_TASK}_events.json", **event_sidecar)


def _write_subject(
    study: StudySnapshot, task_rows: dict[str, dict[str, TsvRows]], subject_directory: Path, sessions: TsvRows
) -> None:
    written_sessions = []
    for session in sessions:
        session_code, session_directory = session.pop("session"), subject_directory / f"ses-{session['period']:02}"
        stem = f"{subject_directory.name}_{session_directory.name}"
        for task, rows_by_session in task_rows.items():
            write_tsv(session_directory / "beh" / f"{stem}_task-{task}_beh.tsv", rows_by_session.get(session_code, []))
        answers = task_rows.get("questionnaires", {}).get(session_code, [])
        if len(frame_log := study.read_frame_log(session_code)):
            path_prefix = session_directory / "motion" / f"{stem}_{_WATCH_TASK}_tracksys-headset"
            _write_motion(path_prefix, frame_log, study.exposures[session_code].display_metadata)
            events = [_build_rating_event(frame_log, answer) for answer in answers if answer["phase"] == "during"]
            write_tsv(Path(f"{path_prefix}_events.tsv"), events)
        if session_directory.exists():
            written_sessions.append({"session_id": session_directory.name} | session)
    write_tsv(subject_directory / f"{subject_directory.name}_sessions.tsv", written_sessions)


def _write_motion(path_prefix: Path, frame_log: np.ndarray, display_metadata: dict[str, Any]) -> None:
    gaze_columns = [pa.array(column.copy(), from_pandas=True) for column in frame_log["gaze_degrees"].T]
    has_gaze = bool(np.isfinite(frame_log["gaze_degrees"]).any())
    channels = _CHANNELS + _GAZE_CHANNELS * has_gaze
    write_tsv(Path(f"{path_prefix}_channels.tsv"), channels)
    reference_frame = {"Description": "The frame of reference.", "Levels": {"clip": _REFERENCE_FRAME}}
    write_json(Path(f"{path_prefix}_channels.json"), reference_frame=reference_frame)
    is_untracked, latency = ~framelog.has_flag(frame_log, framelog.Flag.POSE_VALID), _compute_latency(frame_log)
    poses = np.hstack([frame_log["orientation"], frame_log["position_m"]])
    pose_columns = [pa.array(column, mask=is_untracked) for column in poses.T]
    columns = [*pose_columns, latency.round(6), frame_log["clip_time_s"].round(6), frame_log["frame_index"].copy()]
    columns += gaze_columns * has_gaze
    options = arrow_csv.WriteOptions(include_header=False, delimiter="\t", null_string="n/a")
    with Path(f"{path_prefix}_motion.tsv").open("wb") as file:  # Arrow is many times faster here than pandas
        arrow_csv.write_csv(pa.table(columns, names=[channel["name"] for channel in channels]), file, options)
    type_counts = Counter(channel["type"] for channel in channels)
    write_json(
        Path(f"{path_prefix}_motion.json"),
        TaskName="watch",
        TaskDescription="Watching a 360-degree video.",
        SamplingFrequency=display_metadata["refresh_hz"],
        RecordingDuration=float(latency[-1]),
        TrackingSystemName=display_metadata.get("runtime", "n/a"),
        ManufacturersModelName=display_metadata.get("headset", "n/a"),
        MissingValues="n/a",
        MotionChannelCount=len(channels),
        TrackedPointsCount=1,
        **{f"{channel_type}ChannelCount": count for channel_type, count in type_counts.items()},
    )


def _compute_latency(frame_log: np.ndarray) -> np.ndarray:
    """Return the BIDS latency of each frame: seconds since the first."""
    return frame_log["display_time_s"] - frame_log["display_time_s"][0]


def _build_rating_event(frame_log: np.ndarray, rating: dict[str, Any]) -> dict[str, Any]:
    """Convert the clip time of `rating` to an onset on the recording's clock, which keeps running during a pause."""
    frame_index = min(np.searchsorted(frame_log["clip_time_s"], rating["time_s"]), len(frame_log) - 1)
    onset = _compute_latency(frame_log)[frame_index].round(3)
    return {"onset": onset, "duration": 0, "trial_type": rating["instrument"], "value": rating["value"]}
