"""The replay of a participant's view. `replay.js` draws it in the browser from stills and the head track."""

import base64
import io
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import streamlit as st
from PIL import Image

from analysis.dashboard.block_renderer import show_blocks, show_text
from analysis.presentation.blocks import Figure
from analysis.presentation.figures.exposures import plot_head_direction
from analysis.presentation.section_registry import finalise_figures
from analysis.presentation.sections.participant import format_attempt_status
from analysis.results.results import AnalysisResults
from analysis.sources.store.playback_records import read_stills
from analysis.sources.store.snapshot import StudySnapshot
from protocols.common.errors import SealegsError
from protocols.framelog import to_yaw_pitch_degrees

PLAYER_SCRIPT = Path(__file__).with_name("replay.js")
FIELD_OF_VIEW_DEGREES = 90
PLAYER_HTML = """
<div class="images">
  <canvas width="256" height="192" aria-label="The participant's view"></canvas>
  <canvas width="512" height="256" aria-label="The view on the sphere"></canvas>
</div>
<div class="controls">
  <button>Play</button><input type="range" value="0" step="any" aria-label="Time in the clip"><output></output>
</div>
"""
_PLAYER_CSS = """
.images { display: grid; grid-template-columns: 2fr 3fr; gap: 0.6rem; }
canvas { width: 100%; border-radius: 4px; }
.controls { display: flex; gap: 0.8rem; align-items: center; margin-top: 0.6rem; font-size: 0.9rem; }
button { width: 5rem; padding: 0.4rem; font: inherit; cursor: pointer; background: none; border-radius: 0.5rem;
  border: 1px solid var(--st-border-color); }
input { flex: 1; accent-color: var(--st-primary-color); }
output { width: 8rem; text-align: right; font-variant-numeric: tabular-nums; }
"""
_MAX_STILL_PIXELS = 4096 * 2048


def show_replay(results: AnalysisResults, participant_id: str, study: StudySnapshot | None) -> None:
    """Show a selector of the exposures of `participant_id` in the `study` of `results`, and the selected one's replay.

    It opens on the first attempt that is analysed.
    """
    if study is None:
        show_text("This participant comes from a table, which holds no head movement.", "aside")
        return
    attempts = study.attempts[study.attempts["participant"] == participant_id].dropna(subset="exposure_started_at")
    if attempts.empty:
        show_text("This participant has had no exposure.", "aside")
        return
    rows = {
        f"Period {row.period}, session {row.session}{format_attempt_status(row)}": row for row in attempts.itertuples()
    }
    default_index = next((index for index, row in enumerate(rows.values()) if not format_attempt_status(row)), 0)
    attempt = rows[st.selectbox("Exposure", rows, default_index)]
    track = study.read_head_track(attempt.session)
    track = track[np.isfinite(track).all(axis=1)]
    if len(track) < 2 or not track[-1, 0] > 0:
        show_text("No head movement was recorded in this exposure.", "aside")
        return
    if stills := read_stills(study, attempt.clip):
        player = st.components.v2.component(
            "replay", html=PLAYER_HTML, css=_PLAYER_CSS, js=PLAYER_SCRIPT.read_text(encoding="utf-8")
        )
        player(data=build_player_data(stills, track))
        show_text(
            "The participant's view, and where it lay on the sphere, from small stills of the source clip.", "aside"
        )
    else:
        show_text("The study holds no stills of this clip. Preparing the study stores them.", "aside")
    build_chart = partial(plot_head_direction, track[:, 0], *to_yaw_pitch_degrees(track[:, 1:]))
    figure = Figure(build_chart, "Where the head faced. Yaw is positive to the right, and pitch upwards.")
    show_blocks(finalise_figures([figure], results, f"head-direction-{attempt.session}"))


def build_player_data(stills: list[tuple[float, bytes]], track: np.ndarray) -> dict[str, object]:
    """Return the player's input for `stills` (clip seconds, JPEG) and `track` [n, 5] (clip seconds, quaternion xyzw).

    An untracked orientation, whose norm is near zero, faces forward.
    """
    track = track.astype(float)
    track[np.linalg.norm(track[:, 1:], axis=1) < 0.5, 1:] = (0, 0, 0, 1)
    return {
        "stills": [(seconds, _encode_still(jpeg)) for seconds, jpeg in stills],
        "track": track.round(4).tolist(),
        "fovDegrees": FIELD_OF_VIEW_DEGREES,
    }


def _encode_still(jpeg: bytes) -> str:
    with suppress(OSError, Image.DecompressionBombError), Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as image:
        if image.width * image.height <= _MAX_STILL_PIXELS:
            return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
    raise SealegsError(
        f"A stored still of the clip is damaged: it is not a JPEG of at most {_MAX_STILL_PIXELS:,} pixels.",
        "Prepare the study again to store its stills.",
    )
