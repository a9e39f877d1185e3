"""Reads the part of the exposures' records that one page needs, since a study of trials has thousands of them."""

import json

import numpy as np
import pandas as pd

from analysis.sources.frames import add_id_prefix
from analysis.sources.store.snapshot import StudySnapshot
from analysis.sources.store.views import open_views
from protocols import framelog
from protocols.playback_health import PlaybackHealth

_MAX_STILL_COUNT = 1000


def read_viewing_histograms(study: StudySnapshot, clip: str) -> dict[str, np.ndarray]:
    """Return, by session id, the time fractions in `framelog.HISTOGRAM_SHAPE` of each exposure to `clip` in `study`."""
    sessions = study.attempts["session"][study.attempts["clip"] == clip].str.removeprefix(study.id_prefix)
    sql = "SELECT session, viewing FROM v_exposures WHERE session IN (SELECT value FROM json_each(?))"
    with open_views(study.database) as views:
        return {
            study.id_prefix + session: np.array(json.loads(text), float).reshape(framelog.HISTOGRAM_SHAPE)
            for session, text in views.query(sql, json.dumps(sessions.tolist())).dropna().to_numpy()
        }


def read_display_documents(study: StudySnapshot) -> pd.DataFrame:
    """Return each exposure's `session` in `study`, and its display metadata as the JSON text `rig`."""
    with open_views(study.database) as views:
        return add_id_prefix(views.query("SELECT session, rig FROM v_exposures"), study.id_prefix)


def read_playback_health(study: StudySnapshot) -> pd.DataFrame:
    """Return each exposure's `session`, `late` (%), `stall` (ms) and `problems` in `study`. It is empty while blind."""
    with open_views(study.database) as views:
        documents = views.query("SELECT session, health FROM v_exposures WHERE health NOT NULL").to_numpy()
        reports = [(session, PlaybackHealth.model_validate_json(text)) for session, text in documents]
    rows = [(key, health.late_percent, health.longest_stall_ms, "; ".join(health.problems)) for key, health in reports]
    return add_id_prefix(pd.DataFrame(rows, columns=["session", "late", "stall", "problems"]), study.id_prefix)


def read_stills(study: StudySnapshot, clip: str) -> list[tuple[float, bytes]]:
    """Return the stored equirectangular stills of `clip` in `study`, as clip seconds and JPEG data, in order."""
    sql = "SELECT clip_seconds, jpeg FROM v_stills WHERE clip = ? ORDER BY clip_seconds LIMIT ?"
    with open_views(study.database) as views:
        return [(float(seconds), bytes(jpeg)) for seconds, jpeg in views.query(sql, clip, _MAX_STILL_COUNT).to_numpy()]
